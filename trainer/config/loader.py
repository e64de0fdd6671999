"""Merges the sources of settings into validated `Settings`. docs/settings.md describes the precedence."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml
from pydantic import ValidationError

from data_store.errors import TreequorumError
from trainer.config.model_registry import FAMILIES, resolve_family_name
from trainer.config.schema import DEFAULT_VALUES, Settings, from_dotted
from trainer.config.sources import SettingsSource, expand_keys, get_default_value, read_config
from trainer.config.usage import uses_setting

logger = logging.getLogger(__name__)

_EMISSION_KIND = "emissions.kind"


def resolve_settings(
    config: str | os.PathLike[str] | None, changes: Mapping[str, Any], stored: Mapping[str, Any] | None = None
) -> Settings:
    """Merge and validate the settings of a run, and log a warning for each explicit one that has no effect.

    Later sources win: the schema's defaults, the family's defaults, `stored`, `config`, `changes`.
    `per_model` overrides the other values of its source, but not those of a later source.

    Args:
        config: The name of a preset, the path of a YAML file, or None.
        changes: Values from `--set`, named options or Python keywords. Keys may be nested, dotted or short.
        stored: Settings of the run that is being resumed, by dotted key.

    Raises:
        TreequorumError: A key or a value is invalid, or two settings contradict each other.
    """
    sources = [
        SettingsSource.from_mapping({"model": DEFAULT_VALUES["model"]}, is_explicit=False),
        SettingsSource.from_mapping(stored or {}, is_explicit=False),
        read_config(os.fspath(config or "default")),
        SettingsSource.from_mapping(changes, is_explicit=True),
    ]
    model_index = max(index for index, source in enumerate(sources) if source.families)
    families = sources[model_index].families
    _check_per_model_families(sources, model_index)

    settings_by_family = {family: _resolve_family(family, sources, model_index) for family in families}
    settings = _combine_families([settings_by_family[family] for family in families])
    if settings.families != families:
        logger.warning("emissions.kind changes the model from %s to %s", ",".join(families), settings.model)
    for source in sources:
        if source.is_explicit:
            _warn_about_unused_settings(source, settings_by_family)
    return settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse the `key=value` arguments of `--set`, whose values are YAML, into values by dotted key."""
    changes: dict[str, Any] = {}
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        if not separator:
            raise TreequorumError(f"--set {assignment}: expected key=value")
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise TreequorumError(f"--set {assignment}: the value is not YAML") from error
        changes |= expand_keys({key.strip(): value})
    return changes


def format_yaml(settings: Settings) -> str:
    """Return the text of a config.yaml, which `--config` reads back to the same settings."""
    return yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def _check_per_model_families(sources: Sequence[SettingsSource], model_index: int) -> None:
    """Reject explicit `per_model` settings for an absent family, or warn if a later source removed it."""
    families = sources[model_index].families
    for index, source in enumerate(sources):
        absent_families = [family for family in source.per_model if family not in families]
        if not (source.is_explicit and absent_families):
            continue
        message = (
            f"{source.message_prefix}setting per_model: the run has no model {', '.join(absent_families)}, "
            f"only {','.join(families)}"
        )
        if index >= model_index:
            raise TreequorumError(f"{message}; add it to --model, or remove it from per_model")
        logger.warning("%s; those settings have no effect", message)


def _resolve_family(family: str, sources: Sequence[SettingsSource], model_index: int) -> Settings:
    """Return the single-family settings of `family`, which `sources[model_index]` selected.

    `model` and `emissions.kind` both select the emissions, so the one from the later source wins. If that is
    `emissions.kind`, validation renames the model to match. If one source has both, they must agree.
    """
    values = dict(FAMILIES[family].defaults)
    kind_index = None
    for index, source in enumerate(sources):
        source_values = source.get_values(family)
        if index < model_index and _is_kind_superseded(family, source):
            del source_values[_EMISSION_KIND]
        if _EMISSION_KIND in source_values:
            kind_index = index
        values |= source_values

    settings = _validate_values(values | {"model": family})
    if settings.model != family and kind_index is not None:
        kind_source = sources[kind_index]
        if kind_index == model_index or _EMISSION_KIND in kind_source.per_model.get(family, {}):
            raise TreequorumError(
                f"{kind_source.message_prefix}setting {_EMISSION_KIND}: {settings.emissions.kind} belongs to "
                f"model {settings.model}, not to model {family}; use --model {settings.model} or "
                f"--set kind={get_default_value(family, _EMISSION_KIND)} (in a mixed run, per_model sets it "
                "for one model)"
            )
    return settings


def _is_kind_superseded(family: str, source: SettingsSource) -> bool:
    """Return whether selecting `family` in a later source discards the `emissions.kind` of `source`."""
    values = source.get_values(family)
    if _EMISSION_KIND not in values:
        return False
    kind = str(values[_EMISSION_KIND])
    if resolve_family_name(family, kind) != family:
        return True
    # The kind only restates the model that the source names, and that model has been replaced.
    return (
        bool(source.families)
        and family not in (*source.families, *source.per_model)
        and all(kind == get_default_value(name, _EMISSION_KIND) for name in source.families)
    )


def _combine_families(family_settings: Sequence[Settings]) -> Settings:
    """Store the first family's values in the sections, and the other families' differences in `per_model`."""
    base_values = family_settings[0].to_dotted()
    overrides_by_family: dict[str, dict[str, Any]] = {}
    for settings in family_settings:
        values = settings.to_dotted()
        del values["model"]
        overrides = {key: value for key, value in values.items() if value != base_values[key]}
        if overrides_by_family.setdefault(settings.model, overrides) != overrides:
            raise TreequorumError(
                f"setting {_EMISSION_KIND}: two of the run's models would both be {settings.model}, with "
                "different settings; select the models with --model"
            )
    model = ",".join(settings.model for settings in family_settings)
    per_model = {family: overrides for family, overrides in overrides_by_family.items() if overrides}
    return from_dotted(base_values | {"model": model, "per_model": per_model})


def _warn_about_unused_settings(source: SettingsSource, settings_by_family: Mapping[str, Settings]) -> None:
    def warn_if_unused(key: str, families: Iterable[str]) -> None:
        family_settings = [settings_by_family[family] for family in families]
        if not any(uses_setting(settings, key) for settings in family_settings):
            models = ",".join(settings.model for settings in family_settings)
            logger.warning("%ssetting %s has no effect on model %s", source.message_prefix, key, models)

    for key in source.common_values:
        families = [family for family in settings_by_family if key not in source.per_model.get(family, {})]
        if families:
            warn_if_unused(key, families)
        else:
            logger.warning("%ssetting %s has no effect: per_model overrides it", source.message_prefix, key)
    for family in settings_by_family:
        for key in source.per_model.get(family, {}):
            warn_if_unused(key, [family])


def _validate_values(dotted: Mapping[str, Any]) -> Settings:
    try:
        return from_dotted(dotted)
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:  # A constraint between settings, whose message already names the key.
            raise TreequorumError(str(problem["ctx"]["error"])) from error
        key = ".".join(map(str, problem["loc"][:2]))
        raise TreequorumError(f"setting {key}: {problem['msg'].lower()}, not {problem['input']!r}") from error
