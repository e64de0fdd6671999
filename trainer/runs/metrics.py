"""metrics.json: the agreement between a finished run's seeds, and its scores against a treebank."""

from dataclasses import dataclass
from typing import Any

from data_store.io.json_files import read_json, read_record
from trainer.runs.run import FORMAT_VERSION, Run


@dataclass(frozen=True)
class _Agreement:
    mean_support: float | None
    unanimous: float | None


@dataclass(frozen=True)
class _RequiredMetrics:
    """The keys that every metrics.json has. docs/scoring.md describes those that a treebank adds."""

    seeds_asked_for: int
    seeds_in_consensus: list[int]
    consensus: str
    agreement: _Agreement


@dataclass(frozen=True)
class _BracketScores:
    recall: float
    precision: float
    f1: float


def read_metrics(run: Run) -> dict[str, Any]:
    """Validate metrics.json and return all of its keys."""
    remedy = f"`treequorum report {run.path}` writes it again"
    read_record(run.metrics_path, _RequiredMetrics, FORMAT_VERSION, remedy=remedy)
    metrics = read_json(run.metrics_path, FORMAT_VERSION, remedy)
    if "recall" in metrics:
        read_record(run.metrics_path, _BracketScores, FORMAT_VERSION, remedy=remedy)
    return metrics
