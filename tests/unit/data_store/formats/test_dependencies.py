import csv
import io

import pytest

from data_store.errors import TreequorumError
from data_store.formats.conllu import format_dependencies
from data_store.formats.dependencies import detect_dependencies, read_dependencies

ROWS = [(1, "An", "DET", 2), (2, "owl", "NOUN", 3), (3, "hoots", "VERB", 0)]
CONLL_U_ROW = "{0}\t{1}\t_\t{2}\t_\t_\t{3}\t_\t_\t_"

# name: (header, row template over ID, word, tag and head)
LAYOUTS = {
    "CoNLL-U": ("# Sentence 1\n", CONLL_U_ROW),
    "CoNLL-U with spaces": ("", CONLL_U_ROW.replace("\t", "  ")),
    "CoNLL-U with extra columns": ("", CONLL_U_ROW + "\t_\t7\t_"),
    "CoNLL-X with only fine tags": ("", "{0}\t{1}\t_\t_\t{2}\t_\t{3}\tdep"),
    "CoNLL-U Plus": ("# global.columns = ID FORM UPOS HEAD DEPREL\n", "{0}\t{1}\t{2}\t{3}\tdep"),
    "CoNLL-U Plus, reordered": ("# global.columns = HEAD XPOS FORM\n", "{3}\t{2}\t{1}"),
    "cupt": (
        "# global.columns = ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC PARSEME:MWE\n",
        CONLL_U_ROW + "\t*",
    ),
    "CoNLL-2009": ("", "{0}\t{1}\tx\tx\t{2}\tX\t_\t_\t{3}\t0\tdep\tdep\t_\t_"),
    "CoNLL-2009, predicted columns": ("", "{0}\t{1}\t_\tx\t_\t{2}\t_\t_\t_\t{3}\t_\tdep\t_\t_"),
    "word, tag, head": ("# sentence 1\n", "{1}\t{2}\t{3}"),
    "word, tag, head, relation": ("", "{1} {2} {3} dep"),
}


def format_rows(rows, template=CONLL_U_ROW):
    return "".join(template.format(*row) + "\n" for row in rows)


def read_text(text):
    return list(read_dependencies(text.splitlines(keepends=True), "test"))


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_detected_and_read(name):
    header, template = LAYOUTS[name]
    text = header + format_rows(ROWS, template) + "\n" + format_rows(ROWS, template)
    assert detect_dependencies(text.splitlines(keepends=True))
    sentences = read_text(text)
    assert [sentence.heads for sentence in sentences] == [(1, 2, -1)] * 2
    assert {str(sentence.tree) for sentence in sentences} == {"(X (X (DET An) (NOUN owl)) (VERB hoots))"}


@pytest.mark.parametrize(
    "text",
    [
        "id\ttext\tscore\n1\tOwls\t0\n2\tRats\t1\n",
        "a\tOwls hoot .\t0\nb\tRats run .\t1\n",
        "Room number 5\nPlatform number 2\n",
        "The score was 0\n",
    ],
)
def test_tables_and_text_are_not_detected_as_dependencies(text):
    assert not detect_dependencies(text.splitlines(keepends=True))


def test_multiword_tokens_give_their_parts_and_empty_nodes_are_skipped():
    rows = [
        (1, "New York", "PROPN", 2),
        (2, "#", "SYM", 0),
        ("3-4", "del", "_", "_"),
        (3, "de", "ADP", 4),
        (3.1, "gone", "VERB", "_"),
        (4, "_", "NOUN", 2),
    ]
    (sentence,) = read_text("# sent_id = a-1\n" + format_rows(rows))
    assert sentence.words == ("New York", "#", "de", "_")
    assert sentence.identifier == "a-1"
    assert sentence.tree.constituents == ((0, 4, "X"), (2, 4, "X"))


@pytest.mark.parametrize("separator", ["\t", " "])
def test_hash_signs_and_numbers_are_words_in_word_tag_head_files(separator):
    text = "# # 2\n3.5 CD 4\n#owls NN 4\nfell VBD 0\n".replace(" ", separator)
    (sentence,) = read_text(text)
    assert sentence.words == ("#", "3.5", "#owls", "fell")
    assert sentence.heads == (1, 3, 3, -1)


