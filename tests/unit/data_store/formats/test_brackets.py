import pytest

from data_store.errors import TreequorumError
from data_store.formats.brackets import (
    detect_brackets,
    read_brackets,
    read_labeled_brackets,
    read_unlabeled_brackets,
)

PLAIN_TREE = "(S (NP (D the) (N owl)) (V hoots))"

# name: (input, the tree as it is written back)
DIALECTS = {
    "traces, wrapper and unary chain": (
        "( (S (NP-SBJ (-NONE- *)) (VP (VB go)\n  (NP (NP (NN home)))) (. .)) )",
        "(S (VP (VB go) (NP (NP (NN home)))) (. .))",
    ),
    "ROOT wrapper": ("(ROOT (X (A -LRB-) (B b)))", "(X (A -LRB-) (B b))"),
    "unindented lines": ("(S\n(NP (N owls))\n(V hoot)\n)", "(S (NP (N owls)) (V hoot))"),
    "bare parentheses": ("(S (L () (N owls) (R )))", "(S (L -LRB-) (N owls) (R -RRB-))"),
    "bare closing parenthesis on its own line": (
        "(S\n  (LS (CD 1) (-RRB- )))\n  (VP (VB go)))",
        "(S (LS (CD 1) (-RRB- -RRB-)) (VP (VB go)))",
    ),
    "backslashed parentheses": (r"(S (L \() (SYM :\)))", "(S (L -LRB-) (SYM :-RRB-))"),
    "backslash as a word": (r"(S (N a) (SYM \))", "(S (N a) (SYM -U005C-))"),
    "bare emoticons": ("(S (N a) (SYM :)) (SYM :())", "(S (N a) (SYM :-RRB-) (SYM :-LRB-))"),
    "parentheses inside a word": ("(S (N owl(s)) (V hoot))", "(S (N owl-LRB-s-RRB-) (V hoot))"),
    "empty node": ("(S (NP ()) (N owls) (V hoot))", "(S (N owls) (V hoot))"),
    "punctuation in the wrapper": (
        "( (S (N owls) (V hoot)) (Punc .) )",
        "(X (S (N owls) (V hoot)) (Punc .))",
    ),
    "untagged Penn": (
        "( (S (NP-SBJ-1 Two owls) began (S (NP-SBJ *-1) to hoot) (NP *T*-2)) .)",
        "(X (S (NP-SBJ-1 (X Two) (X owls)) (X began) (S (X to) (X hoot))) (X .))",
    ),
    "untagged null complementizer": (
        "(S (NP we) say (SBAR 0 (S (NP *) go home)))",
        "(S (NP we) (X say) (SBAR (S (X go) (X home))))",
    ),
    "tagged asterisks and zeros": ("(S (SYM *) (CD 0) (N *T*) (V b))", "(S (SYM *) (CD 0) (N *T*) (V b))"),
    "lower-case labels": ("(s (np (d the) (n owl)) (v hoots))", "(s (np (d the) (n owl)) (v hoots))"),
    "numeric labels": ("(3 (2 owls) (4 (1 hoot)))", "(3 (2 owls) (4 (1 hoot)))"),
    "missing inner label": ("(S ((D the) (N owl)) (V hoots))", "(S (X (D the) (N owl)) (V hoots))"),
    "one word": ("(S (INTJ (UH hello)))", "(S (INTJ (UH hello)))"),
    "unlabelled": ("((an owl) (saw (a rat)))", "(X (X (X an) (X owl)) (X (X saw) (X (X a) (X rat))))"),
    "unlabelled, right-branching": ("( I ( saw ( a rat ) ) )", "(X (X I) (X (X saw) (X (X a) (X rat))))"),
    "unlabelled, caseless script": ("(我 (喜欢 猫))", "(X (X 我) (X (X 喜欢) (X 猫)))"),
    "CorpusSearch": (
        "( (IP (CODE <p>) (NP *pro*) (C 0) (V ging=gehen) (N Haus=Haus)) (ID t,1))",
        "(IP (V ging) (N Haus))",
    ),
    "CorpusSearch, bare trace": (
        "( (IP (PP *T* (P ni)) (VB iku))\n (ID 1_b))",
        "(IP (PP (P ni)) (VB iku))",
    ),
    "SGML lines": (
        "<DOC>\n<DATE>1998</DATE>\n<S ID=7>\n( (IP (NN 猫) (VV 睡)) )\n</S>\n</DOC>",
        "(IP (NN 猫) (VV 睡))",
    ),
    "SGML on the tree's line": ("<S ID=7>( (IP (NN 猫) (VV 睡)) )</S>", "(IP (NN 猫) (VV 睡))"),
    "comment": ("# text = owls :) hoot\n(S (N owls) (V hoot))", "(S (N owls) (V hoot))"),
    "surrogate code point": ("(S (N -UD800-) (V b))", "(S (N -U002D-UD800-) (V b))"),
}


def read_text(text, reader=read_brackets):
    return list(reader(text.splitlines(keepends=True), "test"))


def read_as_strings(text, reader=read_brackets):
    return [str(sentence.tree) for sentence in read_text(text, reader)]


@pytest.mark.parametrize("name", DIALECTS)
def test_each_dialect_is_detected_and_read(name):
    text, expected = DIALECTS[name]
    assert detect_brackets(text.splitlines(keepends=True))
    assert read_as_strings(text) == [expected]


