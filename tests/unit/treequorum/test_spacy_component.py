"""The pipeline component in real spaCy, against `Grammar.parse`."""

import pytest
from local import create_finished_run
from toy import generate_toy_corpus

import treequorum

spacy = pytest.importorskip("spacy")
pytest.importorskip("treequorum.spacy_component")

TEXT = " the dog sees a  cat.\n\nkim will sing (with lee) today."
SENTENCES = ["the dog sees a cat .", "kim will sing ( with lee ) today ."]


@pytest.fixture(scope="module")
def run(tmp_path_factory, vectors):
    corpus = generate_toy_corpus(30, max_length=7)
    directory = tmp_path_factory.mktemp("run")
    return create_finished_run(
        directory, corpus, model="gaussian", encoder=vectors, steps=2, categories=4
    ).path


@pytest.fixture(scope="module")
def nlp(run):
    pipeline = spacy.blank("en")
    pipeline.add_pipe("treequorum", config={"path": str(run)})
    return pipeline


@pytest.fixture(scope="module")
def parses(run):
    return treequorum.parse(run, SENTENCES)


def test_each_sentence_has_the_tree_of_its_words(nlp, parses):
    assert [sentence._.tree for sentence in nlp(TEXT).sents] == [parse.tree for parse in parses]


def test_tokens_have_the_heads_of_the_parse(nlp, parses):
    for sentence, parse in zip(nlp(TEXT).sents, parses, strict=True):
        tokens = [token for token in sentence if not token.is_space]
        heads = tuple(-1 if token.dep_ == "ROOT" else tokens.index(token.head) for token in tokens)
        assert heads == parse.heads


def test_the_annotation_survives_serialization(nlp, parses):
    doc = spacy.tokens.Doc(spacy.blank("en").vocab).from_bytes(nlp(TEXT).to_bytes())
    assert list(doc.spans["constituents"].attrs["support"]) == [*parses[0].support, *parses[1].support]
    assert [sentence._.tree for sentence in doc.sents] == [parse.tree for parse in parses]


def test_pipe_keeps_documents_apart_and_accepts_empty_ones(nlp, parses):
    docs = list(nlp.pipe(["", SENTENCES[0], " \n", SENTENCES[1]], batch_size=3))
    span_counts = [len(doc.spans["constituents"]) for doc in docs]
    assert span_counts == [0, len(parses[0].support), 0, len(parses[1].support)]


def test_given_sentence_boundaries_are_kept(nlp):
    doc = spacy.tokens.Doc(nlp.vocab, ["kim", "sing", "lee", "run"], sent_starts=[True, False, True, False])
    assert [sentence.text for sentence in nlp(doc).sents] == ["kim sing", "lee run"]


def test_a_saved_pipeline_loads(nlp, parses, tmp_path):
    nlp.to_disk(tmp_path)
    assert spacy.load(tmp_path)(SENTENCES[0])[:]._.tree == parses[0].tree