@pytest.mark.parametrize("name", ["CoNLL-U", "CoNLL-2009"])
def test_comments_shaped_like_word_tag_head_rows_are_skipped(name):
    _, template = LAYOUTS[name]
    (sentence,) = read_text("# Part 1\n\n# Sentence 0\n#sent_id = 3\n" + format_rows(ROWS, template))
    assert sentence.heads == (1, 2, -1)
    assert sentence.identifier == "3"


def test_a_single_hashtag_is_a_sentence():
    (sentence,) = read_text("#owls\tNN\t0\n")
    assert sentence.words == ("#owls",)


def test_cells_are_unquoted_only_in_a_file_that_a_spreadsheet_saved():
    words = ['"Yes,"', '"', ","]
    original = format_dependencies(words, ["A", "B", ","], [-1, 0, 0], "a,1") + "\n"
    rows = [line.split("\t") for line in original.splitlines()]
    resaved = io.StringIO()
    csv.writer(resaved, "excel-tab").writerows(row + [""] * (10 - len(row)) for row in rows)
    assert list(read_text(original)[0].words) == words
    assert read_text(resaved.getvalue()) == read_text(original)


def test_several_roots_share_one_top_constituent():
    (sentence,) = read_text(format_rows([(1, "one", "NUM", 0), (2, "two", "NUM", 0)]))
    assert str(sentence.tree) == "(X (NUM one) (NUM two))"


@pytest.mark.parametrize(
    ("heads", "expected_heads"),
    [(("_", "_", "_"), None), ((3, 0, 2), (2, -1, 1)), ((2, 1, 0), (1, 0, -1))],
    ids=["missing", "non-projective", "cyclic"],
)
def test_heads_that_form_no_tree_still_give_the_words(heads, expected_heads):
    rows = [(*row[:3], head) for row, head in zip(ROWS, heads, strict=True)]
    unusual, ordinary = read_text(format_rows(rows) + "\n" + format_rows(ROWS))
    assert unusual.words == ("An", "owl", "hoots")
    assert unusual.tree is None
    assert unusual.heads == expected_heads
    assert ordinary.tree is not None


def test_a_cycle_is_reported_with_its_line(caplog):
    read_text(format_rows(ROWS) + "\n" + format_rows([(1, "a", "X", 1)]))
    assert "test:5: the heads form a cycle" in caplog.text


def test_formatted_dependencies_read_back():
    text = format_dependencies(["New\tYork", "sleeps"], ["C1", "C2"], [1, -1], "s 1", confidences=[0.5, 1])
    (sentence,) = read_text(text)
    assert sentence.identifier == "s_1"
    assert sentence.heads == (1, -1)
    assert str(sentence.tree) == "(X (C1 New-U0020-York) (C2 sleeps))"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_rows([(1, "a", "X", 0), (2, "b", "X", 9)]), "test:2: the head '9'"),
        (format_rows([(1, "a", "X", 0), (1, "b", "X", 0)]), "test:2: .*blank line"),
        (format_rows([(1, "", "X", 0)]), "test:1: the word is empty"),
        (format_rows(ROWS) + "4\tloudly\t3\n", "test:4: .*columns"),
        (format_rows([(1, "a", "X", 0), (2, "b\tc", "X", 1)]), "test:2: has 11 columns"),
        (format_rows([("1.0", "a", "X", 0)]), "test:1: expected word ID 1, found '1.0'"),
        ("1\ta\n", "test:1: .*columns"),
        (format_rows(ROWS, "{0}\t{1}\t{3}"), "test:1: .*global.columns"),
        ("# global.columns = ID HEAD\n1\t0\n", "no FORM column"),
    ],
)
def test_malformed_rows_are_refused_with_their_line(text, message):
    with pytest.raises(TreequorumError, match=message):
        read_text(text)
