"""Which settings have an effect on a model, given its family and its emissions."""

from trainer.config.model_registry import FAMILIES, VOCABULARY_SETTINGS
from trainer.config.schema import FOCUS_ON_COHESION, Settings

_VECTOR_SETTINGS = frozenset(
    {
        "encoder.name",
        "encoder.views",
        "emissions.view",
        "emissions.mean_noise",
        "emissions.learn_variance",
        "emissions.standardize",
    }
)
_FLOW_SETTINGS = frozenset(
    {
        "emissions.coupling_layers",
        "emissions.hidden_layers",
        "emissions.hidden_width",
        "emissions.full_width",
        "emissions.start_as_identity",
        "emissions.similarity_penalty",
        "emissions.mean_distance_penalty",
        "emissions.precision",
    }
)
_SETTINGS_BY_EMISSION_KIND = {
    "nice": _VECTOR_SETTINGS | _FLOW_SETTINGS,
    "realnvp": _VECTOR_SETTINGS | _FLOW_SETTINGS,
    "gaussian": _VECTOR_SETTINGS,
    "multinomial": VOCABULARY_SETTINGS,
    "neural": VOCABULARY_SETTINGS | {"grammar.embedding"},
}
# Every model uses the settings that are not in this set.
_MODEL_SPECIFIC_SETTINGS = frozenset[str]().union(
    *_SETTINGS_BY_EMISSION_KIND.values(), *(family.used_settings for family in FAMILIES.values())
)


def uses_setting(settings: Settings, key: str) -> bool:
    """Return whether the dotted `key` has an effect on the model of the single-family `settings`."""
    grammar = settings.grammar
    if key == "encoder.name" and (grammar.cohesion_weight > 0 or grammar.focus == FOCUS_ON_COHESION):
        return True
    if key == "grammar.focus_weight":
        return grammar.focus is not None
    if key == "training.batch_sentences":
        return settings.training.batch_words is None
    return (
        key not in _MODEL_SPECIFIC_SETTINGS
        or key in FAMILIES[settings.model].used_settings
        or key in _SETTINGS_BY_EMISSION_KIND[settings.emissions.kind]
    )
