import pytest
from input_files import read_content, read_texts

from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.formats.text import format_text


def test_text_is_split_at_any_white_space(tmp_path):
    assert read_texts(tmp_path, "the \t café\u3000opens .\n\n( well ) #\n") == [
        "the café opens .",
        "( well ) #",
    ]


@pytest.mark.parametrize("options", [{}, {"tokenize": True}, {"raw": True}])
def test_penn_escapes_become_brackets(tmp_path, options):
    assert read_texts(tmp_path, "A -LRB- big -RRB- -LSB- cat -RSB-", **options) == ["A ( big ) [ cat ]"]


def test_code_point_escapes_stay_text(tmp_path):
    assert read_texts(tmp_path, "a -U0020- -UD800- b") == ["a -U0020- -UD800- b"]


def test_formatted_text_keeps_word_boundaries():
    assert format_text(["New York", "12\u00a0500"]) == "New_York 12\u00a0500"


@pytest.mark.parametrize(
    "content",
    [
        "(crowd cheers)\n(bell rings)\n",
        "Images, text, and sound\nare media\n",
        "[ music ] plays\n",
        "<unk> fell 3 points\n",
        "and/or\nis a word\n",
        "Yes .\nNo .\nMaybe .\n",
        '" Stop "\n" Go "\n',
    ],
)
def test_text_that_resembles_another_format_is_text(tmp_path, content):
    assert read_texts(tmp_path, content) == content.splitlines()


def test_spreadsheet_quoting_in_plain_text_is_reported(tmp_path, caplog):
    read_texts(tmp_path, 'a " b\n"say ""no"" now"\n')
    assert "a.txt:2: the line is quoted like a spreadsheet cell" in caplog.text


def test_tokenize_keeps_one_sentence_a_line(tmp_path):
    texts = read_texts(tmp_path, "It rains. We stay\nฉันรักแมว\n", tokenize=True)
    assert texts == ["It rains . We stay", "ฉัน รัก แมว"]


def test_tokenize_and_raw_exclude_each_other():
    with pytest.raises(TreequorumError, match="--tokenize and --raw exclude"):
        ReadOptions(tokenize=True, raw=True)


def test_wrapped_prose_is_split_into_sentences_without_a_warning(tmp_path, caplog):
    sentences = read_content(tmp_path, "A title\n\nDogs bark, Dr.\nIto says. 我喜欢苹果。\n", raw=True)
    assert [(sentence.line, " ".join(sentence.words)) for sentence in sentences] == [
        (1, "A title"),
        (3, "Dogs bark , Dr. Ito says ."),
        (4, "我 喜欢 苹果 。"),
    ]
    assert "--tokenize" not in caplog.text


def test_raw_ends_a_sentence_at_a_punctuated_line_end(tmp_path):
    assert read_texts(tmp_path, "we run .\nthey sit.\nit ends !\n", raw=True) == [
        "we run .",
        "they sit .",
        "it ends !",
    ]


@pytest.mark.parametrize("content", ["we run\nthey sit\n", "we run\nthey sit .\nit ends .\n"])
def test_raw_warns_when_it_joins_lines_that_look_like_sentences(tmp_path, caplog, content):
    read_texts(tmp_path, content, raw=True)
    assert "a.txt:1: --raw joined this line to the next" in caplog.text
    assert "--tokenize" in caplog.text


def test_prose_longer_than_the_buffer_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("data_store.formats.prose._MAX_BUFFERED_CHARACTERS", 100)
    sentences = read_content(tmp_path, "One two\nthree. " * 200, raw=True)
    assert [sentence.words for sentence in sentences] == [("One", "two", "three", ".")] * 200
    assert [sentence.line for sentence in sentences] == list(range(1, 201))


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        ("A/DT 1/2/CD cat/NN\nRun/VB !/.\n", "tagged"),
        ("A/at 1/2/cd cat/nn\nRun/vb !/.\n", "tagged"),
        ("A_DT 1/2_CD cat_NN\nRun_VB !_.\n", "tagged"),
        ("A\tDT\n1/2\tCD\ncat\tNN\n\nRun\tVB\n!\t.\n", "vertical"),
        ("A DT B-NP\n1/2 CD I-NP\ncat NN I-NP\n\nRun VB B-VP\n! . O\n", "vertical"),
    ],
)
def test_tagged_text_is_read_only_with_its_format_flag(tmp_path, content, format_name):
    with pytest.raises(TreequorumError, match=f"a.txt:1: looks like {format_name} .*--format {format_name}"):
        read_texts(tmp_path, content)
    assert read_texts(tmp_path, content, format=format_name) == ["A 1/2 cat", "Run !"]


def test_one_word_a_line_is_refused_as_vertical_text(tmp_path):
    with pytest.raises(TreequorumError, match="--format vertical"):
        read_texts(tmp_path, "we\nrun\n.\n\n" * 7)


def test_untagged_token_in_tagged_text_is_refused(tmp_path):
    with pytest.raises(TreequorumError, match=r"a\.txt:2: expected word/TAG, found 'cat'"):
        read_texts(tmp_path, "A/DT\ncat\n", format="tagged")
