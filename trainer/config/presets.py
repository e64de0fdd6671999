"""Named configurations for `--config`."""

from typing import Any

_PAPER_COMMON: dict[str, Any] = {
    "model": "flow",
    "grammar.cohesion_weight": 0,
    "grammar.concentration": 0.2,
    "emissions.view": "mean",
    "emissions.standardize": False,
    "emissions.mean_noise": 0.04,
    "emissions.coupling_layers": 4,
    "emissions.hidden_width": None,
    "emissions.start_as_identity": False,
    "training.batch_words": None,
    "training.learning_rate": 0.001,
    "training.check_words": 10_000,
    "training.patience": 30,  # The whole schedule runs.
    "parsing.decoder": "viterbi",
    "parsing.consensus": "pioc",
    "parsing.labels": "vote",
}

# Jin et al. (2019), as the text of the paper describes the model.
_PAPER_TEXT = _PAPER_COMMON | {
    "grammar.categories": 30,
    "emissions.learn_variance": True,
    "emissions.hidden_layers": 1,
    "emissions.similarity_penalty": 10,
    "emissions.mean_distance_penalty": 1e-4,
    "training.steps": 10_000,
    "training.loss_per": "sentence",
    "training.table_learning_rate": 0.1,
    "training.check_every": 500,
}

# The authors' code. Its log-likelihood is in base 10 and ours is in nats, so the penalty is scaled by ln 10.
_PAPER_CODE = _PAPER_COMMON | {
    "grammar.categories": 50,
    "grammar.rule_scorer": "recurrent",
    "emissions.learn_variance": False,
    "emissions.hidden_layers": 2,
    "emissions.full_width": True,
    "emissions.similarity_penalty": 23.03,
    "emissions.mean_distance_penalty": 0,
    "training.steps": 100_000,
    "training.epochs": 30,
    "training.batch_sentences": [60, 24, 8, 4],
    "training.loss_per": "word",
    "training.check_every": None,
}

# The preprocessing of Kim et al. (2019), which the later neural PCFGs adopted.
_PUBLISHED_TEXT = {
    "encoder.drop_punctuation": "penn",
    "emissions.min_count": 1,
    "emissions.fold_digits": True,
}

# The sizes and schedules in the authors' code, where they differ from the family's defaults.
_LOW_RANK_PAPER = {
    "model": "low-rank",
    "grammar.categories": 250,
    "grammar.preterminals": 500,
    "grammar.rank": 500,
    "grammar.embedding": 256,
}
_SIMPLE_PAPER = {
    "model": "simple",
    "grammar.categories": 4_096,
    "grammar.preterminals": 8_192,
    "grammar.embedding": 512,
    "training.epochs": 30,
}
_LEXICALIZED_PAPER = {
    "model": "lexicalized",
    "grammar.embedding": 300,
    "grammar.latent": 64,
    "grammar.lstm_size": 512,
    "training.steps": 300_000,
    "training.epochs": 30,
    "training.curriculum_start": 20,
}
_BILEXICALIZED_PAPER = {
    "model": "bilexicalized",
    "grammar.categories": 15,
    "grammar.preterminals": 30,
    "grammar.rank": 300,
    "grammar.embedding": 256,
}

# The paper's baseline, DIMI, trained by gradient descent instead of Gibbs sampling.
_DIMI = {
    "model": "multinomial",
    "grammar.categories": 15,
    "grammar.concentration": 0.2,
    "grammar.depth": 2,
    "parsing.decoder": "viterbi",
    "parsing.consensus": "pioc",
}

# A grammar of words that is trained with span scores and parses without them.
_FOCUSED = {
    "model": "multinomial",
    "grammar.focus": "cohesion",
    "per_model": {
        "multinomial": {
            "grammar.categories": 45,
            "grammar.concentration": 10_000,
            "training.batch_words": 200,
            "training.table_learning_rate": 0.1,
            "training.check_every": 500,
        }
    },
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "accurate": {"parsing.student": "encoder", "parsing.student_steps": 400},
    "paper": _PAPER_TEXT,
    "paper-code": _PAPER_CODE,
    "dimi": _DIMI,
    "neural-paper": _PUBLISHED_TEXT | {"model": "neural"},
    "compound-paper": _PUBLISHED_TEXT | {"model": "compound"},
    "low-rank-paper": _PUBLISHED_TEXT | _LOW_RANK_PAPER,
    "simple-paper": _PUBLISHED_TEXT | _SIMPLE_PAPER,
    "lexicalized-paper": _PUBLISHED_TEXT | _LEXICALIZED_PAPER,
    "bilexicalized-paper": _PUBLISHED_TEXT | _BILEXICALIZED_PAPER,
    "focused": _FOCUSED,
}
