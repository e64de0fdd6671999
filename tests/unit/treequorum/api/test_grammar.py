"""Parsing, scoring, sampling and exporting with a finished run."""

import csv
import json
import math
from dataclasses import replace

import conllu
import nltk
import pytest
from command import invoke_cli
from local import create_finished_run
from toy import generate_toy_corpus

import treequorum
from data_store.formats.corpus import read_corpus

CORPUS = generate_toy_corpus(120, max_length=8)
SENTENCES = [sentence.words for sentence in CORPUS[:6]]
SPECIAL_TOKENS = ("=SUM(A1)", "<script>", "(", '"', "it's", "\"'", "dog")
SMALL_SETTINGS = {"steps": 8, "categories": 4, "batch_words": 60}
WORD_MODELS = {
    "multinomial": {"model": "multinomial"},
    "neural": {"model": "neural", "preterminals": 3, "embedding": 8},
    "depth 1": {"model": "multinomial", "depth": 1},
}


def build_unannotated_sentence(words):
    return replace(CORPUS[0], words=words, tree=None, heads=None)


@pytest.fixture(scope="module")
def word_grammar(tmp_path_factory):
    corpus = [*CORPUS, *[build_unannotated_sentence(SPECIAL_TOKENS)] * 2]
    run = create_finished_run(
        tmp_path_factory.mktemp("words"), corpus, 2, model="multinomial", **SMALL_SETTINGS
    )
    return treequorum.load(run.path)


@pytest.fixture(scope="module")
def vector_grammar(tmp_path_factory, transformer):
    run = create_finished_run(
        tmp_path_factory.mktemp("vectors"), CORPUS, 2, encoder=transformer, **SMALL_SETTINGS
    )
    return treequorum.load(run.path)


@pytest.mark.parametrize("name", WORD_MODELS)
def test_nltk_computes_the_same_best_trees_and_probabilities_from_the_export(name, tmp_path):
    run = create_finished_run(tmp_path, CORPUS, **SMALL_SETTINGS, **WORD_MODELS[name])
    grammar = treequorum.load(run.path)
    parser = nltk.ViterbiParser(nltk.PCFG.fromstring(grammar.to_nltk_text()), max_time=None)
    for words, score in zip(SENTENCES, grammar.score(SENTENCES, best=40, surprisal=True), strict=True):
        best_log_posterior = score.best_trees[0][0]
        tied_trees = [
            tree.to_nltk()
            for log_posterior, tree in score.best_trees
            if log_posterior > best_log_posterior - 1e-7
        ]
        (nltk_tree,) = parser.parse(words)
        for node in nltk_tree.subtrees():
            node.set_label(node.label().partition("_")[0])
        assert nltk.Tree.convert(nltk_tree[0]) in tied_trees
        # Surprisal is conditioned on a finite tree, as is an exported grammar with a depth bound.
        conditional_log_probability = -sum(score.surprisal) * math.log(2)
        log_probability = conditional_log_probability if name == "depth 1" else score.log_probability
        assert math.log(nltk_tree.prob()) == pytest.approx(log_probability + best_log_posterior, abs=1e-6)
        assert conditional_log_probability >= score.log_probability - 1e-9


def test_vector_emissions_give_densities_and_a_counted_lexicon(vector_grammar):
    assert {score.kind for score in vector_grammar.score(SENTENCES)} == {"log_density"}
    parser = nltk.ViterbiParser(nltk.PCFG.fromstring(vector_grammar.to_nltk_text()), max_time=None)
    assert next(parser.parse(["the", "<unk>", "will", "run"])).label() == "ROOT"


def test_vector_emissions_give_no_surprisal_and_no_new_sentences(vector_grammar):
    with pytest.raises(treequorum.TreequorumError, match="emits vectors"):
        vector_grammar.score(SENTENCES, surprisal=True)
    with pytest.raises(treequorum.TreequorumError, match="emits vectors"):
        vector_grammar.sample(1)


def test_a_bundle_parses_as_its_run_does(vector_grammar, tmp_path):
    vector_grammar.save_bundle(tmp_path / "bundle")
    assert not list(tmp_path.rglob("*.h5"))
    parses = treequorum.parse(tmp_path / "bundle", [sentence.words for sentence in CORPUS])
    assert parses == vector_grammar.trees


