"""Precedence between the sources of settings, and the errors and warnings of `resolve_settings`."""

import itertools

import pytest

from data_store.errors import TreequorumError
from trainer.config.loader import format_yaml, parse_assignments, resolve_settings
from trainer.config.model_registry import FAMILIES


@pytest.fixture
def write_config(tmp_path):
    def write_text(text):
        path = tmp_path / "config.yaml"
        path.write_text(text)
        return path

    return write_text


@pytest.fixture
def save_config(write_config):
    """Writes the config.yaml of a run with the given settings."""
    return lambda **changes: write_config(format_yaml(resolve_settings(None, changes)))


def list_family_values(settings, key):
    return [family_settings.to_dotted()[key] for family_settings in settings.list_family_settings()]


def test_changes_override_the_preset_which_overrides_the_family():
    changes = parse_assignments(["steps=7", "Learning-Rate=1e-2", "model=realnvp"])
    settings = resolve_settings("paper", changes)
    assert settings.training.steps == 7
    assert settings.training.learning_rate == 0.01
    assert settings.emissions.similarity_penalty == 10
    assert settings.emissions.kind == "realnvp"


def test_a_named_option_overrides_every_spelling_of_its_key():
    changes = parse_assignments(["steps=5", "training.steps=6"]) | {"steps": 7}
    assert resolve_settings(None, changes).training.steps == 7


def test_the_encoder_may_be_a_path(tmp_path):
    assert resolve_settings(None, {"encoder": tmp_path}).encoder.name == str(tmp_path)


def test_families_are_assigned_to_seeds_round_robin():
    settings = resolve_settings(None, {"model": "flow,multinomial", "per_model": {"flow": {"categories": 9}}})
    seed_settings = [settings.get_seed_settings(seed) for seed in range(3)]
    assert [item.emissions.kind for item in seed_settings] == ["nice", "multinomial", "nice"]
    assert [item.grammar.categories for item in seed_settings] == [9, 30, 9]


@pytest.mark.parametrize(
    "changes",
    [
        *({"model": family} for family in FAMILIES),
        {"model": "neural", "kind": "nice"},
        {"model": "multinomial", "kind": "neural"},
        {"model": "flow,flow,dmv"},
        {"model": "compound,flow,simple", "steps": 600, "per_model": {"simple": {"kind": "nice"}}},
    ],
    ids=str,
)
def test_saved_settings_resolve_to_themselves_without_warnings(changes, save_config, caplog):
    expected = resolve_settings(None, changes)
    assert resolve_settings(save_config(**changes), {}) == expected
    assert resolve_settings(save_config(**changes), {"model": changes["model"]}) == expected
    assert resolve_settings(None, {}, expected.to_dotted()) == expected
    assert caplog.messages == []


def test_a_new_model_takes_its_defaults_instead_of_those_of_the_saved_model():
    defaults = {family: resolve_settings(None, {"model": family}) for family in FAMILIES}
    for saved_family, family in itertools.product(FAMILIES, repeat=2):
        stored = defaults[saved_family].to_dotted()
        assert resolve_settings(None, {"model": family}, stored) == defaults[family], saved_family


@pytest.mark.parametrize("saved_model", ["flow", "compound", "compound,flow"])
@pytest.mark.parametrize("model", ["gaussian", "simple", "flow,gaussian,dmv"])
def test_a_new_model_inherits_the_changes_in_a_saved_config(saved_model, model, save_config):
    changes = {"steps": 7, "categories": 9, "encoder": "characters"}
    settings = resolve_settings(save_config(model=saved_model, **changes), {"model": model})
    assert settings == resolve_settings(None, {"model": model, **changes})


@pytest.mark.parametrize("model", ["gaussian", "flow,dmv"])
def test_a_default_in_a_saved_config_overrides_a_stored_value_for_a_new_model(model, save_config):
    settings = resolve_settings(save_config(), {"model": model}, {"encoder.name": "characters"})
    assert settings == resolve_settings(None, {"model": model})


