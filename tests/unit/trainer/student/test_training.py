"""Training, saving and loading a student, and the run that holds it."""

import shutil

import pytest
from local import create_finished_run
from toy import generate_toy_corpus

import treequorum
from data_store.embeddings.shards import read_shard
from trainer.runs.derived import create_derived_run, write_consensus
from trainer.runs.run import Derivation
from trainer.student.annotation import Annotation
from trainer.student.config import StudentConfig
from trainer.student.decoding import parse_examples
from trainer.student.examples import Example, build_config
from trainer.student.model_io import save_network
from trainer.student.network import create_network
from trainer.student.training import TrainingConfig, train_network

CORPUS = generate_toy_corpus(120, max_length=8)
TRAINING_COUNT = 100


@pytest.fixture(scope="module")
def run(tmp_path_factory, vectors):
    return create_finished_run(tmp_path_factory.mktemp("run"), CORPUS, encoder=vectors, steps=4, categories=4)


@pytest.fixture(scope="module")
def examples(run):
    chunks = [read_shard(shard.path) for shard in run.store.shards]
    positions = [(chunk, index) for chunk in chunks for index in range(len(chunk.lengths))]
    return [
        Example(sentence.words, chunk=chunk, index=index)
        for sentence, (chunk, index) in zip(CORPUS, positions, strict=True)
    ]


@pytest.fixture(scope="module", params=["vectors", "characters"])
def network(request, run, examples):
    annotated = [
        Example(
            example.words,
            Annotation(sentence.tree.constituents, True, sentence.tree.tags, sentence.heads),
            chunk=example.chunk,
            index=example.index,
        )
        for example, sentence in zip(examples[:TRAINING_COUNT], CORPUS, strict=False)
    ]
    base = StudentConfig(request.param, hidden_size=32, pair_size=32, hash_buckets=512)
    network = create_network(build_config(annotated, base), run)
    return train_network(network, annotated, TrainingConfig(steps=80, batch_words=80, learning_rate=0.02))


def test_student_learns_the_trees_and_heads_of_unseen_sentences(network, examples):
    pairs = zip(parse_examples(network, examples[TRAINING_COUNT:]), CORPUS[TRAINING_COUNT:], strict=True)
    exact_count = sum((parse.tree, parse.heads) == (gold.tree, gold.heads) for parse, gold in pairs)
    assert exact_count >= 10  # The toy grammar is ambiguous.


def test_derived_run_parses_with_its_student_after_the_source_is_deleted(network, run, examples, tmp_path):
    source = type(run)(shutil.copytree(run.path, tmp_path / "source"))
    parses = parse_examples(network, examples)
    derivation = Derivation("distill", str(source.path), (), len(CORPUS), 1)
    with create_derived_run(source, tmp_path / "new", derivation, keep_store=False) as derived:
        save_network(derived.student_model_path, network)
        write_consensus(derived, parses)
    shutil.rmtree(source.path)
    grammar = treequorum.load(tmp_path / "new")
    expected = [(parse.tree, parse.heads) for parse in parses]
    new_parses = grammar.parse([sentence.words for sentence in CORPUS])
    assert [(parse.tree, parse.heads) for parse in new_parses] == expected
    assert [(parse.tree, parse.heads) for parse in grammar.trees] == expected
