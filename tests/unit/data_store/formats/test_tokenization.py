import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_store.formats.tokenization import split_on_spaces, split_sentences, tokenize_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('He said, "No!" (twice).', 'He said , " No ! " ( twice ) .'),
        ("Dr. Ito met J. R. Park in the U.S. today.", "Dr. Ito met J. R. Park in the U.S. today ."),
        ("Take plan B.", "Take plan B ."),
        (
            "See (https://example.org/a-b?x=1), or www.example.org.",
            "See ( https://example.org/a-b?x=1 ) , or www.example.org .",
        ),
        ("Ask a.b@example.org; #tag @me", "Ask a.b@example.org ; #tag @me"),
        ("A well-known fact--really...", "A well-known fact -- really ..."),
        ("It costs 3,000.50 at 10:30.", "It costs 3,000.50 at 10:30 ."),
        ("tu' 'o'ia ŋi-ta=ku, ku’ ‘e‘a.", "tu' 'o'ia ŋi-ta=ku , ku’ ‘e‘a ."),
        ("‘I don’t know’, she said.", "‘ I don’t know ’ , she said ."),
        ("EU:n kuorma- ja linja-autot", "EU:n kuorma- ja linja-autot"),
        ("हिन्दी-भाषा है।", "हिन्दी-भाषा है ।"),
        ("我喜欢Python。", "我 喜欢 Python 。"),
        ("👩‍👧 smile, please", "👩‍👧 smile , please"),
        ("one\u200btwo", "one two"),
    ],
)
def test_words_and_punctuation_are_split(text, expected):
    assert tokenize_words(text) == expected.split()


@pytest.mark.parametrize("split", [split_on_spaces, tokenize_words])
@pytest.mark.parametrize("space", ["\u00a0", "\u202f"])
def test_no_break_space_joins_only_digits(split, space):
    assert split(f"il a{space}12{space}500 ans{space}!") == ["il", "a", f"12{space}500", "ans", "!"]


def test_sentences_do_not_end_at_titles_initials_or_urls():
    sentences = ["I met Prof. Ito. ", "Open http://example.org/a?B=1 now. ", "A. A. Milne wrote it."]
    assert list(split_sentences("".join(sentences))) == sentences


@given(st.lists(st.sampled_from([*"aB1 .,'’‘-=:@\n我😀\u00a0\u0301", "Dr.", "www."])).map("".join))
def test_splitting_loses_no_character(text):
    assert "".join(split_sentences(text)) == text
    assert "".join("".join(tokenize_words(text)).split()) == "".join(text.split())
