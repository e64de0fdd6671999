"""`EnsembleParser` against the definitions of its results."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from bracketings import enumerate_bracketings, get_spans
from local import create_finished_run, run_stages
from toy import generate_toy_corpus

from data_store.batching.batch import Batch, batch_by_length
from data_store.embeddings.shards import read_shard
from data_store.errors import CorruptFileError
from data_store.formats.corpus import read_trees
from data_store.trees import MAX_SENTENCE_WORDS, Sentence
from evaluation.consensus.flattening import flatten_parse
from trainer.config.schema import Settings
from trainer.inference.ensemble import EnsembleParser, compute_gpu_pair_count
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.model_io import load_model
from trainer.runs.run import Run
from trainer.runs.tree_files import iter_consensus
from trainer.student.loading import load_parser

SEEDS = [0, 1, 2]
CORPUS = generate_toy_corpus(40, max_length=7)
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def run(tmp_path_factory, vectors):
    """Barely trained seeds, whose trees and posteriors differ."""
    directory = tmp_path_factory.mktemp("run")
    settings = {"steps": 2, "categories": 4, "learning_rate": 0.001, "table_learning_rate": 0.03}
    return create_finished_run(directory, CORPUS, len(SEEDS), encoder=vectors, **settings)


def read_first_shard(run):
    """Return the words and the embedding of the first shard."""
    chunk = read_shard(run.store.shards[0].path)
    return [sentence.words for sentence in CORPUS[: len(chunk.lengths)]], chunk


def parse_first_shard(run, device=CPU):
    categories = read_ensemble_metadata(run).categories
    return EnsembleParser(run, SEEDS, device).parse_shard(*read_first_shard(run), categories)


@torch.no_grad()
def compute_span_marginals(model, chunk, sentence_index):
    batch = Batch.gather([(chunk, sentence_index)], model.views)
    return model.decode(batch, "minimum-risk").span_marginals[0]


def sum_span_scores(spans, scores):
    return sum(scores[start, end - 1] for start, end in spans)


def test_posterior_average_maximizes_the_mean_span_marginals_over_all_binary_trees(run):
    sentences, chunk = read_first_shard(run)
    parses = parse_first_shard(run)
    models = [load_model(run, seed) for seed in SEEDS]
    differences_from_tree_average = 0
    for index, words in enumerate(sentences):
        bracketings = enumerate_bracketings(0, len(words))
        consensus = get_spans(parses.consensus[index].tree)
        marginals = np.mean([compute_span_marginals(model, chunk, index) for model in models], axis=0)
        best_score = max(sum_span_scores(spans, marginals) for spans in bracketings)
        assert consensus in bracketings
        assert sum_span_scores(consensus, marginals) == pytest.approx(best_score, abs=1e-5)

        seed_spans = [get_spans(parses.seed_trees[seed][index]) for seed in SEEDS]
        vote_counts = {spans: sum(len(spans & member) for member in seed_spans) for spans in bracketings}
        differences_from_tree_average += vote_counts[frozenset(consensus)] < max(vote_counts.values())
    # Otherwise a vote over the seeds' trees would pass this test too.
    assert differences_from_tree_average > 0


def test_predictions_have_the_mean_span_marginals_of_the_seeds(run):
    _, chunk = read_first_shard(run)
    models = [load_model(run, seed) for seed in SEEDS]
    for index, prediction in EnsembleParser(run, SEEDS, CPU).predict(chunk).items():
        expected = np.mean([compute_span_marginals(model, chunk, index) for model in models], axis=0)
        assert np.triu(prediction.span_marginals, 1) == pytest.approx(np.triu(expected, 1), abs=1e-5)


def test_support_is_the_fraction_of_seeds_that_have_the_span(run):
    parses = parse_first_shard(run)
    for index, parse in enumerate(parses.consensus):
        seed_spans = [get_spans(parses.seed_trees[seed][index]) for seed in SEEDS]
        vote_counts = [sum(node[:2] in spans for spans in seed_spans) for node in parse.tree.constituents]
        assert parse.support == tuple(count / len(SEEDS) for count in vote_counts)


def test_results_are_keyed_by_seed_when_a_seed_is_missing(run):
    sentences, chunk = read_first_shard(run)
    parser = EnsembleParser(run, [0, 2], CPU)
    parses = parser.parse_shard(sentences, chunk, parser.learn_categories([chunk]))
    single_seed_parses = EnsembleParser(run, [2], CPU).parse(sentences, chunk, None)
    assert list(parses.seed_trees) == [0, 2]
    assert parses.seed_trees[2] == [parse.tree for parse in single_seed_parses]
    assert parses.seed_trees[2] != parses.seed_trees[0]


def test_categories_for_other_label_counts_are_reported_as_a_damaged_file(run):
    sentences, chunk = read_first_shard(run)
    parser = EnsembleParser(run, SEEDS, CPU)
    categories = replace(parser.learn_categories([chunk]), sizes=[10, 1, 1])
    with pytest.raises(CorruptFileError, match=r"outcome\.json: is damaged"):
        parser.parse(sentences, chunk, categories)


def test_word_and_phrase_categories_are_disjoint(run):
    trees = [parse.tree for parse in iter_consensus(run)]
    tags = {tag for tree in trees for tag in tree.tags}
    labels = {label for tree in trees for _, _, label in tree.constituents}
    assert tags.isdisjoint(labels)
    assert tags | labels <= set(read_ensemble_metadata(run).categories.names)


@pytest.mark.parametrize("content", [None, b"damaged"])
def test_a_lost_cluster_file_is_reported_and_written_again(run, tmp_path, content):
    copy = Run(shutil.copytree(run.path, tmp_path / "copy"))
    copy.clusters_path.unlink()
    if content:
        copy.clusters_path.write_bytes(content)
    with pytest.raises(CorruptFileError, match=r"categories\.safetensors: is (missing|damaged)"):
        parse_first_shard(copy)
    run_stages(copy)
    assert parse_first_shard(copy) == parse_first_shard(run)


@pytest.fixture(scope="module")
def punctuated_run(tmp_path_factory, vectors):
    """The second and third words of each sentence are in brackets, and a full stop ends it."""
    corpus = [
        Sentence((words[0], "(", *words[1:3], ")", *words[3:], "."), "test.txt", 1)
        for words in (sentence.words for sentence in CORPUS)
        if len(words) > 3
    ]
    directory = tmp_path_factory.mktemp("punctuated")
    return create_finished_run(directory, corpus, 2, model="gaussian", encoder=vectors, steps=2, categories=4)


def test_paired_marks_enclose_a_phrase_and_the_final_mark_attaches_to_the_root(punctuated_run):
    for parse in iter_consensus(punctuated_run):
        assert (1, 5) in get_spans(parse.tree)
        assert parse.tree.to_nltk()[-1].leaves() == ["."]


def test_support_ignores_the_punctuation_at_the_edges_of_a_span(punctuated_run):
    def extract_words(tree, start, end):
        return tuple(position for position in range(start, end) if tree.words[position].isalpha())

    seed_trees = [read_trees([punctuated_run.get_parses_path(seed)]) for seed in range(2)]
    for parse, *seed_sentences in zip(iter_consensus(punctuated_run), *seed_trees, strict=True):
        seed_phrases = [
            {extract_words(sentence.tree, *span) for span in get_spans(sentence.tree)}
            for sentence in seed_sentences
        ]
        phrases = [extract_words(parse.tree, start, end) for start, end, _ in parse.tree.constituents]
        expected = [np.mean([phrase in member for member in seed_phrases]) for phrase in phrases]
        assert list(parse.support) == expected


def test_the_flatten_setting_applies_to_the_corpus_and_to_new_text(run, tmp_path, vectors):
    settings = {"model": "gaussian", "encoder": vectors, "steps": 2, "categories": 4}
    flat_run = create_finished_run(tmp_path, CORPUS, len(SEEDS), flatten=True, **settings)
    binary_parses = list(iter_consensus(run))
    expected = [flatten_parse(parse).tree for parse in binary_parses]
    new_parses = load_parser(flat_run, device=CPU).parse(*read_first_shard(flat_run))
    assert expected != [parse.tree for parse in binary_parses]
    assert [parse.tree for parse in iter_consensus(flat_run)] == expected
    assert [parse.tree for parse in new_parses] == expected[: len(new_parses)]


def test_sentences_without_modelled_words_get_flat_trees(tmp_path):
    punctuation = Sentence(("!", "?"), "test.txt", 1)
    overlong = Sentence(("dog",) * (MAX_SENTENCE_WORDS + 1), "test.txt", 2)
    corpus = [*CORPUS[:10], punctuation, overlong]
    run = create_finished_run(
        tmp_path, corpus, model="multinomial", steps=1, categories=2, drop_punctuation=True
    )
    for parse in list(iter_consensus(run))[-2:]:
        assert get_spans(parse.tree) == {(0, len(parse.tree.words))}
        assert parse.support == (1.0,)


def test_a_gpu_parses_a_full_shard_of_the_default_model_in_few_batches():
    lengths = np.tile(np.arange(3, 41), 10)
    assert lengths.sum() == pytest.approx(8_192, rel=0.01)
    assert len(list(batch_by_length(lengths, compute_gpu_pair_count(Settings())))) == 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_a_gpu_finds_the_spans_that_the_cpu_does(run):
    cpu_spans, gpu_spans = (
        {
            (index, span)
            for index, parse in enumerate(parse_first_shard(run, torch.device(name)).consensus)
            for span in get_spans(parse.tree)
        }
        for name in ("cpu", "cuda")
    )
    assert len(cpu_spans & gpu_spans) >= 0.98 * len(cpu_spans)
