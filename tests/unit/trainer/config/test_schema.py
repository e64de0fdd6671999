"""Validation of the settings that are loaded from a run."""

import re
from pathlib import Path

import pytest
from pydantic import ValidationError

from trainer.config.loader import resolve_settings
from trainer.config.presets import PRESETS
from trainer.config.schema import SETTING_KEYS, Settings


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"model": "os:system"}, "unknown model 'os:system'"),
        ({"model": "flow,"}, "unknown model ''"),
        ({"per_model": {"simple": {}}}, "'simple' is not one of the models"),
        ({"per_model": {"gaussian": {"model.name": "x"}}}, "unknown setting 'model.name'"),
        ({"per_model": {"gaussian": {"encoder.name": "x"}}}, "cannot differ"),
        ({"per_model": {"gaussian": {"training.steps": "many"}}}, "training.steps"),
        ({"model": "flow,lexicalized"}, "model lexicalized takes"),
        ({"grammar": {"categories": 8_000}}, "its limit is 256"),
    ],
)
def test_invalid_stored_settings_are_rejected(stored, message):
    with pytest.raises(ValidationError, match=message):
        Settings.model_validate(stored)


@pytest.mark.parametrize(
    ("stored_model", "expected_model"), [("gaussian", "flow"), ("flow,realnvp", "flow,flow")]
)
def test_a_mislabelled_run_opens_and_resumes_under_the_name_of_its_model(stored_model, expected_model):
    settings = Settings.model_validate({"model": stored_model, "emissions": {"kind": "nice"}})
    assert settings.model == expected_model
    assert settings.emissions.kind == "nice"
    assert resolve_settings(None, {}, settings.to_dotted()) == settings


def test_mislabelled_families_with_different_overrides_keep_their_settings():
    stored = {"model": "gaussian,flow", "per_model": {"flow": {"grammar.categories": 9}}}
    family_settings = Settings.model_validate(stored).list_family_settings()
    assert [settings.model for settings in family_settings] == ["gaussian", "gaussian"]
    assert [settings.grammar.categories for settings in family_settings] == [30, 9]


def test_the_manual_lists_exactly_the_settings():
    page = (Path(__file__).parents[4] / "docs" / "settings.md").read_text()
    documented_names = set(re.findall(r"(?m)^\| `([\w.]+)` \|", page))
    assert documented_names - set(PRESETS) == set(SETTING_KEYS)
