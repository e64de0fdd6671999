"""Every setting that shapes a run's results. docs/settings.md describes them."""

import json
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from data_store.embeddings.chunks import DropPunctuation
from data_store.trees import MAX_SENTENCE_WORDS
from trainer.config.model_registry import FAMILIES, resolve_family_name

MAX_CATEGORIES = 8_192
MAX_RULE_TABLE_SYMBOLS = 256
MAX_RECURRENT_CATEGORIES = 100
FOCUS_ON_COHESION = "cohesion"

RELEASED_VALUES: dict[str, Any] = {
    "encoder.quantize": False,
    "encoder.calibrate": False,
    "encoder.adapt": False,
    "encoder.adapt_steps": 250,
    "encoder.adapt_batch_pieces": 350,
    "grammar.revision": 1,
    "grammar.concentration": 0.2,
    "grammar.rule_scorer": "table",
    "grammar.lstm_size": 512,
    "grammar.focus": None,
    "grammar.focus_weight": 2.0,
    "emissions.min_count": 2,
    "emissions.fold_digits": False,
    "emissions.standardize": True,
    "emissions.full_width": False,
    "training.epochs": None,
    "training.batch_sentences": None,
    "training.curriculum_start": None,
    "training.max_gradient_norm": None,
    "training.held_out_fraction": 0.0,
    "parsing.raise_punctuation": False,
    "parsing.student": "none",
    "parsing.student_steps": 150,
    "parsing.student_weight": 0.5,
    "parsing.labels": "vote",
    "parsing.word_categories": 45,
    "parsing.phrase_categories": 8,
}
"""Every setting that release 0.1.0 lacks, with the value that gives that release's behaviour."""


