"""Given only the words, each family must recover the trees of the grammar that generated them."""

import json

import pytest
from local import create_finished_run
from toy import generate_toy_corpus

CORPUS = generate_toy_corpus(2_000, max_length=20)
SEED_COUNT = 4
NEURAL_SETTINGS = {
    "categories": 10,
    "preterminals": 16,
    "rank": 20,
    "embedding": 32,
    "latent": 2,
    "lstm_size": 16,
    "learning_rate": 0.01,
}
PCFG_SETTINGS = {
    **{family: {"categories": 16} for family in ("flow", "realnvp", "gaussian")},
    "multinomial": {"categories": 16, "table_learning_rate": 0.1},
    **dict.fromkeys(["compound", "low-rank", "simple", "lexicalized"], NEURAL_SETTINGS),
    "neural": NEURAL_SETTINGS | {"categories": 16, "preterminals": 24},
    # With more states, word bigrams model the corpus about as well as its phrases do.
    "bilexicalized": NEURAL_SETTINGS | {"categories": 5, "rank": 12, "learning_rate": 0.06},
}


def train_and_evaluate(run_directory, **settings):
    """Return the metrics of the consensus."""
    run = create_finished_run(run_directory, CORPUS, SEED_COUNT, steps=600, batch_words=100, **settings)
    return json.loads(run.metrics_path.read_text())


def get_best_baseline(metrics, key):
    return max(baseline[key] for baseline in metrics["baselines"].values())


@pytest.mark.parametrize("family", PCFG_SETTINGS)
def test_a_pcfg_recovers_the_trees(family, tmp_path, vectors):
    metrics = train_and_evaluate(tmp_path, model=family, encoder=vectors, **PCFG_SETTINGS[family])
    assert metrics["f1"] >= max(70, get_best_baseline(metrics, "f1") + 15)


def test_on_lstm_exceeds_both_branching_baselines(tmp_path):
    metrics = train_and_evaluate(tmp_path, model="on-lstm", **NEURAL_SETTINGS)
    assert metrics["f1"] > get_best_baseline(metrics, "f1") + 3


def test_dmv_exceeds_attaching_each_word_to_a_neighbour(tmp_path):
    attachment = train_and_evaluate(tmp_path, model="dmv", **NEURAL_SETTINGS | {"categories": 16})[
        "attachment"
    ]
    for key in ("directed", "undirected"):
        assert attachment[key] > get_best_baseline(attachment, key)
