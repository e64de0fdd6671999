"""`refine`, and constraints at parse time, on a toy language."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import conllu
import pytest
from command import invoke_cli, invoke_cli_expecting_error
from local import create_finished_run
from toy import generate_toy_corpus, write_text

import treequorum
from data_store.formats.corpus import read_trees
from data_store.trees import Tree
from trainer.student import refinement

CORPUS = list({sentence.words: sentence for sentence in generate_toy_corpus(90, max_length=8)}.values())
CORRECTED = CORPUS[:20]
HELD_OUT = CORPUS[20:]
OUTSIDE_TREE = "(FRAG-1 (ODD (Name sam)) (Name sam) (Name sam))"
RELATIONS = {"Det": "det", "Adj": "amod"}


def flatten_tree(tree):
    """The annotator has no VP, puts TOP-S over S, and puts NP over a name."""
    phrases = [(0, len(tree.words), "TOP-S"), *(span for span in tree.constituents if span[2] != "VP")]
    phrases = [span for span in phrases if span[1] - span[0] > 1]
    phrases += [(word, word + 1, "NP") for word, tag in enumerate(tree.tags) if tag == "Name"]
    return Tree.from_spans(tree.words, tree.tags, phrases)


def list_relations(sentence):
    pairs = zip(sentence.tree.tags, sentence.heads, strict=True)
    return tuple("root" if head < 0 else RELATIONS.get(tag, "obl:arg") for tag, head in pairs)


def format_conllu(words, heads, tags=None, relations=None):
    head_ids = ["_" if head is None else head + 1 for head in heads]
    columns = zip(words, head_ids, tags or "_" * len(words), relations or "_" * len(words), strict=True)
    return "".join(
        f"{number}\t{word}\t{word.upper()}\t_\t{tag}\t_\t{head}\t{relation}\t_\t_\n"
        for number, (word, head, tag, relation) in enumerate(columns, start=1)
    )


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def hash_files(directory):
    paths = filter(lambda path: path.is_file(), directory.rglob("*"))
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}


@pytest.fixture(scope="module", autouse=True)
def use_small_network():
    with pytest.MonkeyPatch.context() as patch:
        config = refinement._FEW_EXAMPLES_CONFIG
        small_config = replace(config, hidden_size=32, pair_size=32, dropout=0.1, word_dropout=0.1)
        patch.setattr(refinement, "_FEW_EXAMPLES_CONFIG", replace(small_config, input_dropout=0.0))
        patch.setattr(refinement, "_MIN_STEPS", 50)
        patch.setattr(refinement, "_MIN_BATCH_WORDS", 1)
        patch.setattr(refinement, "_LEARNING_RATE", 0.03)
        patch.setattr(refinement, "FOLD_COUNT", 2)
        yield


@pytest.fixture(scope="module")
def source(tmp_path_factory, vectors):
    corpus = [replace(sentence, tree=None, heads=None) for sentence in CORPUS]
    return create_finished_run(tmp_path_factory.mktemp("run"), corpus, encoder=vectors, steps=4, categories=4)


@pytest.fixture(scope="module")
def phrase_grammar(source, tmp_path_factory):
    """Its source has been deleted."""
    directory = tmp_path_factory.mktemp("phrases")
    trees = [*(flatten_tree(sentence.tree) for sentence in CORRECTED), OUTSIDE_TREE]
    shutil.copytree(source.path, directory / "source")
    treequorum.refine(directory / "source", write_lines(directory / "a.trees", trees), directory / "new")
    shutil.rmtree(directory / "source")
    return treequorum.load(directory / "new")


@pytest.fixture(scope="module")
def dependency_refinement(source, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dependencies")
    blocks = [
        format_conllu(sentence.words, sentence.heads, sentence.tree.tags, list_relations(sentence))
        for sentence in CORRECTED
    ]
    hashes = hash_files(source.path)
    path = write_lines(directory / "a.conllu", blocks)
    return directory, hashes, invoke_cli("refine", source.path, path, "--out", directory / "new")


def test_corrected_trees_are_returned_exactly(phrase_grammar):
    expected = [flatten_tree(sentence.tree) for sentence in CORRECTED]
    assert [parse.tree for parse in phrase_grammar.trees[: len(CORRECTED)]] == expected
    assert [parse.tree for parse in phrase_grammar.parse([tree.words for tree in expected])] == expected
    assert str(phrase_grammar.parse(["sam sam sam"])[0]) == OUTSIDE_TREE


def test_other_sentences_get_flat_trees_with_the_annotators_labels_and_unary_chains(phrase_grammar):
    pairs = zip(phrase_grammar.trees[len(CORRECTED) :], HELD_OUT, strict=True)
    is_exact = [parse.tree == flatten_tree(gold.tree) for parse, gold in pairs if len(gold.words) <= 4]
    assert sum(is_exact) > 0.6 * len(is_exact)


def test_parse_agrees_with_the_stored_consensus(phrase_grammar):
    parses = phrase_grammar.parse([sentence.words for sentence in CORPUS])
    assert list(map(str, parses)) == list(map(str, phrase_grammar.trees))


def test_cross_validation_does_not_score_on_training_sentences(phrase_grammar):
    record = phrase_grammar.cross_validation
    assert record.sentences == len(CORRECTED) + 1
    assert record.induced["sentence_f1"] < record.refined["sentence_f1"]
    assert record.refined["labeled_f1"] < 100  # No other sentence has OUTSIDE_TREE's label.


def test_refined_run_works_in_other_commands(phrase_grammar, tmp_path):
    gold = write_lines(tmp_path / "gold.trees", [flatten_tree(sentence.tree) for sentence in CORPUS])
    assert json.loads(invoke_cli("evaluate", phrase_grammar.path, "--gold", gold, "--json").stdout)["f1"] > 80
    assert "refined on 21 sentences" in treequorum.report(phrase_grammar.path).read_text()
    treequorum.export(phrase_grammar.path, tmp_path / "bundle.zip")
    assert invoke_cli("parse", tmp_path / "bundle.zip", input="sam sam sam\n").stdout == OUTSIDE_TREE + "\n"


def test_refining_again_keeps_earlier_corrections_and_replaces_repeated_ones(phrase_grammar, tmp_path):
    flat_tree = Tree.from_spans(CORPUS[0].words, CORPUS[0].tree.tags, [(0, len(CORPUS[0].words), "FLAT")])
    words = next(sentence.words for sentence in HELD_OUT if len(sentence.words) > 4)
    partial_tree = f"(? {words[0]} (ODD {words[1]} {words[2]}) {' '.join(words[3:])})"
    grammar = treequorum.refine(phrase_grammar.path, [flat_tree, partial_tree], tmp_path / "again")
    assert grammar.trees[0].tree == flat_tree
    assert grammar.trees[1].tree == flatten_tree(CORPUS[1].tree)
    (tree,) = (parse.tree for parse in grammar.trees if parse.tree.words == words)
    assert (1, 3, "ODD") in tree.constituents
    assert "?" not in str(tree)
    derivations = json.loads((grammar.path / "run.json").read_text())["derivations"]
    assert [derivation["sentences"] for derivation in derivations] == [21, 22]


def test_dependencies_are_learned_and_returned_with_their_columns(dependency_refinement):
    directory, _, result = dependency_refinement
    parses = treequorum.load(directory / "new").trees
    is_exact = [
        (parse.heads, parse.relations, parse.tree.tags)
        == (sentence.heads, list_relations(sentence), sentence.tree.tags)
        for parse, sentence in zip(parses, CORPUS, strict=True)
    ]
    assert all(is_exact[: len(CORRECTED)])
    assert sum(is_exact[len(CORRECTED) :]) > len(HELD_OUT) / 2
    first_sentence = conllu.parse((directory / "new" / "consensus.conllu").read_text())[0]
    assert [token["lemma"] for token in first_sentence] == [word.upper() for word in CORPUS[0].words]
    assert "LAS" in result.stdout


def test_suggestions_are_new_sentences_that_refine_accepts(dependency_refinement, tmp_path):
    run_path = dependency_refinement[0] / "new"
    suggested = [sentence.words for sentence in read_trees([run_path / "suggestions.conllu"])]
    assert set(suggested) == {sentence.words for sentence in HELD_OUT}  # They are within the word count.
    path = write_lines(tmp_path / "b.conllu", (run_path / "suggestions.conllu").read_text().split("\n\n")[:1])
    grammar = treequorum.refine(run_path, path, tmp_path / "next")
    assert grammar.cross_validation.sentences == len(CORRECTED) + 1


def test_source_run_is_unchanged(source, dependency_refinement):
    _, hashes, _ = dependency_refinement
    assert hash_files(source.path) == hashes


@pytest.mark.parametrize("kind", ["induced", "refined"])
def test_parse_keeps_partial_heads_even_if_they_cross(kind, source, dependency_refinement, tmp_path):
    run_path = source.path if kind == "induced" else dependency_refinement[0] / "new"
    words = ("the", "dog", "sees", "sam")
    path = write_lines(tmp_path / "a.conllu", [format_conllu(words, (2, 3, None, None))])
    invoke_cli("parse", run_path, path, "--keep-heads", "--out", tmp_path / "b.conllu")
    (sentence,) = read_trees([tmp_path / "b.conllu"])
    assert sentence.heads[:2] == (2, 3)
    assert sentence.heads[2:] in [(-1, 2), (3, -1)]


@pytest.mark.parametrize("kind", ["induced", "refined"])
def test_parse_keeps_brackets_and_fills_in_the_rest(kind, source, phrase_grammar):
    run_path = source.path if kind == "induced" else phrase_grammar.path
    text = "(? the (ODD dog (Mine sees)) sam near the big cat)\n"
    record = json.loads(invoke_cli("parse", run_path, "--keep-brackets", "--json", input=text).stdout)
    assert {"start": 1, "end": 3, "label": "ODD", "support": 1.0} in record["spans"]
    assert record["tags"][2] == "Mine"
    assert len({(span["start"], span["end"]) for span in record["spans"]}) >= (7 if kind == "induced" else 3)


@pytest.mark.parametrize("kind", ["no encoder", "dropped punctuation", "no store", "version 0.1.0"])
def test_other_kinds_of_run_can_be_refined_on_one_sentence(kind, source, transformer, tmp_path, monkeypatch):
    monkeypatch.setattr(refinement, "_MIN_STEPS", 1)
    path = tmp_path / "source"
    if kind == "no store":
        shutil.copytree(source.path, path, ignore=shutil.ignore_patterns("store"))
    elif kind == "version 0.1.0":
        shutil.copytree(Path(__file__).parents[3] / "fixtures" / "release_0_1" / "words_run", path)
    else:
        corpus = [replace(gold, words=(",", *gold.words, "."), tree=None, heads=None) for gold in CORPUS[:12]]
        settings = {"model": "multinomial"} if kind == "no encoder" else {"encoder": transformer}
        create_finished_run(path, corpus, steps=2, categories=4, drop_punctuation=True, **settings)
    words = treequorum.load(path).trees[0].tree.words
    tree = Tree.from_spans(words, ["T"] * len(words), [(0, len(words), "S")])
    grammar = treequorum.refine(path, [tree], tmp_path / "new")
    assert grammar.trees[0].tree == tree
    assert grammar.cross_validation is None
    assert set(grammar.parse(["the dog , sees sam"])[0].tree.tags) == {"T"}


def test_keep_flags_refuse_plain_text(source, tmp_path):
    path = write_text(tmp_path / "a.txt", CORPUS[:1])
    assert f"{path}:1: --keep-heads needs" in invoke_cli_expecting_error(
        "parse", source.path, path, "--keep-heads"
    )


GOOD_BLOCK = format_conllu("ab", (1, -1)) + "\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.conllu": GOOD_BLOCK + format_conllu("abc", (1, 0, None))}, "a.conllu:4: the heads"),
        ({"a.trees": "(? (A a b) c)\n(? a (A b c))\n"}, "a.trees:2: the brackets around 'b c' cross"),
        ({"a.trees": "(S (A a) (B b))\n(S (A a) (B b)\n"}, "a.trees:2:"),
        ({"a.trees": "(S (A a) (B b))\n" + GOOD_BLOCK}, "a.trees:2:"),
        ({"a.conllu": GOOD_BLOCK + "(S (A a) (B b))\n"}, "a.conllu:4:"),
        ({"a.conllu": GOOD_BLOCK + "(S (A a))\n"}, "a.conllu:4:"),
        ({"a.trees": "(S (A a) (B b))\n", "b.conllu": GOOD_BLOCK}, "b.conllu:1: has dependencies"),
        ({"a.conllu": format_conllu("ab", (None, None))}, "a.conllu:1: no sentence has"),
    ],
)
def test_bad_input_is_refused_with_its_location(source, tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert expected in invoke_cli_expecting_error("refine", source.path, *files, "--out", "new", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(files)


def test_out_must_be_new_and_outside_the_source(source, phrase_grammar):
    for out, message in ((phrase_grammar.path, "already exists"), (source.path / "new", "is inside the run")):
        with pytest.raises(treequorum.TreequorumError, match=message):
            treequorum.refine(source.path, [OUTSIDE_TREE], out)
