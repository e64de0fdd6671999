import gzip
import logging
import os
import random
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import nltk
import pytest
from input_files import read_content, read_texts

from data_store.errors import TreequorumError
from data_store.formats.corpus import read_corpus, read_trees, stream_corpus
from data_store.formats.options import ReadOptions

CONLLU = "# sent_id = a-1\n1\ttext\t_\tNOUN\t_\t_\t2\t_\t_\t_\n2\tcafé\t_\tNOUN\t_\t_\t0\t_\t_\t_\n\n"
TREES = "( (S (NP-SBJ (-NONE- *)) (VP (VB text)\n  (NP (NN café)))) )\n"
NEGRA = "#BOS 1\ntext\tN\t--\t--\t500\ncafé\tN\t--\t--\t500\n#500\tNP\t--\t--\t0\n#EOS 1\n"
CONTENT_BY_SUFFIX = {
    ".txt": "text café\n",
    ".conllu": CONLLU,
    ".trees": TREES,
    ".export": NEGRA,
    ".csv": 'id,text\n1,"text café"\n',
    ".tsv": "id\ttext\n1\ttext café\n",
    ".jsonl": '{"text": "text café"}\n',
    ".json": '[\n{"text": "text café"}\n]\n',
}
SAVE_VARIANTS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "UTF-16": lambda text: text.encode("utf-16"),
    "no final newline": lambda text: text.rstrip("\n"),
    "surrounding blank lines": lambda text: "\n \n" + text + "\n\n\t\n",
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}


def write_files(directory, content_by_name):
    for name, content in content_by_name.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize("variant", SAVE_VARIANTS)
@pytest.mark.parametrize("suffix", CONTENT_BY_SUFFIX)
def test_format_is_detected_in_a_resaved_file(tmp_path, suffix, variant):
    content = CONTENT_BY_SUFFIX[suffix]
    (expected,) = read_content(tmp_path, content, "a" + suffix)
    (sentence,) = read_content(tmp_path, SAVE_VARIANTS[variant](content), "no_suffix")
    assert sentence.words == ("text", "café")
    assert sentence.tree == expected.tree


def test_format_option_overrides_the_suffix(tmp_path):
    assert read_texts(tmp_path, "id,text\n", "a.csv", format="text") == ["id,text"]
    assert read_texts(tmp_path, CONLLU, "a.csv", format="conllu") == ["text café"]
    assert read_texts(tmp_path, "<p> a </p>", "a.html", format="text") == ["<p> a </p>"]


def test_unknown_format_is_refused_with_the_choices(tmp_path):
    with pytest.raises(TreequorumError, match=r"--format xls: .*choose from brackets, csv"):
        read_texts(tmp_path, "a", format="xls")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", " \n", "a.txt: holds no sentences"),
        ("a.docx", b"PK\x03\x04", "a.docx: is a Word document; save it as plain text"),
        ("a.XLSX", b"PK\x03\x04", "a.XLSX: is an Excel workbook; save it as CSV"),
        ("a.tar.gz", b"", "a.tar.gz: is a tar archive; extract"),
        ("a.html", "Some text", "a.html: is HTML or XML; .*--format text"),
        ("a.txt", "<doc id='1'>\nSome text\n</doc>", "a.txt: is HTML or XML"),
    ],
)
def test_file_that_is_not_a_corpus_is_refused_with_its_type(tmp_path, name, content, message):
    with pytest.raises(TreequorumError, match=message):
        read_content(tmp_path, content, name)


@pytest.mark.parametrize(("suffix", "description"), [(".txt", "plain text"), (".csv", "a table")])
def test_text_is_refused_where_trees_are_required(tmp_path, suffix, description):
    write_files(tmp_path, {"a" + suffix: CONTENT_BY_SUFFIX[suffix]})
    with pytest.raises(TreequorumError, match=f"is {description} and has no trees"):
        read_trees([tmp_path / f"a{suffix}"])


def test_unlabeled_trees_without_a_suffix_are_read_as_trees(tmp_path):
    write_files(tmp_path, {"out": "( ( the dog ) ( saw ( a cat ) ) )\n"})
    assert read_trees([tmp_path / "out"])[0].words == ("the", "dog", "saw", "a", "cat")


def test_empty_parse_is_kept_only_by_read_trees(tmp_path):
    assert read_texts(tmp_path, TREES + "(())\n" + TREES, "a.trees") == ["text café"] * 2
    assert [len(sentence.words) for sentence in read_trees([tmp_path / "a.trees"])] == [2, 0, 2]