def test_selecting_one_model_of_a_saved_mixed_config_keeps_only_its_overrides(save_config, caplog):
    config = save_config(model="flow,compound", per_model={"flow": {"steps": 5}, "compound": {"steps": 6}})
    assert resolve_settings(config, {"model": "compound"}).training.steps == 6
    assert resolve_settings(config, {"model": "flow"}).training.steps == 5
    assert resolve_settings(config, {"model": "gaussian"}).training.steps == 200
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("text", "model", "expected_kind"),
    [
        ("kind: nice", "gaussian", "gaussian"),
        ("kind: nice", "compound", "nice"),
        ("model: flow\nkind: nice", "compound", "neural"),
        ("model: neural\nkind: nice", "compound", "nice"),
        ("model: neural\nkind: nice", "multinomial", "multinomial"),
        ("model: neural\nkind: neural", "multinomial", "multinomial"),
        ("model: gaussian\nkind: nice", "gaussian", "gaussian"),
    ],
)
def test_the_model_option_overrides_a_conflicting_kind_in_a_file(text, model, expected_kind, write_config):
    settings = resolve_settings(write_config(text), {"model": model})
    assert settings.model == model
    assert settings.emissions.kind == expected_kind


@pytest.mark.parametrize(
    ("preset", "model", "expected_kind"),
    [
        ("paper", "multinomial", "multinomial"),
        ("paper-code", "gaussian", "gaussian"),
        ("dimi", "flow", "nice"),
    ],
)
def test_the_model_option_selects_the_emissions_of_a_preset(preset, model, expected_kind, caplog):
    settings = resolve_settings(preset, {"model": model})
    assert settings.model == model
    assert settings.emissions.kind == expected_kind
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("config", "kind", "expected_model"),
    [(None, "nice", "flow"), (None, "neural", "multinomial"), ("dimi", "nice", "flow")],
)
def test_a_kind_from_a_later_source_renames_the_model(config, kind, expected_model, caplog):
    settings = resolve_settings(config, {"kind": kind})
    assert settings.model == expected_model
    assert settings.emissions.kind == kind
    assert f"to {expected_model}" in caplog.text


@pytest.mark.parametrize(
    "changes",
    [
        {"model": "gaussian", "kind": "nice"},
        {"model": "flow", "kind": "neural"},
        {"model": "flow,compound", "kind": "realnvp"},
        {"per_model": {"gaussian": {"kind": "nice"}}},
    ],
    ids=str,
)
def test_a_kind_that_contradicts_the_model_is_rejected(changes):
    with pytest.raises(TreequorumError, match=r"emissions\.kind: .*use --model"):
        resolve_settings(None, changes)


def test_a_saved_config_with_an_edited_model_is_rejected_until_an_option_resolves_it(save_config):
    config = save_config()
    config.write_text(config.read_text().replace("model: gaussian", "model: flow"))
    with pytest.raises(TreequorumError, match=r"config\.yaml: .*use --model gaussian or --set kind=nice"):
        resolve_settings(config, {})
    assert resolve_settings(config, {"model": "gaussian"}) == resolve_settings(None, {})
    assert resolve_settings(config, {"kind": "nice"}).model == "flow"


def test_a_kind_that_would_merge_two_different_families_is_rejected(save_config):
    with pytest.raises(TreequorumError, match="would both be gaussian"):
        resolve_settings(save_config(model="flow,multinomial"), {"kind": "gaussian"})


def test_an_option_overrides_per_model_in_earlier_sources(save_config, write_config):
    stored = resolve_settings(None, {"model": "flow,compound"}).to_dotted()
    results = [
        resolve_settings(None, {"steps": 7}, stored),
        resolve_settings(save_config(model="flow,compound"), {"steps": 7}),
        resolve_settings(
            write_config("model: flow,compound\nper_model: {compound: {steps: 9}}"), {"steps": 7}
        ),
    ]
    for settings in results:
        assert list_family_values(settings, "training.steps") == [7, 7]


