import json
import shutil
from pathlib import Path

import pytest
from command import invoke_cli, invoke_cli_expecting_error

import treequorum
from data_store.formats.conllu import format_dependencies
from data_store.trees import Tree

LEFT_TREE = "(S (NP (D the) (N café)) (V opens))"
RIGHT_TREE = "(S (D the) (VP (N café) (V opens)))"
FINISHED_RUN = Path(__file__).parents[3] / "fixtures" / "release_0_1" / "words_run"


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("left.trees").write_text(LEFT_TREE + "\n")
    Path("right.trees").write_text(RIGHT_TREE + "\n")
    Path("plain.txt").write_text("the  café opens\n")
    sentences = [
        format_dependencies(
            ["an", "owl", "("], ["DET", "NOUN", "PUNCT"], [1, -1, 1], "1", confidences=[1] * 3
        ),
        format_dependencies(["alone"], ["A"], [-1], "2"),
    ]
    Path("gold.conllu").write_text("\n".join(sentences))


@pytest.fixture
def run():
    """A finished run, and `flat.trees`: its sentences without inner constituents."""
    shutil.copytree(FINISHED_RUN, "run")
    trees = treequorum.aggregate("run")
    flat_trees = (Tree.from_spans(tree.words, tree.tags, []) for tree in trees)
    Path("flat.trees").write_text("".join(f"{tree}\n" for tree in flat_trees))
    return Path("run")


def evaluate_as_json(*arguments):
    return json.loads(invoke_cli("evaluate", *arguments, "--json").stdout)


def test_evaluate_prints_a_table_and_the_comparison():
    output = invoke_cli("evaluate", "right.trees", "--gold", "left.trees", "--against", "left.trees").stdout
    assert "predicted 50.0 50.0 50.0 50.0 50.0" in " ".join(output.split())
    assert "right-branching" in output
    assert "recall against the other parser: -50.0" in output


def test_evaluate_json_has_the_labelled_scores():
    scores = evaluate_as_json("right.trees", "--gold", "left.trees")
    assert scores["labeled_f1"] == 50
    assert scores["recall_by_label"] == {"NP": 0, "S": 100}


def test_gold_format_overrides_format_for_the_treebank():
    Path("capitals.trees").write_text("(THE (CAFÉ OPENS))\n")
    formats = ["--format", "unlabeled-trees", "--gold-format", "labeled-trees"]
    assert evaluate_as_json("capitals.trees", "--gold", "left.trees", *formats)["recall"] == 50


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate left.trees --gold left.trees --against left.trees --against right.trees", "2 times"),
        ("evaluate left.trees --gold plain.txt", "plain text and has no trees"),
        ("aggregate left.trees right.trees --method tree-average --flatten", "--flatten applies only"),
        ("aggregate left.trees right.trees --out figure.svg", "cannot write .svg"),
        ("aggregate left.trees right.trees --out right.trees", "also an input"),
        ("convert gold.conllu --out gold.conllu", "also an input"),
        ("convert left.trees --out left.trees", "also an input"),
        ("convert gold.conllu --out draft.conllu", "cannot write .conllu"),
        ("convert gold.conllu --to text --out words.trees", "conflicting output formats"),
        ("convert gold.conllu --to text --max-length 5", "--max-length applies only"),
        ("convert left.trees --max-length 5", "--max-length applies only"),
        ("convert plain.txt --to trees", "plain text and has no trees"),
    ],
)
def test_invalid_commands_are_refused_and_change_no_file(command, message):
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in invoke_cli_expecting_error(*command.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents


def test_encoding_is_not_applied_to_the_files_of_a_run(run):
    Path("utf16.trees").write_text(Path("flat.trees").read_text(), encoding="utf-16")
    for predicted in (run, run / "consensus.trees"):
        expected = evaluate_as_json(predicted, "--gold", "flat.trees", "--against", run)
        actual = evaluate_as_json(
            predicted, "--gold", "utf16.trees", "--against", run, "--encoding", "utf-16"
        )
        assert actual == expected
    assert expected["precision"] < 100

    merged = invoke_cli("aggregate", run, "utf16.trees", "--encoding", "utf-16").stdout
    assert merged == invoke_cli("aggregate", run, "flat.trees").stdout
    assert "no effect" in invoke_cli("aggregate", run, "--encoding", "utf-16").stderr


@pytest.mark.parametrize(
    ("file_name", "command"),
    [
        ("consensus.trees", "aggregate run"),
        ("consensus.trees", "evaluate run --gold flat.trees"),
        ("consensus.trees", "evaluate run/consensus.trees --gold flat.trees"),
        ("consensus.trees", "evaluate flat.trees --gold flat.trees --against run"),
        ("pioc.trees", "aggregate run --method pioc"),
        ("seed-00/parses.trees", "aggregate run --method tree-average"),
        ("seed-00/parses.trees", "evaluate run --gold flat.trees"),
    ],
)
def test_a_run_file_cut_at_a_line_end_is_refused(run, file_name, command):
    lines = (run / file_name).read_text().splitlines(keepends=True)
    (run / file_name).write_text("".join(lines[:-1]))
    assert f"{file_name}: is damaged" in invoke_cli_expecting_error(*command.split())


def test_aggregate_accepts_empty_parses_and_non_projective_heads():
    Path("empty.trees").write_text("(())\n")
    Path("crossing.conllu").write_text(format_dependencies(["the", "café", "opens"], "DNV", [2, -1, 1], "1"))
    (tree,) = treequorum.aggregate(["empty.trees", "crossing.conllu", "right.trees"])
    assert [constituent[:2] for constituent in tree.constituents] == [(0, 3), (1, 3)]


def test_aggregate_accepts_an_iterator_of_paths():
    assert treequorum.aggregate(Path().glob("*.trees")) == treequorum.aggregate(list(Path().glob("*.trees")))


def test_convert_goes_from_dependencies_to_trees_to_text():
    result = invoke_cli("convert", "gold.conllu", "--out", "gold.trees")
    assert Path("gold.trees").read_text() == "(X (DET an) (NOUN owl) (PUNCT -LRB-))\n"
    assert "1 too short or long" in result.stderr
    assert invoke_cli("convert", "gold.conllu").stdout == Path("gold.trees").read_text()
    assert invoke_cli("convert", "gold.trees").stdout == "an owl (\n"
    assert invoke_cli("convert", "gold.conllu", "--to", "text").stdout == "an owl (\nalone\n"


def test_convert_reads_plain_text_and_tables():
    assert invoke_cli("convert", "plain.txt").stdout == "the café opens\n"
    assert invoke_cli("convert", "-", input="owls  hoot\n").stdout == "owls hoot\n"
    Path("table.csv").write_text('id,body\n1,"Owls hoot, rats run."\n')
    result = invoke_cli("convert", "table.csv", "--text-column", "body", "--tokenize")
    assert result.stdout == "Owls hoot , rats run .\n"


def test_convert_keeps_an_empty_parse_in_trees_but_not_in_text():
    Path("gaps.trees").write_text(f"(())\n{LEFT_TREE}\n")
    assert treequorum.convert("gaps.trees", to="trees") == ["(())", LEFT_TREE]
    assert treequorum.convert("gaps.trees") == ["the café opens"]


def test_convert_in_python_writes_out_but_never_an_input():
    assert treequorum.convert(["gold.conllu"], "words.txt") == ["an owl (", "alone"]
    assert Path("words.txt").read_text() == "an owl (\nalone\n"
    with pytest.raises(treequorum.TreequorumError, match="also an input"):
        treequorum.convert("plain.txt", "plain.txt")
