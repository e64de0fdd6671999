"""Progress in a log, and `status`."""

import pytest
from command import invoke_cli
from released import copy_released_runs

import treequorum
from trainer.pipeline.stage import Progress
from trainer.runs.progress import SeedProgress, write_progress_file
from trainer.runs.run import Run
from treequorum.display import progress


@pytest.fixture
def run(tmp_path):
    return Run(copy_released_runs(tmp_path) / "words_run")


def test_a_log_gets_the_first_eta_at_once_and_later_ones_periodically(run, monkeypatch, capsys):
    display = progress.ProgressDisplay(run)
    for seconds, completed_count in [(0, 0), (1, 0), (2, 1), (4, 2), (40, 5)]:
        with monkeypatch.context() as patch:
            patch.setattr(progress.time, "monotonic", lambda seconds=seconds: seconds)
            display.update(Progress("parsing", completed_count, 10))
    expected = ["parsing: 0/10", "parsing: 1/10, ETA 0:00:18", "parsing: 5/10, ETA 0:00:40"]
    assert capsys.readouterr().err.splitlines() == expected


@pytest.mark.parametrize(
    ("stage", "activity"), [("adapt", "preparing the encoder"), ("distill", "distilling")]
)
def test_a_stage_that_trains_one_network_shows_its_steps(run, capsys, stage, activity):
    network = SeedProgress("training", step=50, max_steps=250, seconds_per_step=3)
    write_progress_file(run.get_stage_progress_path(stage), network)
    progress.ProgressDisplay(run).update(Progress(activity, 0, 1))
    assert capsys.readouterr().err == f"{activity}: step 50/250, ETA 0:10:00\n"


def test_the_status_of_a_bundle_has_no_step_counts(run, tmp_path):
    treequorum.export(run.path, tmp_path / "exported")
    assert invoke_cli("status", tmp_path / "exported").stdout.startswith("finished: a bundle")
    assert "best step" in invoke_cli("status", run.path).stdout