@pytest.mark.parametrize("name", DIALECTS)
def test_one_unusual_tree_does_not_change_the_others(name):
    text, expected = DIALECTS[name]
    for unusual_text in ["(())", *(other_text for other_text, _ in DIALECTS.values())]:
        assert read_as_strings(f"{unusual_text}\n{text}")[1:] == [expected], unusual_text
        assert read_as_strings(f"{text}\n{unusual_text}\n{text}")[::2] == [expected] * 2, unusual_text


def test_an_empty_parse_has_no_words_and_is_reported(caplog):
    sentences = read_text(f"{PLAIN_TREE}\n(())\n(ROOT ())\n()\n( (CODE note))\n{PLAIN_TREE}")
    assert [(sentence.line, len(sentence.words)) for sentence in sentences] == [
        (1, 3),
        (2, 0),
        (3, 0),
        (4, 0),
        (6, 3),
    ]
    assert "test:2: empty parse" in caplog.text


def test_many_empty_parses_give_a_bounded_number_of_warnings(caplog):
    read_text("(())\n" * 50)
    assert len(caplog.records) == 6
    assert "45 more lines" in caplog.text


@pytest.mark.parametrize(
    ("majority_tree", "doubtful_tree", "expected_words"),
    [
        ("((an owl) hoots)", "(I agree)", ("I", "agree")),
        ("(s (n owls) (v hoot))", "(s (intj hello))", ("hello",)),
        (PLAIN_TREE, "(I agree)", ("agree",)),
        ("( (IP (N owls) (V hoot)) (ID 1))", "( (IP (NP *pro*) (V hoot)))", ("hoot",)),
    ],
)
def test_a_doubtful_tree_follows_the_majority(majority_tree, doubtful_tree, expected_words):
    assert read_text(f"{doubtful_tree}\n{majority_tree}\n{majority_tree}")[0].words == expected_words


def test_an_ambiguous_file_names_the_format_that_overrides_the_guess(caplog):
    assert read_text("(s (intj hello))")[0].words == ("s", "intj", "hello")
    assert "--format labeled-trees" in caplog.text
    assert read_text("(s (intj hello))", read_labeled_brackets)[0].words == ("hello",)
    assert read_text("(OWLS (HOOT LOUDLY))", read_unlabeled_brackets)[0].words == ("OWLS", "HOOT", "LOUDLY")


def test_corpus_search_ids_become_identifiers():
    (sentence,) = read_text(DIALECTS["CorpusSearch"][0])
    assert sentence.identifier == "t,1"


@pytest.mark.parametrize("indentation", ["", "  "])
@pytest.mark.parametrize(
    "name",
    ["traces, wrapper and unary chain", "unindented lines", "bare closing parenthesis on its own line"],
)
def test_trees_and_line_numbers_are_intact_across_blocks(name, indentation):
    text, expected = DIALECTS[name]
    lines = [indentation + line for line in [*text.splitlines(), "", *text.splitlines()]]
    sentences = list(read_brackets(lines * 400, "test"))
    assert [str(sentence.tree) for sentence in sentences] == [expected] * 800
    assert [sentence.line for sentence in sentences[::2]] == list(range(1, 400 * len(lines), len(lines)))


def test_a_no_break_space_between_digits_stays_inside_its_leaf():
    first, second = read_text("(NP (CD 12\u00a0500) (N\u00a0discs))\n(NP (N cats))\n")
    assert first.words == ("12\u00a0500", "discs")
    assert second.line == 2


def test_reading_is_lazy():
    lines = iter([PLAIN_TREE] * 5_000)
    next(read_brackets(lines, "test"))
    assert len(list(lines)) >= 4_000


@pytest.mark.parametrize(
    "text",
    [
        "(crowd cheers)\n(phone rings)",
        "(APPLAUSE CONTINUES)",
        "(Crowd cheers) (Band plays) Good evening .\nWelcome back .",
        "(She nods (twice))\nWe begin .",
        "(a) the first point (see below)",
        "( an ( aside that is never closed goes on\nand on for more lines of ordinary text",
        "<p>Hello (world)</p>",
        "",
    ],
)
def test_text_with_parentheses_is_not_detected_as_trees(text):
    assert not detect_brackets(text.splitlines(keepends=True))


@pytest.mark.parametrize("text", ["( (S\n  (NP (DT the)", f"{PLAIN_TREE})\n{PLAIN_TREE}", "(X a b)"])
def test_truncated_damaged_and_flat_trees_are_detected(text):
    assert detect_brackets(text.splitlines(keepends=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(S (A a))\n(S (A a)\n(S (A a))", "test:2: .*never closed"),
        ("(S (A a))\n(S (A a)))", r"test:2: '\)' is outside any tree"),
        ("(S (A a))\n\nowls hoot", "test:3: 'owls' is outside any tree.*--format text"),
        ("(S (A a))\n" + "(S " * 5_000, "test:2: .*deeper"),
    ],
    ids=["unclosed", "extra bracket", "stray word", "too deep"],
)
def test_unbalanced_brackets_are_refused_with_their_line(text, message):
    with pytest.raises(TreequorumError, match=message):
        read_text(text)
