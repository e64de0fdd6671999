import pytest
from input_files import read_content, read_texts

from data_store.errors import TreequorumError

UNSEGMENTED_LINE = "我们明天去公园散步。\n"


@pytest.mark.parametrize(
    ("content", "line_number"),
    [
        (UNSEGMENTED_LINE, 1),
        ("แมวของฉันชอบนอน\n", 1),
        ("私は毎朝パンを食べます。\n", 1),
        ("A title\n" + UNSEGMENTED_LINE * 2, 2),
        ("we run .\n" * 50 + UNSEGMENTED_LINE * 10, 51),
    ],
)
def test_unsegmented_text_is_refused(tmp_path, content, line_number):
    with pytest.raises(TreequorumError, match=f"a.txt:{line_number}: .*no spaces.*--tokenize.*--raw"):
        read_texts(tmp_path, content)


def test_unsegmented_table_cell_is_refused(tmp_path):
    with pytest.raises(TreequorumError, match=r"a\.csv:2: .*no spaces"):
        read_texts(tmp_path, "id,text\n1," + UNSEGMENTED_LINE, "a.csv")


def test_minority_of_unsegmented_sentences_is_kept_in_order_and_reported(tmp_path, caplog):
    content = "we run .\n" + UNSEGMENTED_LINE + "they sit .\n"
    assert read_texts(tmp_path, content) == content.splitlines()
    assert "a.txt:2: 1 of 3 sentences have no spaces" in caplog.text


def test_attached_punctuation_gets_one_warning(tmp_path, caplog):
    assert len(read_texts(tmp_path, "Yes, we run.\n" * 450)) == 450
    assert caplog.text.count("a.txt:1: punctuation is attached") == 1
    assert "--tokenize" in caplog.text


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("我们 明天 去 公园 散步 。\n", {}),
        ("国際連合安全保障理事会 が 開か れ た 。\n", {}),
        ("Mr. Ito paid 3,000 , e.g. to Acme Inc. .\nHe left the U.S.\n", {}),
        ("no punctuation at all\n", {}),
        ("Yes, we run.\n", {"tokenize": True}),
        ("Yes, we run.\n" + UNSEGMENTED_LINE * 2, {"format": "tokens"}),
    ],
)
def test_tokenized_text_gets_no_warning(tmp_path, caplog, content, options):
    read_texts(tmp_path, content, **options)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_overlong_sentence_is_kept_and_reported(tmp_path, caplog):
    sentences = read_content(tmp_path, "word " * 500 + "\n" + "word " * 501 + "\nthe end\n")
    assert [len(sentence.words) for sentence in sentences] == [500, 501, 2]
    assert "a.txt:2: the sentence has 501 words" in caplog.text
    assert "a.txt:1:" not in caplog.text


def test_many_overlong_sentences_are_summarized(tmp_path, caplog):
    read_content(tmp_path, ("word " * 501 + "\n") * 8)
    assert caplog.text.count("flat tree") == 5
    assert "8 sentences in all" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ok\n" + "a " * 10_001, "a.txt:2: .*10,001 words.*10,000.*--raw"),
        ("x" * 2_001, "a.txt:1: .*2,001 characters"),
        ("ok\n" + "a " * 500_001, "a.txt:2: the line has more than 1,000,000 characters"),
    ],
    ids=["words", "word length", "line length"],
)
def test_input_past_a_hard_limit_is_refused(tmp_path, content, message):
    with pytest.raises(TreequorumError, match=message):
        read_content(tmp_path, content)
