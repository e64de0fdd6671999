"""Learn the syntax of any language from raw text. docs/python.md is the guide."""

import importlib
from typing import TYPE_CHECKING, Any

from treequorum.clashes import check_for_clashes

check_for_clashes()

if TYPE_CHECKING:
    from data_store.errors import TreequorumError
    from data_store.trees import Tree
    from evaluation.consensus.parse import Parse
    from evaluation.search import Match
    from trainer.charts.distribution import TreeDistribution
    from trainer.inference.seed_grammar import Score
    from treequorum.api.conversion import convert
    from treequorum.api.distillation import distill
    from treequorum.api.drawing import draw
    from treequorum.api.exporting import export
    from treequorum.api.grammar import Grammar, load
    from treequorum.api.induction import embed, induce, status, train
    from treequorum.api.parsing import parse
    from treequorum.api.probabilities import sample, score
    from treequorum.api.refinement import refine
    from treequorum.api.reporting import report
    from treequorum.api.scoring import aggregate, evaluate
    from treequorum.api.searching import search
    from treequorum.api.sweeping import sweep

__all__ = [
    "Grammar",
    "Match",
    "Parse",
    "Score",
    "Tree",
    "TreeDistribution",
    "TreequorumError",
    "aggregate",
    "convert",
    "distill",
    "draw",
    "embed",
    "evaluate",
    "export",
    "induce",
    "load",
    "parse",
    "refine",
    "report",
    "sample",
    "score",
    "search",
    "status",
    "sweep",
    "train",
]

# Each name is imported on first use, so that the command starts quickly and `evaluate` needs no torch.
_NAMES_BY_MODULE = {
    "data_store.errors": ["TreequorumError"],
    "data_store.trees": ["Tree"],
    "evaluation.consensus.parse": ["Parse"],
    "trainer.charts.distribution": ["TreeDistribution"],
    "trainer.inference.seed_grammar": ["Score"],
    "treequorum.api.conversion": ["convert"],
    "treequorum.api.grammar": ["Grammar", "load"],
    "treequorum.api.induction": ["embed", "induce", "status", "train"],
    "treequorum.api.scoring": ["aggregate", "evaluate"],
    "treequorum.api.exporting": ["export"],
    "treequorum.api.parsing": ["parse"],
    "treequorum.api.probabilities": ["sample", "score"],
    "treequorum.api.distillation": ["distill"],
    "treequorum.api.refinement": ["refine"],
    "treequorum.api.reporting": ["report"],
    "evaluation.search": ["Match"],
    "treequorum.api.searching": ["search"],
    "treequorum.api.sweeping": ["sweep"],
    "treequorum.api.drawing": ["draw"],
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