def test_a_random_seed_makes_samples_reproducible(word_grammar):
    samples = word_grammar.sample(20, random_seed=1)
    assert samples == word_grammar.sample(20, random_seed=1)
    assert samples != word_grammar.sample(20, random_seed=2)
    assert all(tuple(tree.to_nltk().leaves()) == tree.words for tree in samples)


def test_sampled_trees_differ_and_keep_the_words(word_grammar):
    (trees,) = word_grammar.sample_trees([SENTENCES[0]], 50, random_seed=0)
    assert {tree.words for tree in trees} == {SENTENCES[0]}
    assert len(set(trees)) > 1


def test_special_tokens_stay_text_in_every_output(word_grammar, tmp_path):
    line = " ".join(SPECIAL_TOKENS) + "\n"
    invoke_cli("parse", word_grammar.path, "--out", tmp_path / "out.trees", input=line)
    assert read_corpus([tmp_path / "out.trees"])[0].words == SPECIAL_TOKENS

    record = json.loads(invoke_cli("parse", word_grammar.path, "--json", input=line).stdout)
    assert record["id"] == "1"
    assert tuple(record["words"]) == SPECIAL_TOKENS
    assert set(record["spans"][0]) == {"start", "end", "label", "support"}

    table = invoke_cli("score", word_grammar.path, "--surprisal", input=line).stdout.splitlines()
    table_words = [row["word"] for row in csv.DictReader(table, dialect="excel-tab")]
    assert table_words == ["'=SUM(A1)", *SPECIAL_TOKENS[1:], "</s>"]

    exported_grammar = nltk.PCFG.fromstring(word_grammar.to_nltk_text())
    exported_grammar.check_coverage(["=sum(a1)", *SPECIAL_TOKENS[1:5], '"-U0027-'])
    assert "&lt;script&gt;" in word_grammar.parse([SPECIAL_TOKENS])[0]._repr_svg_()


def test_raw_prose_is_split_into_sentences_and_words(word_grammar):
    parses = word_grammar.parse(["The dog will run. A cat,\ntoo!"], raw=True)
    assert [parse.tree.words for parse in parses] == [
        ("The", "dog", "will", "run", "."),
        ("A", "cat", ",", "too", "!"),
    ]


def test_parses_keep_treebank_identifiers(word_grammar, tmp_path):
    (tmp_path / "a.conllu").write_text("# sent_id = first\n1\tdog\t_\t_\t_\t_\t0\t_\t_\t_\n")
    assert [parse.identifier for parse in word_grammar.parse(tmp_path / "a.conllu")] == ["first"]


def test_dependency_models_write_conllu_that_evaluate_scores(tmp_path):
    corpus = [*CORPUS, build_unannotated_sentence(("!",)), build_unannotated_sentence(("a", ",", "dog"))]
    sentences = [sentence.words for sentence in corpus]
    run = create_finished_run(
        tmp_path / "run",
        corpus,
        3,
        model="dmv,bilexicalized,multinomial",
        drop_punctuation=True,
        **SMALL_SETTINGS,
    )
    assert not run.get_dependencies_path(2).exists()
    for seed in (None, 0, 1):
        text = run.get_dependencies_path(seed).read_text()
        trees = conllu.parse(text)
        assert [tuple(token["form"] for token in tree) for tree in trees] == sentences
        assert all([token["head"] for token in tree].count(0) == 1 for tree in trees)
        parses = treequorum.parse(run.path, sentences, seed=seed)
        assert "".join(parse.to_conllu() + "\n" for parse in parses) == text

    # The gold heads are those of the toy grammar, and the expected score is counted independently.
    gold_trees = conllu.parse(run.get_dependencies_path().read_text())[: len(CORPUS)]
    matches = []
    for tree, sentence in zip(gold_trees, CORPUS, strict=True):
        for token, gold_head in zip(tree, sentence.heads, strict=True):
            matches.append(token["head"] == gold_head + 1)
            token["head"] = gold_head + 1
    (tmp_path / "gold.conllu").write_text("".join(tree.serialize() for tree in gold_trees))
    assert 0 < sum(matches) < len(matches)
    scores = treequorum.evaluate(run.path, tmp_path / "gold.conllu")
    assert scores["attachment"]["directed"] == pytest.approx(100 * sum(matches) / len(matches))
