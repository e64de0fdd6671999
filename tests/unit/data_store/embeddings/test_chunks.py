import pytest

from data_store.embeddings.chunks import get_modelled_positions, get_modelled_words
from data_store.trees import MAX_SENTENCE_WORDS


def test_punctuation_is_dropped_only_on_request():
    assert get_modelled_words(["yes", ",", "no"], drop_punctuation=True) == ["yes", "no"]
    assert get_modelled_words(["yes", ",", "no"], drop_punctuation=False) == ["yes", ",", "no"]


def test_penn_punctuation_includes_currency_signs_but_not_possessives_or_percent_signs():
    text = "` Cheap ' , said A & B : the banks ' US$ 5 or $ 6 , 7 % ."
    assert " ".join(get_modelled_words(text.split(), "penn")) == "Cheap said A & B the banks ' 5 or 6 7 %"


@pytest.mark.parametrize("drop_punctuation", [False, True])
def test_overlong_sentence_has_no_modelled_words(drop_punctuation):
    words = ["a"] * MAX_SENTENCE_WORDS
    assert get_modelled_words(words, drop_punctuation) == words
    assert not get_modelled_words([*words, "."], drop_punctuation)
    assert not get_modelled_positions([*words, "."], drop_punctuation)
