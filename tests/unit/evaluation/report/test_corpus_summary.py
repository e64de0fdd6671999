from data_store.trees import Tree
from evaluation.consensus.parse import Parse
from evaluation.report import corpus_summary


def iter_numbered_parses(count):
    for index in range(count):
        tree = Tree((str(index), "b", "c"), ("A", "B", "C"), ((0, 3, "S"), (1, 3, "P")))
        yield Parse(tree, (1.0, 0.5))


def test_a_small_corpus_is_kept_whole():
    parses = list(iter_numbered_parses(100))
    summary = corpus_summary.summarize_corpus(parses)
    assert summary.first_parses == parses
    assert summary.sampled_parses == parses


def test_a_large_corpus_is_counted_whole_and_sampled_throughout(monkeypatch):
    monkeypatch.setattr(corpus_summary, "MAX_BROWSER_WORDS", 30)
    monkeypatch.setattr(corpus_summary, "MAX_SAMPLE_WORDS", 1_200)
    summary = corpus_summary.summarize_corpus(iter_numbered_parses(10_000))
    assert summary.sentence_count == 10_000
    assert summary.support_counts == {0.5: 10_000}
    assert summary.first_parses == list(iter_numbered_parses(10))

    sampled_indices = [int(parse.tree.words[0]) for parse in summary.sampled_parses]
    first_half_count = sum(index < 5_000 for index in sampled_indices)
    assert 200 <= len(sampled_indices) <= 400
    assert 0.4 < first_half_count / len(sampled_indices) < 0.6
