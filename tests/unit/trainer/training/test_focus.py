"""Training with span scores that parsing does not use."""

import shutil

import pytest
import torch
from families import build_batch, build_small_model
from local import create_embedded_run, create_finished_run
from toy import generate_toy_corpus

import treequorum
from data_store.trees import Sentence, is_punctuation
from trainer.training.focus import FocusSpans

CORPUS = generate_toy_corpus(60, max_length=10)
SETTINGS = {"model": "multinomial", "categories": 8, "batch_words": 60, "check_words": 60}


@pytest.fixture(scope="module")
def source_run(tmp_path_factory):
    """A barely trained run, whose trees no likelihood would favour."""
    directory = tmp_path_factory.mktemp("source")
    return create_finished_run(directory, CORPUS, steps=1, concentration=0.2, **SETTINGS)


def test_focus_adds_its_weighted_scores_to_the_training_loss():
    model = build_small_model("neural", focus="cohesion", focus_weight=3).train()
    cohesion = torch.full((1, 4, 4), 0.5).double().triu(1)
    decrease = model(build_batch(["abaa"])).loss - model(build_batch(["abaa"], cohesion)).loss
    assert decrease.item() == pytest.approx(3 * 3 * 0.5)


def test_focus_does_not_affect_decoding():
    model = build_small_model("neural", focus="cohesion")
    cohesion = torch.arange(16).view(1, 4, 4).double()
    actual = model.compute_posterior(build_batch(["abaa"], cohesion)).span_marginals
    torch.testing.assert_close(actual, model.compute_posterior(build_batch(["abaa"])).span_marginals)


def test_span_scores_mark_the_sources_phrases_among_the_modelled_words(source_run, tmp_path):
    run = create_embedded_run(tmp_path, CORPUS[::-1], drop_punctuation=True, **SETTINGS)
    focus_spans = FocusSpans(run, source_run.path)
    for parse in treequorum.load(source_run.path).trees:
        words = parse.tree.words
        positions = [position for position, word in enumerate(words) if not is_punctuation(word)]
        phrases = [
            [index for index, position in enumerate(positions) if start <= position < end]
            for start, end, _ in parse.tree.constituents
        ]
        (scores,) = focus_spans.build_span_scores(build_batch([[words[position] for position in positions]]))
        expected = {(phrase[0], phrase[-1]) for phrase in phrases if len(phrase) > 1}
        assert set(map(tuple, scores.nonzero().tolist())) == expected


def test_a_focused_grammar_learns_the_sources_trees(source_run, tmp_path):
    def compute_agreement(name, **settings):
        run = create_finished_run(
            tmp_path / name, CORPUS, steps=80, table_learning_rate=0.2, **SETTINGS, **settings
        )
        return treequorum.evaluate(run.consensus_path, source_run.consensus_path)["f1"]

    focused_agreement = compute_agreement("focused", focus=source_run.path, focus_weight=5)
    assert focused_agreement > compute_agreement("plain") + 15


def test_a_grammar_focused_on_cohesion_parses_without_its_encoder(transformer, tmp_path):
    encoder = shutil.copytree(transformer, tmp_path / "encoder")
    run = create_finished_run(
        tmp_path / "run", CORPUS, config="focused", encoder=encoder, steps=3, **SETTINGS
    )
    shutil.rmtree(encoder)
    parses = treequorum.load(run.path).parse([sentence.words for sentence in CORPUS])
    assert list(map(str, parses)) == run.consensus_path.read_text().splitlines()


def test_a_source_without_the_corpus_is_refused(source_run, tmp_path):
    run = create_embedded_run(tmp_path, [Sentence(("other", "words"), "text", 1)], **SETTINGS)
    with pytest.raises(treequorum.TreequorumError, match="none of the corpus's sentences"):
        FocusSpans(run, source_run.path)
