"""The table of used settings against the models themselves."""

import pytest

from data_store.embeddings.store import CorpusStatistics
from trainer.config.loader import resolve_settings
from trainer.config.model_registry import FAMILIES
from trainer.config.usage import uses_setting
from trainer.models.base import build_model

# Doubling any of these sizes changes the parameter shapes of a model that uses it.
SIZES = {
    "grammar.categories": 2,
    "grammar.preterminals": 2,
    "grammar.rank": 2,
    "grammar.embedding": 16,
    "grammar.latent": 2,
    "grounding.parser_dimension": 1,
    "emissions.vocabulary": 2,
    "emissions.coupling_layers": 1,
    "emissions.hidden_layers": 1,
    "emissions.hidden_width": 2,
}
CORPUS = CorpusStatistics(list("abcd"), 9, 9, {"mean": [0.0] * 4}, {"mean": [1.0] * 4}, [0.0] * 4, [1.0] * 4)


def get_parameter_shapes(changes):
    model = build_model(resolve_settings(None, changes), CORPUS, 0)
    return [parameter.shape for parameter in model.parameters()]


@pytest.mark.parametrize(
    "model_changes",
    [
        *({"model": family} for family in FAMILIES),
        *({"model": family, "kind": "nice"} for family in ("neural", "compound", "simple", "dmv", "vc-pcfg")),
        {"model": "multinomial", "kind": "neural"},
    ],
    ids=str,
)
def test_a_size_is_reported_as_used_if_and_only_if_it_changes_the_model(model_changes):
    changes = SIZES | model_changes
    shapes = get_parameter_shapes(changes)
    expected = {key: get_parameter_shapes(changes | {key: 2 * size}) != shapes for key, size in SIZES.items()}
    settings = resolve_settings(None, changes)
    assert {key: uses_setting(settings, key) for key in SIZES} == expected