def _split_on_commas(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


def _wrap_number(value: object) -> object:
    return [value] if isinstance(value, int) else _split_on_commas(value)


def _resolve_focus(focus: str) -> str:
    """Make a run's path absolute, because workers and resumed runs may have another working directory."""
    return focus if focus == FOCUS_ON_COHESION else str(Path(focus).expanduser().absolute())


BatchSizes = Annotated[tuple[PositiveInt, ...], BeforeValidator(_wrap_number), Field(min_length=1)]
Focus = Annotated[str, AfterValidator(_resolve_focus)]
View = Literal["mean", "first", "last"]
Views = Annotated[tuple[View, ...], BeforeValidator(_split_on_commas), Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class EncoderSettings(Section):
    name: str = "xlm-roberta-base"
    views: Views = ("mean", "last")
    quantize: bool = True
    calibrate: bool = True
    adapt: Literal["auto"] | bool = "auto"
    adapt_steps: PositiveInt = 250
    adapt_batch_pieces: PositiveInt = 350
    drop_punctuation: DropPunctuation = False
    vision: str = "facebook/dinov2-small"


class GrammarSettings(Section):
    categories: int = Field(default=30, ge=2, le=MAX_CATEGORIES)
    cohesion_weight: NonNegativeFloat = 2.0
    depth: PositiveInt | None = None
    preterminals: int = Field(default=60, ge=1, le=MAX_CATEGORIES)
    rank: int = Field(default=128, ge=1, le=MAX_CATEGORIES)
    embedding: int = Field(default=128, ge=2, le=4_096)
    latent: int = Field(default=32, ge=1, le=1_024)
    locality: NonNegativeFloat = 1.0
    lstm_size: int = Field(default=512, ge=1, le=4_096)
    concentration: float = Field(default=10_000.0, ge=0.01)
    rule_scorer: Literal["table", "recurrent"] = "table"
    focus: Focus | None = None
    focus_weight: PositiveFloat = 2.0
    revision: Literal[1, 2] = 2

    @property
    def focus_run(self) -> str | None:
        """The path of the run whose trees guide training, if any."""
        return None if self.focus == FOCUS_ON_COHESION else self.focus

    @property
    def categories_at_all_depths(self) -> int:
        """The number of chart symbols: two copies of each category per depth level, and one for words."""
        return self.categories * (2 * (self.depth or 0) + 1)


class GroundingSettings(Section):
    margin: NonNegativeFloat = 0.2
    head_initial: NonNegativeFloat = 20.0
    parser_dimension: PositiveInt | None = None
    weight: PositiveFloat = 0.01


class EmissionSettings(Section):
    kind: Literal["nice", "realnvp", "gaussian", "multinomial", "neural"] = "gaussian"
    view: View | None = None
    vocabulary: PositiveInt = 10_000
    min_count: PositiveInt = 2
    fold_digits: bool = False
    standardize: bool = True
    mean_noise: NonNegativeFloat = 0.04
    learn_variance: bool = False
    coupling_layers: PositiveInt = 4
    hidden_layers: PositiveInt = 1
    hidden_width: PositiveInt | None = 128
    full_width: bool = False
    start_as_identity: bool = True
    similarity_penalty: NonNegativeFloat = 23.0
    mean_distance_penalty: NonNegativeFloat = 2.3e-5
    precision: Literal["mixed", "float32"] = "mixed"

    @property
    def reads_vectors(self) -> bool:
        return self.kind in ("nice", "realnvp", "gaussian")


class TrainingSettings(Section):
    steps: PositiveInt = 200
    epochs: PositiveInt | None = None
    max_length: int = Field(default=40, ge=2, le=MAX_SENTENCE_WORDS)
    curriculum_start: PositiveInt | None = None
    batch_words: PositiveInt | None = 200
    batch_sentences: BatchSizes | None = None
    loss_per: Literal["word", "sentence"] = "word"
    learning_rate: PositiveFloat = 0.003
    table_learning_rate: PositiveFloat = 0.1
    momentum: float = Field(default=0.9, ge=0, lt=1)
    max_gradient_norm: PositiveFloat | None = None
    held_out_fraction: float = Field(default=0.0, ge=0, le=0.5)
    check_every: PositiveInt | None = 200
    check_words: PositiveInt = 2_000
    patience: PositiveInt = 2


class ParsingSettings(Section):
    decoder: Literal["minimum-risk", "viterbi", "biased", "unbiased"] = "minimum-risk"
    consensus: Literal["posterior-average", "tree-average", "pioc"] = "posterior-average"
    student: Literal["none", "vectors", "encoder"] = "none"
    student_steps: PositiveInt = 150
    student_weight: float = Field(default=0.5, gt=0, le=1)
    flatten: bool = False
    raise_punctuation: bool = True
    labels: Literal["clusters", "vote"] = "clusters"
    word_categories: int = Field(default=45, ge=1, le=MAX_RULE_TABLE_SYMBOLS)
    phrase_categories: int = Field(default=8, ge=2, le=MAX_RULE_TABLE_SYMBOLS)


class Settings(Section):
    """The settings of a run. Validation also covers the family names and `per_model`."""

    model: str = "gaussian"
    """One family, or several separated by commas, which are assigned to the seeds round-robin."""
    encoder: EncoderSettings = EncoderSettings()
    grammar: GrammarSettings = GrammarSettings()
    emissions: EmissionSettings = EmissionSettings()
    grounding: GroundingSettings = GroundingSettings()
    training: TrainingSettings = TrainingSettings()
    parsing: ParsingSettings = ParsingSettings()
    per_model: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """For each family, the dotted keys and values that override the sections above."""

    @property
    def families(self) -> list[str]:
        return self.model.split(",")

    @property
    def parses_with_encoder(self) -> bool:
        """Whether any family needs the text encoder's output in order to parse."""
        families = self.list_family_settings()
        return any(family.emissions.reads_vectors or family.grammar.cohesion_weight for family in families)

    @property
    def trains_with_encoder(self) -> bool:
        focuses = [family.grammar.focus for family in self.list_family_settings()]
        return self.parses_with_encoder or FOCUS_ON_COHESION in focuses

    def get_seed_settings(self, seed: int) -> "Settings":
        """Return the single-family settings of `seed`, with its `per_model` overrides applied."""
        family = self.families[seed % len(self.families)]
        overrides = self.per_model.get(family, {})
        return from_dotted(self.to_dotted() | overrides | {"model": family, "per_model": {}})

    def list_family_settings(self) -> list["Settings"]:
        """Return the single-family settings of each entry of `families`."""
        return [self.get_seed_settings(seed) for seed in range(len(self.families))]

    def to_dotted(self) -> dict[str, Any]:
        return to_dotted(self.model_dump(mode="json"))

    @model_validator(mode="after")
    def _validate_families(self) -> Self:
        for family in self.families:
            if family not in FAMILIES:
                raise ValueError(f"setting model: unknown model {family!r}")
        for family, overrides in self.per_model.items():
            if family not in self.families:
                raise ValueError(f"setting per_model: {family!r} is not one of the models {self.model}")
            for key in overrides:
                check_per_model_key(key)

        if len(self.families) == 1 and not self.per_model:
            self._check_family_constraints()
            self._rename_families([resolve_family_name(self.model, self.emissions.kind)])
        else:
            self._rename_families([settings.model for settings in self.list_family_settings()])
        return self

    def _check_family_constraints(self) -> None:
        family = FAMILIES[self.model]
        if self.emissions.view not in (None, *self.encoder.views):
            raise ValueError("setting emissions.view: must be one of encoder.views")
        for key, allowed_values in family.allowed_values.items():
            value = attrgetter(key)(self)
            if value not in allowed_values:
                choices = " or ".join(map(json.dumps, allowed_values))
                raise ValueError(
                    f"setting {key}: model {self.model} takes {choices}, not {json.dumps(value)}"
                )

        if self.grammar.focus is not None and self.grammar.cohesion_weight:
            raise ValueError("setting grammar.focus: needs grammar.cohesion_weight=0")
        if self.grammar.rule_scorer == "recurrent" and family.rule_table == "shared":
            self._check_recurrent_scorer()

        symbol_count = self.count_rule_table_symbols()
        if symbol_count > MAX_RULE_TABLE_SYMBOLS:
            raise ValueError(
                f"setting grammar.categories: model {self.model} would have {symbol_count:,} categories in "
                f"all, and its limit is {MAX_RULE_TABLE_SYMBOLS}; the low-rank and simple models take "
                "thousands"
            )

    def _check_recurrent_scorer(self) -> None:
        if not self.emissions.reads_vectors:
            raise ValueError(
                f"setting grammar.rule_scorer: recurrent reads the Gaussians' means, and model {self.model} "
                "emits words; use --set rule_scorer=table"
            )
        if self.grammar.categories > MAX_RECURRENT_CATEGORIES:
            raise ValueError(
                f"setting grammar.categories: the limit with rule_scorer=recurrent is "
                f"{MAX_RECURRENT_CATEGORIES}, not {self.grammar.categories}"
            )

    def count_rule_table_symbols(self) -> int:
        """Return the number of symbols in this one family's dense rule table, or 0 if it has none."""
        return {
            "shared": self.grammar.categories_at_all_depths,
            "separate": self.grammar.categories + self.grammar.preterminals,
            None: 0,
        }[FAMILIES[self.model].rule_table]

    def _rename_families(self, names: list[str]) -> None:
        """Name each family after the model that it trains, so that a mislabelled run opens correctly named.

        The stored names stay if two families with different overrides would get the same name.
        """
        per_model: dict[str, dict[str, Any]] = {}
        for stored_name, name in zip(self.families, names, strict=True):
            overrides = self.per_model.get(stored_name, {})
            if per_model.setdefault(name, overrides) != overrides:
                return
        # The model is frozen, so ordinary assignment would raise.
        object.__setattr__(self, "model", ",".join(names))
        object.__setattr__(self, "per_model", {name: values for name, values in per_model.items() if values})


def check_per_model_key(key: str) -> None:
    """Raise ValueError unless the dotted `key` may differ between the families of one run."""
    if key not in SETTING_KEYS:
        raise ValueError(f"setting per_model: unknown setting {key!r}")
    is_shared = key.startswith(("encoder.", "parsing.")) and key != "parsing.decoder"
    if is_shared or key in ("model", "per_model"):
        raise ValueError(f"setting {key}: cannot differ between the models of one run")


def to_dotted(nested: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten `{section: {name: value}}` to `{"section.name": value}`. `per_model` stays nested."""
    dotted: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, dict) and key != "per_model":
            dotted |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            dotted[str(key)] = value
    return dotted


def from_dotted(dotted: Mapping[str, Any]) -> Settings:
    """Validate settings given by dotted keys. Raises pydantic's ValidationError."""
    nested: dict[str, Any] = {}
    for key, value in dotted.items():
        section, _, name = key.rpartition(".")
        if section:
            nested.setdefault(section, {})[name] = value
        else:
            nested[name] = value
    return Settings.model_validate(nested)


DEFAULT_VALUES = Settings().to_dotted()
SETTING_KEYS = tuple(DEFAULT_VALUES)
