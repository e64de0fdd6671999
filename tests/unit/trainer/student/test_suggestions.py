"""The choice of sentences to correct."""

from local import create_finished_run
from toy import generate_toy_corpus

from data_store.formats.corpus import read_trees
from data_store.trees import Tree
from evaluation.consensus.parse import Parse
from trainer.student.suggestions import Candidate, select_sentences, write_suggestions


def create_candidate(text, confidence):
    tree = Tree.from_spans(text.split(), text.upper().split(), [])
    return Candidate(Parse(tree, (1.0,), head_confidence=(confidence,) * len(tree.words)), tree.tags)


def test_uncertain_sentences_come_first_and_the_word_count_is_kept():
    candidates = [create_candidate("a b", 0.9), create_candidate("c d", 0.2), create_candidate("e f", 0.5)]
    assert select_sentences(candidates, [], word_count=5, by_heads=True) == [1, 2]


def test_sentences_like_a_corrected_one_come_last():
    candidates = [create_candidate(text, 0.5) for text in ("a b c", "a b d", "e f g", "e f g")]
    assert select_sentences(candidates, [("a", "b", "c")], word_count=100, by_heads=True) == [2, 1]


def test_an_induced_run_gets_both_formats_and_an_edited_file_is_kept(tmp_path, vectors):
    run = create_finished_run(tmp_path, generate_toy_corpus(20), encoder=vectors, steps=2, categories=4)
    conllu_path, trees_path = write_suggestions(run)
    assert all(sentence.heads for sentence in read_trees([conllu_path]))
    trees_path.write_text("edited")
    write_suggestions(run)
    assert trees_path.read_text() == "edited"