def test_directory_skips_files_that_are_not_part_of_the_corpus(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    skipped_files = {
        "LICENSE.txt": "Some licence",
        "README.md": "Some description",
        "a.txt": "text café",
        "b.txt~": "a backup",
        "empty.txt": "",
        "not-to-release/a.conllu": CONLLU,
        "paper.pdf": b"%PDF-",
        "stats.xml": "<size>1</size>",
    }
    corpus_files = {"a.CONLLU": CONLLU, "more/b.TXT.GZ": gzip.compress(b"we run ."), ".hidden": b"\0"}
    write_files(tmp_path, skipped_files | corpus_files)
    assert [sentence.words for sentence in read_corpus([tmp_path])] == [("text", "café"), ("we", "run", ".")]
    (message,) = caplog.messages
    summary, skipped_list = message.replace(f"{tmp_path}{os.sep}", "").split("; skipped ")
    assert summary == "read 2 sentences, 5 words from a.CONLLU (dependencies), more/b.TXT.GZ (text)"
    assert [entry.split()[0] for entry in skipped_list.split(", ")] == list(skipped_files)


def test_directory_of_trees_skips_plain_text(tmp_path):
    write_files(tmp_path, {"a.trees": TREES, "notes.txt": "some notes"})
    assert len(read_trees([tmp_path])) == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no readable files"),
        ({"a.docx": "x"}, "has no readable files; skipped .*Word document"),
        ({"a.txt": "ok", "b.txt": b"caf\xe9"}, "b.txt:1: .*--encoding"),
    ],
)
def test_unreadable_directory_is_refused(tmp_path, files, message):
    write_files(tmp_path, files)
    with pytest.raises(TreequorumError, match=message):
        read_corpus([tmp_path])


@pytest.mark.parametrize(
    ("suffix", "options", "flag"),
    [
        (".conllu", {"tokenize": True}, "--tokenize"),
        (".trees", {"raw": True}, "--raw"),
        (".txt", {"text_column": "body"}, "--text-column"),
    ],
)
def test_option_without_effect_is_reported(tmp_path, caplog, suffix, options, flag):
    read_content(tmp_path, CONTENT_BY_SUFFIX[suffix], "a" + suffix, **options)
    assert f"{flag} has no effect" in caplog.text


def test_option_that_applies_to_one_file_is_not_reported(tmp_path, caplog):
    write_files(tmp_path, {"a.trees": TREES, "b.csv": CONTENT_BY_SUFFIX[".csv"]})
    read_corpus([tmp_path], ReadOptions(tokenize=True, text_column="text"))
    assert "no effect" not in caplog.text


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("we run .\n", {}),
        ("we run.\n", {"tokenize": True}),
        ("we run.\n", {"raw": True}),
        ('{"text": "we run ."}\n', {}),
        ("id,text\n1,we run .\n", {}),
    ],
)
def test_pipe_yields_a_sentence_before_it_is_closed(monkeypatch, content, options):
    read_descriptor, write_descriptor = os.pipe()
    with (
        os.fdopen(read_descriptor) as stdin,
        ThreadPoolExecutor() as executor,
        os.fdopen(write_descriptor, "w") as pipe,
    ):
        monkeypatch.setattr("sys.stdin", stdin)
        pipe.write(content)
        pipe.flush()
        first_sentence = executor.submit(next, stream_corpus(["-"], ReadOptions(**options)))
        assert first_sentence.result(timeout=30).words == ("we", "run", ".")


@pytest.mark.parametrize("suffix", CONTENT_BY_SUFFIX)
def test_corrupted_file_is_read_or_refused_without_a_crash(tmp_path, suffix):
    rng = random.Random(0)
    replacements = [b"", b"(", b")", b"\t", b"\n", b"0", b"5", b'"', b",", b"[", "²".encode()]
    outcomes = set()
    for _ in range(200):
        content = bytearray(rng.choice(list(CONTENT_BY_SUFFIX.values())).encode())
        for _ in range(rng.randint(0, 3)):
            offset = rng.randrange(len(content))
            content[offset : offset + rng.randint(0, 3)] = rng.choice(replacements)
        try:
            sentences = read_content(tmp_path, bytes(content), "a" + suffix)
        except TreequorumError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        for sentence in sentences:
            assert sentence.words
            if sentence.tree:
                assert len(nltk.Tree.fromstring(str(sentence.tree)).leaves()) == len(sentence.words)
    assert outcomes == {"read", "refused"}
