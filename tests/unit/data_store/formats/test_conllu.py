"""CoNLL-U output, checked with the validator and the scorer of Universal Dependencies."""

import io

import conllu
import pytest
from udtools import Validator, udeval

from data_store.formats.conllu import format_dependencies
from data_store.formats.dependencies import read_dependencies
from data_store.formats.options import ReadOptions
from data_store.formats.text import read_text

GOLD = """\
# newdoc id = owls
# sent_id = owls-1
# text = Owls can't, bats too.
# note = An elliptical clause
1 Owls owl NOUN NNS Number=Plur 2 nsubj 2:nsubj Gloss=owl
2-3 can't _ _ _ _ _ _ _ SpaceAfter=No
2 ca can AUX MD VerbForm=Fin 0 root 0:root _
3 n't not PART RB _ 2 advmod 2:advmod _
4 , , PUNCT , _ 5 punct 5.1:punct _
5 bats bat NOUN NNS Number=Plur 2 conj 5.1:nsubj _
5.1 can can AUX MD _ _ _ 2:conj CopyOf=2
6 too too X _ _ 5 orphan 5.1:advmod SpaceAfter=No
7 . . PUNCT . _ 2 punct 2:punct _
"""
GOLD = "".join(line if line[0] == "#" else line.replace(" ", "\t") for line in GOLD.splitlines(keepends=True))
PROSE = '  "Dr. Owl (aged 3) hoots,"\n   she said.  1\u00a0000 €!\n\n\n猫头鹰叫了。蝙蝠飞了。\n# x\u200by\n'


def format_sentences(sentences):
    """Attach each word to the next one."""
    blocks = []
    for number, sentence in enumerate(sentences, start=1):
        count = len(sentence.words)
        heads = [*range(1, count), -1]
        options = {"confidences": [0.25] * count, "source": sentence.conllu}
        blocks.append(format_dependencies(sentence.words, ["T1"] * count, heads, f"s {number}", **options))
    return "\n".join(blocks) + "\n"


def reformat_dependencies(text):
    return format_sentences(read_dependencies(io.StringIO(text), "test"))


def format_text(text, **options):
    return format_sentences(read_text(io.StringIO(text), "test", ReadOptions(**options)))


def is_valid(text, directory):
    path = directory / "test.conllu"
    path.write_text(text)
    return Validator(lang="ud", level=2).validate_files([str(path)]).passed()


def list_fields(text, names):
    return [[token[name] for name in names] for token in conllu.parse(text)[0]]


@pytest.mark.parametrize(
    "text",
    [
        reformat_dependencies(GOLD),
        reformat_dependencies("".join(line for line in io.StringIO(GOLD) if line[0] != "#")),
        reformat_dependencies(reformat_dependencies(GOLD)),
        reformat_dependencies("# NN 2\nowls NNS 0\n"),
        reformat_dependencies("# global.columns = FORM UPOS HEAD\nNew York\tPROPN\t0\n"),
        format_text(PROSE, raw=True),
        format_text(PROSE, tokenize=True),
        format_text("owls hoot .\n_ # \u0958\n"),
    ],
    ids=["CoNLL-U", "no comments", "own output", "word-tag-head", "Plus", "raw", "tokenize", "words"],
)
def test_the_output_is_valid_at_level_2(text, tmp_path):
    assert is_valid(text, tmp_path)


def test_the_validator_rejects_an_invalid_file(tmp_path):
    assert not is_valid(GOLD.replace("NOUN", "T1") + "\n", tmp_path)


def test_the_scorer_finds_only_the_dependencies_changed():
    texts = (GOLD + "\n", reformat_dependencies(GOLD))
    scores = udeval.evaluate(*(udeval.load_conllu(io.StringIO(text), "test", {}) for text in texts))
    unchanged_metrics = ("Tokens", "Words", "Sentences", "Lemmas", "AllTags")
    assert [scores[name].f1 for name in unchanged_metrics] == [1] * 5
    assert scores["UAS"].correct == 2


def test_comments_multiword_tokens_empty_nodes_and_attributes_are_kept():
    output = reformat_dependencies(GOLD)
    names = ("id", "form", "lemma", "upos", "xpos", "feats")
    assert list_fields(output, names) == list_fields(GOLD, names)
    assert conllu.parse(output)[0].metadata == conllu.parse(GOLD)[0].metadata
    assert list_fields(output, ["misc"])[0] == [{"Gloss": "owl", "HeadConfidence": "0.25"}]


def test_unchanged_dependencies_keep_their_enhanced_graph():
    (sentence,) = read_dependencies(io.StringIO(GOLD), "test")
    options = {"relations": sentence.get_column("DEPREL"), "source": sentence.conllu}
    assert format_dependencies(sentence.words, "ABCDEFG", sentence.heads, "1", **options) == GOLD


def test_an_added_comment_replaces_one_with_the_same_key():
    text = format_dependencies(
        ["a"], ["A"], [-1], "1", source="# rank = 1\n1\ta" + "\t_" * 8, comments={"rank": "2"}
    )
    assert [line for line in text.splitlines() if "rank" in line] == ["# rank = 2"]


@pytest.mark.parametrize("option", ["raw", "tokenize"])
def test_offsets_select_each_word_in_the_file(option):
    tokens = [token for sentence in conllu.parse(format_text(PROSE, **{option: True})) for token in sentence]
    slices = [slice(*map(int, token["misc"]["TokenRange"].split(":"))) for token in tokens]
    assert [PROSE[word_slice] for word_slice in slices] == [token["form"] for token in tokens]


def test_offsets_stay_right_when_a_long_paragraph_is_read_in_parts(monkeypatch):
    monkeypatch.setattr("data_store.formats.prose._MAX_BUFFERED_CHARACTERS", 20)
    text = "Owls hoot. Owls\n" * 9 + "sleep."
    assert f"TokenRange={text.index('sleep')}:{len(text) - 1}" in format_text(text, raw=True)


def test_prose_keeps_its_spacing():
    sentences = conllu.parse(format_text(PROSE, raw=True))
    assert sentences[0].metadata["text"] == '"Dr. Owl (aged 3) hoots," she said.'
    assert [sentence[-1]["misc"].get("SpaceAfter") for sentence in sentences[:4]] == [None, None, "No", None]


def test_incomplete_heads_and_other_columns_are_available():
    (sentence,) = read_dependencies(io.StringIO(GOLD.replace("2\tnsubj", "_\t_")), "test")
    assert sentence.partial_heads == (None, -1, 1, 4, 1, 4, 1)
    assert sentence.get_column("DEPREL")[:2] == (None, "root")
