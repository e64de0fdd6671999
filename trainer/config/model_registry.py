"""The registry of `--model` names. It imports no model, so settings are validated without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol


@dataclass(frozen=True)
class Family:
    """A model family: its class, its settings and its capabilities. All setting keys are dotted.

    Attributes:
        class_path: `module:Class`, relative to `trainer.models`.
        defaults: The family's default values, where they differ from the schema's.
        released_class_path: The class of `grammar.revision` 1, which release 0.1.0 stored, if it differs.
        used_settings: The family-specific settings that it reads, whatever its `emissions.kind`.
        allowed_values: For each restricted setting, the values that the family supports.
        rule_table: What indexes its dense rule table, whose memory is cubic in the number of symbols:
            the categories alone (`shared`), or categories and preterminals (`separate`). None if it has
            no such table.
        needs_images: Whether every training sentence needs an image.
        predicts_heads: Whether decoding also returns a dependency tree.
        supports_stacking: Whether seeds that share a GPU can train in one batched step.
        score_name: Name of the score column, `log_probability` or `lower_bound`. None if the family
            assigns no score to a sentence.
    """

    class_path: str
    defaults: Mapping[str, Any]
    used_settings: frozenset[str]
    allowed_values: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    released_class_path: str | None = None
    rule_table: Literal["shared", "separate"] | None = None
    needs_images: bool = False
    predicts_heads: bool = False
    supports_stacking: bool = False
    score_name: str | None = "log_probability"


# Groups of `allowed_values`.
_NO_DEPTH_BOUND = {"grammar.depth": (None,)}
_NO_COHESION = {"grammar.cohesion_weight": (0,), "grammar.focus": (None,)}
_ANY_CHART_DECODER = {"parsing.decoder": ("minimum-risk", "viterbi")}
_MINIMUM_RISK_DECODER = {"parsing.decoder": ("minimum-risk",)}
_GREEDY_DECODER = {"parsing.decoder": ("biased", "unbiased")}
_WORD_EMISSIONS = {"emissions.kind": ("neural", "multinomial")}

# Groups of `defaults`.
_SLOW_SCHEDULE: dict[str, Any] = {
    "training.steps": 600,
    "training.learning_rate": 0.001,
    "training.table_learning_rate": 0.03,
}
_MULTINOMIAL_DEFAULTS = _SLOW_SCHEDULE | {
    "emissions.kind": "multinomial",
    "grammar.cohesion_weight": 0,
    "training.steps": 2_000,
}
_NEURAL_DEFAULTS = _MULTINOMIAL_DEFAULTS | {
    "emissions.kind": "neural",
    "training.learning_rate": 0.002,
    "training.momentum": 0.75,
}
# The optimiser and schedule of Kim et al. (2019), which the later neural PCFGs adopted.
_PUBLISHED_SCHEDULE = _NEURAL_DEFAULTS | {
    "training.steps": 100_000,
    "training.epochs": 10,
    "training.batch_words": None,
    "training.batch_sentences": [4],
    "training.loss_per": "sentence",
    "training.learning_rate": 0.001,
    "training.max_gradient_norm": 3,
    "training.held_out_fraction": 0.05,
    "training.check_every": None,
    "training.check_words": 40_000,
    "training.patience": 5,
}
_FACTORED_SIZES = {"grammar.categories": 128, "grammar.preterminals": 128, "grammar.rank": 128}
_LEXICALIZED_SIZES = {"grammar.categories": 10, "grammar.preterminals": 20, "grammar.rank": 48}

# Groups of `used_settings`.
_NEURAL_PCFG_SETTINGS = frozenset({"grammar.categories", "grammar.preterminals", "grammar.embedding"})
VOCABULARY_SETTINGS = frozenset({"emissions.vocabulary", "emissions.min_count", "emissions.fold_digits"})
_LATENT_SETTINGS = VOCABULARY_SETTINGS | {"grammar.latent", "grammar.lstm_size"}
_GROUNDING_SETTINGS = frozenset({"encoder.vision", "grammar.embedding", "grounding.margin"})

_FLOW = Family(
    class_path="shared_pcfg:SharedCategoryPCFG",
    defaults=_SLOW_SCHEDULE | {"emissions.kind": "nice"},
    used_settings=frozenset({"grammar.categories", "grammar.concentration", "grammar.rule_scorer"}),
    allowed_values=_ANY_CHART_DECODER,
    rule_table="shared",
    supports_stacking=True,
)
_NEURAL = Family(
    class_path="neural:NeuralPCFG",
    released_class_path="release_0_1.neural:NeuralPCFG",
    defaults=_PUBLISHED_SCHEDULE | {"grammar.embedding": 256},
    used_settings=_NEURAL_PCFG_SETTINGS,
    allowed_values=_ANY_CHART_DECODER | _NO_DEPTH_BOUND,
    rule_table="separate",
    supports_stacking=True,
)
_COMPOUND = replace(
    _NEURAL,
    class_path="compound:CompoundPCFG",
    released_class_path="release_0_1.compound:CompoundPCFG",
    defaults={**_NEURAL.defaults, "grammar.latent": 64, "training.curriculum_start": 30},
    supports_stacking=False,
    used_settings=_NEURAL_PCFG_SETTINGS | _LATENT_SETTINGS,
    score_name="lower_bound",
)
_BILEXICALIZED = Family(
    class_path="bilexicalized:BilexicalizedPCFG",
    released_class_path="release_0_1.headed:BilexicalizedPCFG",
    defaults=_PUBLISHED_SCHEDULE | _LEXICALIZED_SIZES | {"training.batch_sentences": [8]},
    used_settings=_NEURAL_PCFG_SETTINGS | {"grammar.rank"},
    allowed_values=_NO_DEPTH_BOUND | _MINIMUM_RISK_DECODER | _WORD_EMISSIONS,
    rule_table="separate",
    predicts_heads=True,
)
_SIMPLE = Family(
    class_path="simple:SimplePCFG",
    released_class_path="release_0_1.factored:SimplePCFG",
    defaults=_PUBLISHED_SCHEDULE
    | _FACTORED_SIZES
    | {"training.batch_sentences": [16], "training.learning_rate": 0.002},
    used_settings=_NEURAL_PCFG_SETTINGS,
    allowed_values=_NO_DEPTH_BOUND | _MINIMUM_RISK_DECODER,
)

FAMILIES = {
    "flow": _FLOW,
    "realnvp": replace(_FLOW, defaults=_SLOW_SCHEDULE | {"emissions.kind": "realnvp"}),
    "gaussian": replace(_FLOW, defaults={"emissions.kind": "gaussian"}),
    "multinomial": replace(_FLOW, defaults=_MULTINOMIAL_DEFAULTS),
    "neural": _NEURAL,
    "compound": _COMPOUND,
    "lexicalized": replace(
        _BILEXICALIZED,
        class_path="lexicalized:LexicalizedPCFG",
        released_class_path="release_0_1.headed:LexicalizedPCFG",
        defaults=_PUBLISHED_SCHEDULE
        | _LEXICALIZED_SIZES
        | {"grammar.lstm_size": 64, "training.curriculum_start": 30},
        used_settings=_NEURAL_PCFG_SETTINGS | _LATENT_SETTINGS,
        score_name="lower_bound",
    ),
    "bilexicalized": _BILEXICALIZED,
    "low-rank": replace(
        _SIMPLE,
        class_path="low_rank:LowRankPCFG",
        released_class_path="release_0_1.factored:LowRankPCFG",
        defaults=_PUBLISHED_SCHEDULE | _FACTORED_SIZES,
        used_settings=_NEURAL_PCFG_SETTINGS | {"grammar.rank"},
    ),
    "simple": _SIMPLE,
    "dmv": Family(
        class_path="dmv:DependencyModel",
        defaults=_MULTINOMIAL_DEFAULTS | {"training.steps": 600},
        used_settings=frozenset({"grammar.categories", "grammar.locality"}),
        allowed_values=_NO_DEPTH_BOUND | _MINIMUM_RISK_DECODER | _NO_COHESION,
        predicts_heads=True,
    ),
    "on-lstm": Family(
        class_path="on_lstm:OrderedNeurons",
        defaults=_NEURAL_DEFAULTS | {"parsing.decoder": "biased"},
        used_settings=frozenset({"grammar.embedding"}),
        allowed_values=_NO_DEPTH_BOUND | _WORD_EMISSIONS | _NO_COHESION | _GREEDY_DECODER,
    ),
    "vg-nsl": Family(
        class_path="vg_nsl:VisuallyGroundedParser",
        defaults=_NEURAL_DEFAULTS,
        used_settings=_GROUNDING_SETTINGS | {"grounding.head_initial", "grounding.parser_dimension"},
        allowed_values=_NO_DEPTH_BOUND | _MINIMUM_RISK_DECODER | _WORD_EMISSIONS | _NO_COHESION,
        needs_images=True,
        score_name=None,
    ),
    "vc-pcfg": replace(
        _COMPOUND,
        class_path="vc_pcfg:GroundedCompoundPCFG",
        released_class_path="release_0_1.compound:GroundedCompoundPCFG",
        used_settings=_COMPOUND.used_settings | _GROUNDING_SETTINGS | {"grounding.weight"},
        needs_images=True,
    ),
}

_SHARED_FAMILY_BY_EMISSION_KIND = {
    "nice": "flow",
    "realnvp": "realnvp",
    "gaussian": "gaussian",
    "multinomial": "multinomial",
    "neural": "multinomial",
}


class _RunSettings(Protocol):
    @property
    def families(self) -> list[str]: ...


def get_family(settings: _RunSettings, seed: int) -> Family:
    """Return the family that `seed` trains. Seeds are assigned to the run's families round-robin."""
    return FAMILIES[settings.families[seed % len(settings.families)]]


def resolve_family_name(name: str, emission_kind: str) -> str:
    """Return the name of the model that family `name` becomes with this `emissions.kind`.

    The four shared-category families are one class and differ only in their emissions, so `gaussian` with
    `nice` emissions is `flow`. Every other family keeps its name.
    """
    if name in _SHARED_FAMILY_BY_EMISSION_KIND.values():
        return _SHARED_FAMILY_BY_EMISSION_KIND.get(emission_kind, name)
    return name
