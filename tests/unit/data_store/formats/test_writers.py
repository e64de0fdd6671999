"""The registry of output formats."""

import csv
from pathlib import Path

import pytest

from data_store.errors import TreequorumError
from data_store.formats.writers import WRITERS, Writer, format_records, list_formats, select_format


@pytest.mark.parametrize(
    ("name", "kinds", "expected"),
    [
        ("a.trees", ["parse"], "trees"),
        ("a.JSONL.GZ", ["parse"], "jsonl"),
        ("a.conllu.xz", ["parse"], "conllu"),
        ("a.conllu.trees", ["parse"], "trees"),
        ("a.csv.bz2", ["row"], "csv"),
        ("a.txt", ["tree", "words"], "text"),
        ("a.txt", ["parse"], None),
        ("a.out", ["parse"], None),
        ("a.gz", ["parse"], None),
    ],
)
def test_the_suffix_selects_the_format(name, kinds, expected):
    assert select_format(Path(name), list_formats(*kinds)) == expected


@pytest.mark.parametrize("name", ["a.svg", "a.PDF", "a.json", "a.csv", "a.tok", "a.trees.zst", "a.tar.gz"])
def test_refuses_a_known_suffix_that_is_not_supported(name):
    with pytest.raises(TreequorumError, match=r"cannot write .* it writes \.trees, \.jsonl, \.conllu"):
        select_format(Path(name), list_formats("parse"))


def test_a_flag_must_agree_with_the_suffix():
    supported = list_formats("parse")
    assert select_format(Path("a.jsonl"), supported, {"--json": "jsonl", "--conllu": None}) == "jsonl"
    with pytest.raises(TreequorumError, match=r"--json selects jsonl and --out a\.trees selects trees"):
        select_format(Path("a.trees"), supported, {"--json": "jsonl"})


@pytest.mark.parametrize(("format_name", "dialect"), [("csv", "excel"), ("tsv", "excel-tab")])
def test_table_cells_are_quoted_and_formulas_are_escaped(format_name, dialect):
    lines = format_records([['a,"b"\tc', "=1+1", "-x", -1.5, None]], "row", format_name)
    assert list(csv.reader(lines, dialect)) == [['a,"b"\tc', "'=1+1", "'-x", "-1.500000", ""]]


def test_one_registry_entry_adds_a_format(monkeypatch):
    monkeypatch.setitem(WRITERS, "piped", Writer((".piped",), {"words": "|".join}))
    format_name = select_format(Path("a.piped"), list_formats("words"))
    assert list(format_records([("a", "b")], "words", format_name)) == ["a|b"]
