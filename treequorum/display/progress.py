"""The progress table: live while a command runs, and once for `status`."""

import math
import time
from datetime import timedelta
from operator import itemgetter
from types import TracebackType

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from trainer.pipeline.adapt import AdaptStage
from trainer.pipeline.distill import DistillStage
from trainer.pipeline.stage import Progress
from trainer.pipeline.train import TrainStage
from trainer.runs.ensemble_metadata import is_finished, read_ensemble_metadata
from trainer.runs.progress import SeedProgress, read_progress, read_progress_file
from trainer.runs.run import Run
from treequorum.display.derivation import describe_derivation

_REDRAW_INTERVAL_SECONDS = 0.5
_LOG_INTERVAL_SECONDS = 30
_SINGLE_NETWORK_STAGES = {AdaptStage.activity: "adapt", DistillStage.activity: "distill"}


class ProgressDisplay:
    """Draws on standard error. If that is not a terminal, it writes periodic lines and the final table."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._activity = ""
        self._activity_start_time = time.monotonic()
        self._next_update_time = -math.inf
        self._next_log_time = -math.inf
        self._has_logged_eta = False
        self._has_trained = False

    def __enter__(self) -> "ProgressDisplay":
        self._live.start()
        return self

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._live.stop()
        if self._has_trained:
            self._console.print(_build_seed_table(self._run, _read_all_progress(self._run), is_running=False))

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.activity != self._activity:
            self._activity = progress.activity
            self._activity_start_time = now
            self._next_log_time = now
            self._has_trained |= progress.activity == TrainStage.activity
        elif now < self._next_update_time:
            return
        seeds = _read_all_progress(self._run) if self._has_trained else []
        self._next_update_time = now + _REDRAW_INTERVAL_SECONDS
        headline, eta = self._describe_progress(progress, seeds, now - self._activity_start_time)
        if eta is not None:
            headline.append(f", ETA {_format_duration(eta)}")
        if self._console.is_terminal or self._console.is_jupyter:
            table = _build_seed_table(self._run, seeds, is_running=True) if seeds else ""
            self._live.update(Group(headline, table), refresh=True)
        else:
            self._log_headline(headline, eta is not None, now)

    def _log_headline(self, headline: Text, has_eta: bool, now: float) -> None:
        """Print an activity's first line and its first ETA at once, and later lines periodically."""
        if now >= self._next_log_time or (has_eta and not self._has_logged_eta):
            self._console.print(headline, soft_wrap=True)
            self._next_log_time = now + _LOG_INTERVAL_SECONDS
            self._has_logged_eta = has_eta

    def _describe_progress(
        self, progress: Progress, seeds: list[SeedProgress], elapsed_seconds: float
    ) -> tuple[Text, float | None]:
        """Return the activity with its count, and the remaining seconds if they can be estimated."""
        if progress.activity == TrainStage.activity:
            ended_count = sum(seed.state in ("done", "failed") for seed in seeds)
            headline = Text(f"{progress.activity}: {ended_count}/{len(seeds)} seeds")
            return headline, _estimate_training_seconds(self._run, seeds)
        stage_name = _SINGLE_NETWORK_STAGES.get(progress.activity)
        network = read_progress_file(self._run.get_stage_progress_path(stage_name)) if stage_name else None
        if network and network.max_steps and network.seconds_per_step:
            headline = Text(f"{progress.activity}: step {network.step}/{network.max_steps}")
            return headline, (network.max_steps - network.step) * network.seconds_per_step
        if not progress.total:
            return Text(progress.activity), None
        headline = Text(f"{progress.activity}: {progress.completed}/{progress.total}")
        if not progress.completed:
            return headline, None
        return headline, elapsed_seconds * (progress.total - progress.completed) / progress.completed


def render_status(run: Run) -> RenderableType:
    derivation = describe_derivation(run)
    if is_finished(run) and _is_bundle(run):
        seed_count = len(read_ensemble_metadata(run).seeds)
        origin = derivation or f"the consensus of {seed_count} {run.manifest.settings.model} seeds"
        return Text(f"finished: a bundle, whose trees are {origin}")
    seeds = _read_all_progress(run)
    is_running = run.is_locked
    if is_running:
        headline = f"running, training ETA {_format_duration(_estimate_training_seconds(run, seeds))}"
    elif is_finished(run):
        merged_count = len(read_ensemble_metadata(run).seeds)
        headline = f"finished: the consensus is over {merged_count} of {len(seeds)} seeds"
        if derivation:
            headline += f"; the trees are {derivation}"
    else:
        headline = f"stopped; `treequorum train {run.path}` resumes it"
    errors = [
        Text(f"seed {seed} failed: {progress.error}")
        for seed, progress in enumerate(seeds)
        if progress.state == "failed"
    ]
    return Group(Text(headline), _build_seed_table(run, seeds, is_running), *errors)


def _is_bundle(run: Run) -> bool:
    return not run.spans_path.exists() and not any(
        run.get_progress_path(seed).exists() for seed in range(run.manifest.seeds)
    )


def _build_seed_table(run: Run, seeds: list[SeedProgress], is_running: bool) -> Table:
    """Likelihoods are not shown: seeds that read different vectors have different scales."""
    table = Table("seed", "model", "state", "step", "best step", "ETA", box=box.SIMPLE_HEAD)
    for seed, progress in enumerate(seeds):
        settings = run.manifest.settings.get_seed_settings(seed)
        state = "stopped" if progress.state == "training" and not is_running else progress.state
        max_steps = _get_max_steps(run, seed, seeds)
        remaining_seconds = (max_steps - progress.step) * (progress.seconds_per_step or 0)
        table.add_row(
            str(seed),
            settings.model,
            state,
            f"{progress.step}/{max_steps}" if progress.step or state != "done" else "",
            str(max(progress.checks, key=itemgetter(1))[0]) if progress.checks else "",
            _format_duration(remaining_seconds or None) if state == "training" else "",
        )
    return table


def _get_max_steps(run: Run, seed: int, seeds: list[SeedProgress]) -> int:
    """Return the last step of `seed`. A waiting seed is assumed to take as many as others of its family."""
    settings = run.manifest.settings
    family_seeds = seeds[seed % len(settings.families) :: len(settings.families)]
    known_counts = (progress.max_steps for progress in (seeds[seed], *family_seeds) if progress.max_steps)
    return next(known_counts, settings.get_seed_settings(seed).training.steps)


def _read_all_progress(run: Run) -> list[SeedProgress]:
    return [read_progress(run, seed) for seed in range(run.manifest.seeds)]


def _estimate_training_seconds(run: Run, seeds: list[SeedProgress]) -> float | None:
    """Return the remaining time if no seed stops early, or None before any step has been timed."""
    step_times = [progress.seconds_per_step for progress in seeds if progress.seconds_per_step]
    if not step_times:
        return None
    remaining_steps = sum(
        _get_max_steps(run, seed, seeds) - progress.step
        for seed, progress in enumerate(seeds)
        if progress.state in ("waiting", "training")
    )
    running_count = max(1, sum(progress.state == "training" for progress in seeds))
    return remaining_steps * sum(step_times) / len(step_times) / running_count


def _format_duration(seconds: float | None) -> str:
    return "unknown" if seconds is None else str(timedelta(seconds=round(seconds)))
