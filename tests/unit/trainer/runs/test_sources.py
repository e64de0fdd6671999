"""The corpus's IDs and columns in a run's consensus.conllu."""

from contextlib import closing

import conllu
import pytest
from local import create_finished_run

import treequorum
from data_store.errors import CorruptFileError
from data_store.formats.corpus import read_corpus
from data_store.trees import Sentence
from trainer.runs.run import Run
from trainer.runs.sources import SourceSpool, merge_sources

GOLD = """\
# sent_id = owls-1
1\tOwls\towl\tNOUN\t_\t_\t2\tnsubj\t_\t_
2\thoot\thoot\tVERB\t_\t_\t0\troot\t_\t_
"""


def save_sources(run, sentences):
    with closing(SourceSpool()) as spool:
        list(spool.record_sentences(sentences))
        spool.save_sources(run)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "gold.conllu").write_text(GOLD)
    corpus = [*read_corpus([tmp_path / "gold.conllu"]), Sentence(("Bats", "fly"), "test", 1)]
    run = create_finished_run(tmp_path / "run", corpus, model="multinomial", steps=1)
    save_sources(run, corpus)
    return run


def test_the_consensus_keeps_the_columns_of_the_corpus_as_parse_does(run, tmp_path):
    merge_sources(run)
    first, second = conllu.parse(run.get_dependencies_path().read_text())
    assert [token["lemma"] for token in first] == ["owl", "hoot"]
    assert [first.metadata["sent_id"], second.metadata["sent_id"]] == ["owls-1", "2"]
    (parse,) = treequorum.parse(run.path, tmp_path / "gold.conllu")
    assert run.get_dependencies_path().read_text().startswith(parse.to_conllu())


def test_sentences_without_sources_leave_the_file_unchanged(run):
    expected = run.sources_path.read_bytes()
    save_sources(run, run.store.shards[0].read_sentences())
    assert run.sources_path.read_bytes() == expected


@pytest.mark.parametrize("line", ["", '[null, "1\\tOwls"]\n'], ids=["truncated", "invalid rows"])
def test_damaged_sources_are_refused_with_their_line(run, line):
    run.sources_path.write_text(line)
    with pytest.raises(CorruptFileError, match=r"sources\.jsonl:1: is damaged"):
        merge_sources(Run(run.path))
