"""Scores of unknown words and of sentences that are too long, and the export of a counted lexicon."""

import logging
import math
import shutil
from dataclasses import replace

import nltk
import numpy as np
import pytest
import torch
from local import create_finished_run
from toy import generate_toy_corpus

import treequorum
from data_store.errors import CorruptFileError, TreequorumError
from data_store.trees import MAX_SENTENCE_WORDS
from trainer.inference import seed_grammar
from trainer.inference.spelling import SpellingModel
from trainer.runs.model_io import load_model
from trainer.runs.run import Run

WORD_FAMILIES = [
    "multinomial",
    "neural",
    "compound",
    "lexicalized",
    "bilexicalized",
    "low-rank",
    "simple",
    "dmv",
    "on-lstm",
]
CORPUS = generate_toy_corpus(60, max_length=6)
SETTINGS = {"steps": 2, "batch_words": 30, "check_words": 30, "categories": 3}
TOO_LONG = ("dog",) * (MAX_SENTENCE_WORDS + 1)


@pytest.fixture(scope="module")
def words_run(tmp_path_factory):
    """Has one seed for each of `WORD_FAMILIES`. The vocabulary omits the corpus's rarer words."""
    sizes = {"preterminals": 3, "rank": 3, "embedding": 8, "vocabulary": 20}
    return create_finished_run(
        tmp_path_factory.mktemp("words"),
        CORPUS,
        len(WORD_FAMILIES),
        model=",".join(WORD_FAMILIES),
        drop_punctuation=True,
        **SETTINGS,
        **sizes,
    )


@pytest.fixture(autouse=True)
def few_latent_samples(monkeypatch):
    monkeypatch.setattr(seed_grammar, "LATENT_SAMPLE_COUNT", 3)


@pytest.fixture(scope="module")
def grammar(words_run):
    return treequorum.load(words_run.path)


@pytest.fixture(scope="module")
def spelling_model(words_run):
    vocabulary = words_run.statistics.vocabulary
    return SpellingModel(vocabulary, known_words=vocabulary[:20])


@pytest.fixture(scope="module")
def vectors_run(tmp_path_factory, transformer):
    return create_finished_run(tmp_path_factory.mktemp("vectors"), CORPUS, encoder=transformer, **SETTINGS)


def test_exactly_the_words_outside_the_models_vocabulary_are_unknown(grammar, words_run):
    vocabulary = words_run.statistics.vocabulary
    (score,) = grammar.score([(vocabulary[0].upper(), "zebra", ",", vocabulary[19], vocabulary[20], "<unk>")])
    assert score.unknown == [False, True, False, True, True]


@pytest.mark.parametrize("family", WORD_FAMILIES)
def test_log_probability_includes_the_spelling_of_each_unknown_word(
    grammar, spelling_model, words_run, family
):
    known_word = words_run.statistics.vocabulary[0]
    seed = WORD_FAMILIES.index(family)

    def score_without_spelling(word):
        (score,) = grammar.score([(word, known_word, word)], seed=seed)
        return score.log_probability - 2 * spelling_model.compute_log_probability(word)

    assert score_without_spelling("dogs") == pytest.approx(score_without_spelling("антидот"))


@pytest.mark.parametrize("family", ["multinomial", "neural", "compound"])
def test_surprisal_of_an_unknown_word_is_that_of_the_unknown_token_and_its_spelling(
    grammar, spelling_model, words_run, family
):
    """All known words, all unknown spellings and the end of the sentence share a probability of 1."""
    known_words = words_run.statistics.vocabulary[:20]
    prefix = (known_words[0],)
    continuations = [(*prefix, word) for word in known_words]
    sentences = [prefix, *continuations, (*prefix, "zebra")]
    *known_scores, unknown_score = grammar.score(sentences, seed=WORD_FAMILIES.index(family), surprisal=True)

    known_probability = sum(2 ** -score.surprisal[1] for score in known_scores)
    spelling_probability = math.exp(spelling_model.compute_log_probability("zebra"))
    assert 2 ** -unknown_score.surprisal[1] / spelling_probability == pytest.approx(1 - known_probability)


