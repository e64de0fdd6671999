"""Detecting user modules that shadow Treequorum's top-level packages, which have common names."""

import importlib.util
import sys
from pathlib import Path

PACKAGES = ("treequorum", "cluster", "trainer", "evaluation", "data_store")


def check_for_clashes() -> None:
    """Raise `ImportError` if importing a name in `PACKAGES` would load another module."""
    installation_directory = Path(__file__).resolve().parent.parent
    for name in PACKAGES:
        if name in sys.modules:
            origin = getattr(sys.modules[name], "__file__", None)
        else:
            origin = getattr(importlib.util.find_spec(name), "origin", None)
        if origin and Path(origin).resolve() != installation_directory / name / "__init__.py":
            raise ImportError(
                f"{origin} shadows treequorum's own package {name!r}; rename it, or run Python "
                "from another directory or with -P"
            )
