import csv
import io

import pytest
from input_files import read_content, read_texts

from data_store.errors import TreequorumError

LINES = [
    "Päivän otsikko",
    "Apples, pears, plums.",
    '"Stop," she said; we did.',
    '"Quoted"',
    "It costs 3,5 €.",
]
EXPECTED = [
    "Päivän otsikko",
    "Apples , pears , plums .",
    '" Stop , " she said ; we did .',
    '" Quoted "',
    "It costs 3,5 € .",
]

NUMBERED_ROWS = [[index, line, "a"] for index, line in enumerate(LINES)]
ROWS_BY_LAYOUT = {
    "three columns": [["id", "text", "label"], *NUMBERED_ROWS],
    "header case and spaces": [["", " Text ", "Label"], *NUMBERED_ROWS],
    "title and empty rows": [
        ["My corpus", "", ""],
        ["", "", ""],
        ["id", "text", "label"],
        [],
        *NUMBERED_ROWS,
        ["", "", ""],
    ],
    "one column": [["text"], *([line] for line in LINES)],
    "one column without header": [[line] for line in LINES],
}


def format_table(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize("layout", ROWS_BY_LAYOUT)
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    ("name", "delimiter", "encoding"),
    [
        ("a.csv", ",", "utf-8-sig"),
        ("a.CSV", ";", "utf-8"),
        ("a.tsv", "\t", "utf-8"),
        ("a.txt", "\t", "utf-16"),
    ],
)
def test_spreadsheet_dialects_give_the_same_words(tmp_path, layout, quoting, name, delimiter, encoding):
    content = format_table(ROWS_BY_LAYOUT[layout], delimiter=delimiter, quoting=quoting)
    assert read_texts(tmp_path, content.encode(encoding), name, tokenize=True) == EXPECTED


@pytest.mark.parametrize("layout", ["three columns", "one column", "one column without header"])
def test_unquoted_table_keeps_its_quotation_marks(tmp_path, layout):
    content = "".join("\t".join(map(str, row)) + "\n" for row in ROWS_BY_LAYOUT[layout])
    assert read_texts(tmp_path, content, "a.csv", tokenize=True) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "sep=|\nid|text\n1|a , b\n2|c d\n",
        'id, text\n1, "a , b"  \n2, c d\n',
        'text,id,\n"a , b",1,\nc d,2,\n',
        'id,text\n1,"a ,\nb"\n2,c d\n',
        'id,text\n1,"a , b"\nid,text\n2,c d\n',
        'text,count\n"a , b",1\nc d,2\nTotal,3\n',
        '```csv\ntext\n"a , b"\nc d\n```\n',
        "a , b;;\nc d;;\n",
    ],
    ids=[
        "sep line",
        "spaces",
        "trailing delimiter",
        "line break",
        "repeated header",
        "totals",
        "code fence",
        "empty columns",
    ],
)
def test_table_variants(tmp_path, content):
    assert read_texts(tmp_path, content, "a.csv") == ["a , b", "c d"]


def test_text_column_selects_by_name_or_by_number(tmp_path):
    assert read_texts(tmp_path, "text,Source Text\na b,c d\n", "a.csv", text_column="source_text") == ["c d"]
    assert read_texts(tmp_path, "7\ta b\n8\tc d\n", "a.tsv", text_column="2") == ["a b", "c d"]


def test_column_number_is_not_matched_against_numeric_cells(tmp_path):
    assert read_texts(tmp_path, "a b\t1\nc d\t0\n", "a.tsv", text_column="1") == ["a b", "c d"]
    assert read_texts(tmp_path, "2,a b\n3,c d\n", "a.csv", text_column="2") == ["a b", "c d"]
    assert read_texts(tmp_path, "id,2020\n1,a b\n", "a.csv", text_column="2020") == ["a b"]


@pytest.mark.parametrize("content", ["we study written\ntext,\nas we said\n", "a\tb\nc\ttext\td\ne\n"])
def test_word_text_inside_plain_text_is_not_a_header(tmp_path, content):
    assert read_texts(tmp_path, content) == content.replace("\t", " ").splitlines()


def test_sentences_have_the_line_numbers_of_their_rows(tmp_path):
    sentences = read_content(tmp_path, 'sep=,\nid,text\n1,"a\nb"\n\n2,c d\n', "a.csv")
    assert [sentence.line for sentence in sentences] == [3, 6]


def test_raw_splits_a_cell_into_sentences(tmp_path):
    assert read_texts(tmp_path, "id,text\n1,We run. They sit\n2,Yes\n", "a.csv", raw=True) == [
        "We run .",
        "They sit",
        "Yes",
    ]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("id,text\n1,a b\n2,\n3\n", "a.csv:3: the text is empty; skipped 2"),
        ("Title\nid,text\n1,a b\n", "a.csv:2: skipped 1 line(s) above this header row"),
        ("a b\n", "a.csv:1: no header row was found, so 'a b' is read as a sentence"),
    ],
)
def test_skipped_rows_and_missing_header_are_reported(tmp_path, caplog, content, warning):
    assert read_texts(tmp_path, content, "a.csv") == ["a b"]
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,sentence\n1,a b\n", "a.csv:1: no column is named 'text' .*'sentence'.*--text-column"),
        ("a.txt", "id,sentence\n1,a b\n", "a.txt:1: no column is named 'text'"),
        ("a.txt", "1\tWe run fast\t0\n2\tThey sit still\t1\n", "a.txt:1: .*--text-column NUMBER"),
        ("a.csv", "sentence\na b\n", "a.csv:1: no column is named 'text'"),
        ("a.csv", "sentence,type\na b,text\nc d,image\n", "a.csv:1: no column is named 'text'"),
        ("a.csv", "text,text\na,b\n", "a.csv:1: several columns are named 'text'"),
        ("a.csv", "id,text\n1,a b\n2,c, d\n", "a.csv:3: the row has 3 cells"),
        ("a.csv", 'id,text\n1,"a b\n2,c d\n', "a.csv:2: the row is not valid CSV"),
        ("a.tsv", 'id\ttext\n1\t"a ""b"""\n2\t"c" d\n', "a.tsv:3: .*--format tsv-unquoted"),
        ("a.csv", "id,text\n1,#NAME?\n", "a.csv:2: the cell holds the spreadsheet error"),
        ("a.csv", "id,text\n", "a.csv: holds no sentences"),
        ("a.csv", "id;text\n1;café\n".encode("cp1252"), "a.csv:2: .*--encoding"),
    ],
)
def test_ambiguous_table_is_refused(tmp_path, name, content, message):
    with pytest.raises(TreequorumError, match=message):
        read_texts(tmp_path, content, name)


def test_quotation_across_tsv_rows_does_not_merge_them(tmp_path):
    assert read_texts(tmp_path, 'id\ttext\n1\t"We ran\n2\tThey sat"\n', "a.tsv") == ['"We ran', 'They sat"']


def test_tsv_unquoted_reads_a_quoted_cell_literally(tmp_path):
    assert read_texts(tmp_path, 'id\ttext\n1\t"a b"\n', format="tsv-unquoted") == ['"a b"']
