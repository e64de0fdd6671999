import pytest

from data_store.errors import TreequorumError
from data_store.formats.negra import detect_negra, read_negra

HEADER = ["#FORMAT 3", "#BOT ORIGIN", "0 x", "#EOT ORIGIN"]
NODES = [
    ("Der", "ART", 500),
    ("Hund", "NN", 500),
    (",", "$,", 0),
    ("bellt", "VVFIN", 501),
    (".", "$.", 0),
    ("#500", "NP", 501),
    ("#501", "S", 0),
]
VERSION_3_ROW = "{0}\t{1}\t--\t--\t{2}"
VERSION_4_ROW = "{0}\tlemma\t{1}\t--\t--\t{2}\t%% note"


def format_sentence(nodes, template=VERSION_3_ROW):
    return ["#BOS 7 1 0 0 %% note", *(template.format(*node) for node in nodes), "#EOS 7"]


@pytest.mark.parametrize("template", [VERSION_3_ROW, VERSION_4_ROW], ids=["version 3", "version 4"])
def test_unattached_punctuation_does_not_break_a_phrase(template):
    lines = HEADER + format_sentence(NODES, template)
    assert detect_negra(lines)
    (sentence,) = read_negra(lines, "test")
    assert sentence.identifier == "7"
    assert str(sentence.tree) == "(X (S (NP (ART Der) (NN Hund)) ($, ,) (VVFIN bellt)) ($. .))"


def test_discontinuous_phrases_are_dropped_and_unary_chains_keep_their_order():
    words = [("a", "A", 500), ("b", "B", 501), ("c", "C", 500)]
    phrases = [("#500", "VP", 501), ("#501", "S", 502), ("#502", "DL", 0)]
    (sentence,) = read_negra(format_sentence(words + phrases), "test")
    assert str(sentence.tree) == "(DL (S (A a) (B b) (C c)))"


def test_hashtags_are_not_detected_as_the_export_format():
    assert not detect_negra(["#BOS won again", "#FORMAT wars", "#BOT accounts are back"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (format_sentence(NODES)[:-1], "test:1: .*no #EOS"),
        (format_sentence(NODES)[1:], "test:8: .*no #BOS"),
        (format_sentence([("a", "A", 500)]), "test:2: .*#500 is not defined"),
        (format_sentence([("a", "A", 500), ("#500", "S", 500)]), "test:2: .*cycle"),
        (format_sentence([("a", "A", "x")]), "test:2: expected word, tag"),
    ],
)
def test_malformed_sentences_are_refused_with_their_line(lines, message):
    with pytest.raises(TreequorumError, match=message):
        list(read_negra(lines, "test"))
