"""Starting and resuming runs through the command, with the stages run in this process."""

import json
import shutil

import pytest
from command import invoke_cli, invoke_cli_expecting_error
from released import copy_released_runs
from toy import generate_toy_corpus, write_text

import treequorum
from trainer.pipeline.executor import LocalExecutor
from trainer.pipeline.registry import run_pipeline
from trainer.runs.run import Run
from treequorum.api import induction

CORPUS = generate_toy_corpus(60, max_length=9)
SMALL = ["--steps", 3, "--set", "categories=4"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, vectors):
    monkeypatch.setattr(induction, "launch_job", lambda job, *_: run_pipeline(job.stages, LocalExecutor()))
    monkeypatch.chdir(tmp_path)
    write_text(tmp_path / "corpus.txt", CORPUS)
    write_text(tmp_path / "dev.txt", generate_toy_corpus(10, seed=1))
    shutil.copy(vectors, tmp_path / "toy.vec")
    return tmp_path


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_trained_run_accepts_no_change_but_more_seeds(home):
    induce = ["induce", "corpus.txt", "--out", "run", "--encoder", "toy.vec", *SMALL]
    invoke_cli(*induce, "--seeds", 2)
    expected = read_files(home / "run")
    assert "--seeds 1 is lower" in invoke_cli_expecting_error(*induce, "--seeds", 1)
    assert "--seeds 1 is lower" in invoke_cli_expecting_error("train", "run", "--seeds", 1)
    assert "training.steps=3, not 21" in invoke_cli_expecting_error(*induce, "--steps", 21)
    assert "other sentences" in invoke_cli_expecting_error(*induce, "dev.txt")
    assert "another --dev" in invoke_cli_expecting_error(*induce, "--dev", "dev.txt")
    assert "is not a run" in invoke_cli_expecting_error(*induce, "--out", ".")
    assert "omit --out" in invoke_cli_expecting_error("train", "run", "--out", "other")
    assert read_files(home / "run") == expected

    kept_paths = [*home.glob("run/seed-*/model*"), *home.glob("run/store/*/*.h5")]
    modification_times = [path.stat().st_mtime_ns for path in kept_paths]
    invoke_cli("train", "run", "--seeds", 3)
    assert [path.stat().st_mtime_ns for path in kept_paths] == modification_times
    assert "over 3 of 3 seeds" in invoke_cli("status", "run").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.txt"], "absent.txt: No such file"),
        (["/dev/null"], "no sentences"),
        (["corpus.txt", "--set", "nonsense=1"], "unknown setting 'nonsense'"),
        (["corpus.txt", "--encoder", "no/such/encoder"], "encoder 'no/such/encoder'"),
        (["corpus.txt", "--strategy", "fsdp"], "unknown strategy 'fsdp'"),
        (["corpus.txt", "--zero-stage", 3], "--zero-stage has no effect"),
        (["corpus.txt", "--seeds", 0], "seeds must be"),
        (["long.txt", "--max-length", 2], "no sentence has 2 to 2 words"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing_behind(home, arguments, message):
    (home / "long.txt").write_text("the dog will sleep\n")
    assert message in invoke_cli_expecting_error("induce", *arguments, "--out", "refused")
    assert not (home / "refused").exists()


def test_embed_takes_the_length_limit_that_its_error_names(home):
    (home / "long.txt").write_text("the dog " * 21)
    embed = ["embed", "long.txt", "--out", "run", "--encoder", "toy.vec"]
    assert "--max-length" in invoke_cli_expecting_error(*embed)
    assert invoke_cli(*embed, "--max-length", 42).stdout.startswith("42 words")


def test_induce_says_how_many_sentences_it_trains_on():
    short_count = sum(len(sentence.words) <= 4 for sentence in CORPUS)
    result = invoke_cli("embed", "corpus.txt", "--out", "run", "--encoder", "toy.vec", "--max-length", 4)
    assert f"training on {short_count} of 60 sentences" in result.stderr


def test_train_finds_a_relative_encoder_from_another_directory_and_takes_dev(home):
    invoke_cli("embed", "corpus.txt", "--out", "run", "--encoder", "toy.vec")
    (home / "elsewhere").mkdir()
    invoke_cli("train", "../run", "--dev", "../dev.txt", "--seeds", 1, *SMALL, cwd=home / "elsewhere")
    assert len(Run(home / "run").store.held_out) == 1
    assert treequorum.status(home / "run")["state"] == "finished"
    assert treequorum.train(home / "run", seeds=2).seeds == [0, 1]
    invoke_cli("induce", "corpus.txt", "--out", "run", "--encoder", "toy.vec", "--dev", "dev.txt", *SMALL)


def test_a_trained_run_accepts_a_moved_encoder_but_not_a_different_one(home):
    invoke_cli("induce", "corpus.txt", "--out", "run", "--encoder", "toy.vec", "--seeds", 1, *SMALL)
    (home / "toy.vec").rename("moved.vec")
    assert "with --encoder" in invoke_cli_expecting_error("train", "run")
    assert "different encoder" in invoke_cli_expecting_error("train", "run", "--encoder", "dev.txt")
    invoke_cli("train", "run", "--encoder", "moved.vec", "--seeds", 2)
    assert treequorum.parse("run", home / "corpus.txt") == treequorum.load("run").trees


@pytest.mark.parametrize("options", [["--model", "multinomial"], ["--config", "dimi"]])
def test_train_keeps_the_length_limit_of_embed(home, options):
    invoke_cli("embed", "corpus.txt", "--out", "run", "--encoder", "toy.vec", "--max-length", 4)
    invoke_cli("train", "run", *options, "--seeds", 1, *SMALL)
    settings = Run(home / "run").manifest.settings
    assert settings.model == "multinomial"
    assert settings.training.max_length == 4


def test_the_input_options_of_train_apply_only_to_dev(home):
    invoke_cli("embed", "corpus.txt", "--out", "run", "--encoder", "toy.vec")
    (home / "dev.csv").write_text('id,body\n1,"the dog, too."\n')
    treequorum.train("run", dev="dev.csv", text_column="body", tokenize=True, seeds=1, steps=3, categories=4)
    (shard,) = Run(home / "run").store.held_out
    assert [sentence.words for sentence in shard.read_sentences()] == [("the", "dog", ",", "too", ".")]
    assert "no effect" in invoke_cli("train", "run", "--tokenize").stderr


def test_a_shared_store_is_read_without_being_named_but_never_written(home):
    invoke_cli("embed", "corpus.txt", "--out", "run", "--encoder", "toy.vec", "--store", "shared")
    invoke_cli("train", "run", "--seeds", 1, *SMALL)
    assert not (home / "run/store").exists()

    next(home.glob("shared/*/shard-00000.h5")).unlink()
    expected = read_files(home / "shared")
    assert "embedding inside the run" in invoke_cli("train", "run").stderr
    assert read_files(home / "shared") == expected
    assert list(home.glob("run/store/*/shard-00000.h5"))


@pytest.mark.parametrize("store", ["../victim/name", "store/../../victim/name", "{home}/victim/name"])
def test_no_command_writes_where_the_stored_store_path_points(home, store):
    induce = ["induce", "corpus.txt", "--out", "run", "--encoder", "toy.vec", "--seeds", 1, *SMALL]
    invoke_cli(*induce)
    manifest = json.loads((home / "run/run.json").read_text())
    (home / "run/run.json").write_text(json.dumps(manifest | {"store": store.format(home=home)}))
    assert "has no store" in invoke_cli_expecting_error("train", "run")
    invoke_cli(*induce)
    assert not (home / "victim").exists()


def test_a_spreadsheet_gives_the_trees_of_its_plain_lines(home):
    lines = [f"{' '.join(sentence.words)}, again." for sentence in CORPUS]
    rows = [f'{number};"{line}"' for number, line in enumerate(lines)]
    (home / "lines.txt").write_text("\n".join(lines))
    (home / "table.csv").write_bytes("\r\n".join(["id;text", *rows]).encode("utf-8-sig"))
    for name in ("lines.txt", "table.csv"):
        invoke_cli(
            "induce", name, "--tokenize", "--out", name[:5], "--encoder", "toy.vec", "--seeds", 1, *SMALL
        )
    assert (home / "table/consensus.trees").read_text() == (home / "lines/consensus.trees").read_text()
    assert treequorum.load("table").trees[0].tree.words[-3:] == (",", "again", ".")


def test_an_overlong_line_gets_a_flat_tree_and_the_others_are_parsed(home):
    (home / "long.txt").write_text("the dog sees a cat\n" + "dog " * 501 + "\nkim will run\n")
    result = invoke_cli("induce", "long.txt", "--out", "run", "--encoder", "toy.vec", "--seeds", 2, *SMALL)
    assert "long.txt:2" in result.stderr
    assert [len(parse.tree.constituents) for parse in treequorum.load("run").trees] == [4, 1, 2]


def test_the_command_that_started_a_released_run_resumes_it(home):
    run = Run(copy_released_runs(home / "released") / "stopped_run")
    sentences = [sentence.words for sentence in run.store.shards[0].read_sentences()]
    grammar = treequorum.induce(sentences, run.path, encoder=home / "released" / "toy.vec", steps=12)
    assert grammar.seeds == [0, 1]
    assert Run(run.path).manifest.settings.model == "flow,flow"