def test_surprisal_and_log_probability_differ_only_by_the_probability_of_a_finite_tree(grammar, words_run):
    known_word = words_run.statistics.vocabulary[0]
    scores = grammar.score([(known_word,), ("zebra", known_word, "Ünknown")], surprisal=True)
    known_gap, unknown_gap = (score.log_probability + sum(score.surprisal) * math.log(2) for score in scores)
    assert unknown_gap == pytest.approx(known_gap, abs=1e-9)


def test_mean_surprisal_is_over_the_seeds_that_have_surprisal(grammar):
    sentences = [("the", "dog", ",", "zebra")]
    seed_surprisals = [grammar.score(sentences, seed=seed, surprisal=True)[0].surprisal for seed in range(3)]
    (score,) = grammar.score(sentences, surprisal=True)
    assert score.mean_surprisal == pytest.approx(np.mean(seed_surprisals, axis=0))


@pytest.mark.parametrize("seed", [None, 1])
def test_node_counts_are_those_of_the_parse_without_its_dropped_punctuation(grammar, seed):
    sentence = ("(", "the", "dog", ",", "saw", "a", "big", "cat", ".")
    (score,) = grammar.score([sentence], seed=seed, surprisal=True)
    (parse,) = grammar.parse([sentence], seed=seed)
    subtrees = parse.to_nltk().subtrees()
    yields = {tuple(filter(str.isalpha, subtree.leaves())) for subtree in subtrees}
    phrases = [words for words in yields if len(words) > 1]
    assert score.nodes_opened == [sum(words[0] == word for words in phrases) for word in score.words]
    assert score.nodes_closed == [sum(words[-1] == word for words in phrases) for word in score.words]


def test_compound_surprisal_does_not_depend_on_later_words(grammar):
    sentences = [("the", "dog", "saw", "a", "cat"), ("the", "dog", "the")]
    first, second = grammar.score(sentences, seed=WORD_FAMILIES.index("compound"), surprisal=True)
    assert first.surprisal[:2] == pytest.approx(second.surprisal[:2])


def test_compound_exports_the_rules_of_a_zero_latent_vector(grammar, words_run):
    seed = WORD_FAMILIES.index("compound")
    model = load_model(words_run, seed)
    rules, _ = model.compute_grammar(torch.zeros(model.latent_size))
    productions = nltk.PCFG.fromstring(grammar.to_nltk_text(seed=seed)).productions(nltk.Nonterminal("N1"))
    assert [rule.prob() for rule in productions] == pytest.approx(rules.binary[1].exp().flatten(), rel=1e-4)


def test_compound_samples_are_reproducible_and_differ_from_each_other(grammar):
    seed = WORD_FAMILIES.index("compound")
    samples = grammar.sample(4, seed=seed, random_seed=1)
    assert samples == grammar.sample(4, seed=seed, random_seed=1)
    assert len({tree.words for tree in samples}) > 1


def test_numbers_that_share_an_entry_divide_its_probability_by_their_counts(tmp_path):
    numbers = ["12", "12", "12", "7"]
    corpus = [replace(CORPUS[0], words=("room", number), tree=None, heads=None) for number in numbers]
    run = create_finished_run(tmp_path, corpus, model="multinomial", fold_digits=True, **SETTINGS)
    frequent, rare = treequorum.load(run.path).score([("room", "12"), ("room", "7")])
    assert frequent.log_probability - rare.log_probability == pytest.approx(math.log(3))


def test_a_lexicalized_model_gives_no_score_to_a_sentence_that_its_chart_would_split(grammar):
    (score,) = grammar.score([("dog",) * 151], seed=WORD_FAMILIES.index("lexicalized"))
    assert score.log_probability is None


def test_a_bundle_gives_the_same_scores_as_its_run(grammar, tmp_path):
    grammar.save_bundle(tmp_path / "bundle")
    sentences = [("the", "zebra")]
    expected = grammar.score(sentences, surprisal=True)
    assert treequorum.load(tmp_path / "bundle").score(sentences, surprisal=True) == expected