def test_per_model_overrides_the_other_values_of_its_source():
    changes = {"model": "flow,compound", "steps": 7, "per_model": {"compound": {"steps": 9}}}
    assert list_family_values(resolve_settings(None, changes), "training.steps") == [7, 9]


def test_a_per_model_option_extends_a_saved_per_model(save_config):
    settings = resolve_settings(save_config(model="flow,compound"), {"per_model": {"flow": {"steps": 7}}})
    assert list_family_values(settings, "training.steps") == [7, 100_000]
    assert list_family_values(settings, "emissions.kind") == ["nice", "neural"]


def test_per_model_for_a_family_that_an_option_removed_is_reported(write_config, caplog):
    config = write_config("model: gaussian,simple\nper_model: {simple: {steps: 9}}")
    assert resolve_settings(config, {"model": "gaussian"}) == resolve_settings(None, {})
    assert "the run has no model simple" in caplog.text


@pytest.mark.parametrize(
    ("changes", "expected_warnings"),
    [
        ({"rank": 8}, ["setting grammar.rank has no effect on model gaussian"]),
        ({"model": "flow,low-rank", "rank": 8}, []),
        (
            {"model": "neural", "encoder": "characters"},
            ["setting encoder.name has no effect on model neural"],
        ),
        ({"model": "neural", "encoder": "characters", "cohesion_weight": 2}, []),
        ({"model": "neural", "kind": "nice", "hidden_width": 8}, []),
        (
            {"model": "flow,gaussian", "per_model": {"gaussian": {"hidden_width": 8}}},
            ["setting emissions.hidden_width has no effect on model gaussian"],
        ),
        (
            {"steps": 7, "per_model": {"gaussian": {"steps": 9}}},
            ["setting training.steps has no effect: per_model overrides it"],
        ),
    ],
)
def test_explicit_settings_without_effect_are_reported(changes, expected_warnings, caplog):
    resolve_settings(None, changes)
    assert caplog.messages == expected_warnings


def test_a_warning_about_a_file_names_the_file(write_config, caplog):
    config = write_config("grounding:\n  margin: 0.5")
    resolve_settings(config, {})
    assert caplog.messages == [f"{config}: setting grounding.margin has no effect on model gaussian"]


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["stpes=1"], "unknown setting 'stpes'; did you mean 'steps'"),
        (["steps=0"], "training.steps: .*greater than 0"),
        (["categories=100000"], "grammar.categories"),
        (["categories=300"], "would have 300 categories"),
        (["learning_rate=.nan"], "training.learning_rate"),
        (["model=flwo"], "unknown model 'flwo'"),
        (["steps"], "expected key=value"),
        (["training=3"], "unknown setting 'training'"),
        (["view=first"], "must be one of encoder.views"),
        (["model=dmv", "depth=2"], "^setting grammar.depth: model dmv takes null, not 2$"),
        (["per_model=3"], "expected settings under each model's name"),
        (["per_model={simple: {steps: 9}}"], "the run has no model simple, only gaussian"),
        (["per_model={flow: {encoder: characters}}"], "encoder.name: cannot differ"),
    ],
)
def test_an_invalid_setting_is_named_in_the_error(assignments, message):
    with pytest.raises(TreequorumError, match=message):
        resolve_settings(None, parse_assignments(assignments))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training:\n  step: 3\n", "config.yaml: unknown setting 'training.step'"),
        ("a: 1\n- b", "config.yaml:2"),
        ("per_model: {simple: {steps: 9}}", "config.yaml: setting per_model: the run has no model simple"),
    ],
)
def test_an_invalid_file_is_named_in_the_error(text, message, write_config):
    with pytest.raises(TreequorumError, match=message):
        resolve_settings(write_config(text), {})
