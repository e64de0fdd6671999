"""One source of settings: a preset, a YAML file, a run's stored settings, or the options of a command."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from data_store.errors import TreequorumError
from data_store.io.lines import read_lines
from trainer.config.model_registry import FAMILIES
from trainer.config.presets import PRESETS
from trainer.config.schema import (
    DEFAULT_VALUES,
    RELEASED_VALUES,
    SETTING_KEYS,
    check_per_model_key,
    to_dotted,
)

# `steps` is short for `training.steps`, and `encoder` for `encoder.name`.
_FULL_KEYS = {key.rpartition(".")[2]: key for key in SETTING_KEYS} | {key: key for key in SETTING_KEYS}
_FULL_KEYS["encoder"] = _FULL_KEYS.pop("name")


@dataclass(frozen=True)
class SettingsSource:
    """The settings from one source, by dotted key. Their values are not validated yet.

    Attributes:
        families: The families in its `model` setting; empty if it has none.
        common_values: Its values for every family.
        per_model: For each family, the values that override `common_values`.
        is_complete: Whether it lists every setting, as a run's config.yaml and run.json do.
        is_explicit: Whether the user chose each value, as opposed to a preset or a complete listing.
        path: The file that it was read from, if any.
    """

    families: list[str]
    common_values: dict[str, Any]
    per_model: dict[str, dict[str, Any]]
    is_complete: bool
    is_explicit: bool
    path: Path | None = None

    @classmethod
    def from_mapping(
        cls, mapping: Mapping[str, Any], *, is_explicit: bool, path: Path | None = None
    ) -> "SettingsSource":
        """Check the keys and the family names in `mapping`, whose keys may be nested, dotted or short."""
        values = expand_keys(mapping)
        families = _parse_families(values.pop("model")) if "model" in values else []
        per_model = _parse_per_model(values.pop("per_model", None) or {})
        released_keys = set(SETTING_KEYS) - RELEASED_VALUES.keys() - {"model", "per_model"}
        is_complete = bool(families) and values.keys() >= released_keys
        if is_complete:
            values = RELEASED_VALUES | values
        return cls(families, values, per_model, is_complete, is_explicit and not is_complete, path)

    @property
    def message_prefix(self) -> str:
        return f"{self.path}: " if self.path else ""

    def get_values(self, family: str) -> dict[str, Any]:
        """Return the values that this source sets for `family`.

        A complete source also lists the defaults of the families that it was saved for. Any other family
        keeps those of its defaults that differ, unless the value was changed for the whole saved run.
        """
        if family in self.families or not self.is_complete:
            return self._apply_overrides(family)
        saved_values = {name: self._apply_overrides(name) for name in self.families}
        inherited = {}
        for key, value in saved_values[self.families[0]].items():
            is_run_wide = all(values[key] == value for values in saved_values.values())
            is_default = all(value == get_default_value(name, key) for name in self.families)
            if is_run_wide and (not is_default or value == get_default_value(family, key)):
                inherited[key] = value
        return inherited | self.per_model.get(family, {})

    def _apply_overrides(self, family: str) -> dict[str, Any]:
        return self.common_values | self.per_model.get(family, {})


def get_default_value(family: str, key: str) -> Any:
    return FAMILIES[family].defaults.get(key, DEFAULT_VALUES[key])


def read_config(config: str) -> SettingsSource:
    """Read the value of `--config`: the name of a preset, or the path of a YAML file."""
    if config in PRESETS:
        return SettingsSource.from_mapping(PRESETS[config], is_explicit=False)
    path = Path(config)
    if not path.is_file():
        raise TreequorumError(f"{config}: is neither a file nor one of {', '.join(PRESETS)}")
    try:
        content = yaml.safe_load("".join(read_lines(path))) or {}
    except yaml.YAMLError as error:
        line_number = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        problem = getattr(error, "problem", error)
        raise TreequorumError(f"{config}:{line_number}: is not YAML ({problem})") from error
    if not isinstance(content, dict):
        raise TreequorumError(f"{config}:1: expected lines of `key: value`")
    try:
        return SettingsSource.from_mapping(content, is_explicit=True, path=path)
    except TreequorumError as error:
        raise TreequorumError(f"{config}: {error}") from error


def expand_keys(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Return `mapping` with full dotted keys. Raises TreequorumError for an unknown key."""
    values = {}
    for written_key, value in to_dotted(mapping).items():
        key = written_key.lower().replace("-", "_")
        _check_name("setting", key, _FULL_KEYS, "see docs/settings.md")
        values[_FULL_KEYS[key]] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return values


def _parse_families(model: object) -> list[str]:
    families = str(model).lower().replace(" ", "").split(",")
    for family in families:
        _check_family_name(family)
    return families


def _parse_per_model(per_model: object) -> dict[str, dict[str, Any]]:
    if not isinstance(per_model, dict) or not all(isinstance(item, dict) for item in per_model.values()):
        raise TreequorumError("setting per_model: expected settings under each model's name")
    expanded = {}
    for family, overrides in per_model.items():
        _check_family_name(family)
        expanded[family] = expand_keys(overrides)
        for key in expanded[family]:
            try:
                check_per_model_key(key)
            except ValueError as error:
                raise TreequorumError(str(error)) from error
    return expanded


def _check_family_name(name: str) -> None:
    _check_name("model", name, FAMILIES, f"choose from {', '.join(FAMILIES)}")


def _check_name(description: str, name: str, known_names: Collection[str], hint: str) -> None:
    """Raise for an unknown `name`, with the closest known name or else with `hint`."""
    if name in known_names:
        return
    close_matches = get_close_matches(str(name), list(known_names), n=1)
    if close_matches:
        hint = f"did you mean {close_matches[0]!r}?"
    raise TreequorumError(f"unknown {description} {name!r}; {hint}")