@pytest.mark.parametrize(
    ("words", "expected_words"), [(TOO_LONG, TOO_LONG), (("!", "?"), ())], ids=["long", "empty"]
)
def test_a_sentence_that_the_model_does_not_read_has_no_figures(grammar, words, expected_words):
    before, score, after = grammar.score([("dog",), words, ("dog",)], best=1, surprisal=True)
    assert score == treequorum.Score("2", expected_words, None, "log_probability")
    assert before.log_probability == after.log_probability < 0


def test_a_sentence_that_is_too_long_is_reported_with_its_file_and_line(grammar, tmp_path, caplog):
    path = tmp_path / "long.txt"
    path.write_text("the dog\n" + " ".join(TOO_LONG) + "\n")
    with caplog.at_level(logging.WARNING):
        grammar.score(path)
        _, (tree,) = grammar.sample_trees(path, 1)
    assert f"{path}:2: has 501 words, over the limit of 500; it gets no score" in caplog.messages
    assert "flat trees, which are not samples" in caplog.text
    assert len(tree.constituents) == 1


@pytest.mark.parametrize("family", ["multinomial", "compound", "on-lstm"])
def test_loading_and_scoring_leave_the_random_generators_unchanged(words_run, family, monkeypatch):
    cuda_seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", cuda_seeds.append)  # `torch.manual_seed` calls this.
    cpu_state = torch.get_rng_state()

    treequorum.load(words_run.path).score([("the", "dog")], seed=WORD_FAMILIES.index(family))

    assert torch.equal(torch.get_rng_state(), cpu_state)
    assert cuda_seeds == []


def test_a_lower_bound_does_not_depend_on_the_callers_generator(grammar):
    seed = WORD_FAMILIES.index("compound")
    expected = grammar.score([("the", "dog")], seed=seed)
    torch.rand(1)
    assert grammar.score([("the", "dog")], seed=seed) == expected


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [("simple", {"best": 1}, "no table of rules"), ("dmv", {"surprisal": True}, "no table of rules")],
)
def test_a_figure_that_the_family_lacks_is_an_error(grammar, family, options, message):
    with pytest.raises(TreequorumError, match=f"is a {family} model, which has {message}"):
        grammar.score([("dog",)], seed=WORD_FAMILIES.index(family), **options)


def test_a_model_that_emits_vectors_marks_no_word_and_leaves_the_generator_unchanged(vectors_run):
    cpu_state = torch.get_rng_state()
    (score,) = treequorum.load(vectors_run.path).score([("the", "zebra")])
    assert score.unknown is None
    assert torch.equal(torch.get_rng_state(), cpu_state)


def test_a_counted_lexicon_has_the_relative_frequencies_of_the_seeds_tags(vectors_run):
    trees = map(nltk.Tree.fromstring, vectors_run.get_parses_path(0).read_text().splitlines())
    expected_counts = nltk.FreqDist(pair for tree in trees for pair in tree.pos())
    rules = nltk.PCFG.fromstring(treequorum.load(vectors_run.path).to_nltk_text()).productions()
    probabilities = {(rule.rhs()[0], str(rule.lhs())): rule.prob() for rule in rules if rule.is_lexical()}
    for (word, tag), expected_count in expected_counts.items():
        assert probabilities[word, tag] / probabilities["<unk>", tag] == pytest.approx(expected_count)


def test_a_counted_lexicon_cannot_be_exported_from_a_bundle(vectors_run, tmp_path):
    treequorum.load(vectors_run.path).save_bundle(tmp_path / "bundle")
    with pytest.raises(TreequorumError, match="a bundle never has it; export from the run"):
        treequorum.load(tmp_path / "bundle").to_nltk_text()


def test_a_counted_lexicon_is_not_exported_from_truncated_parses(vectors_run, tmp_path):
    run = Run(shutil.copytree(vectors_run.path, tmp_path / "run"))
    path = run.get_parses_path(0)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(CorruptFileError, match="59 complete sentences"):
        treequorum.load(run.path).to_nltk_text()
