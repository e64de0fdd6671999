"""distillation/outcome.json: what the distillation stage did."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

from data_store.io.json_files import read_record, write_json
from trainer.runs.run import FORMAT_VERSION, Run


@dataclass(frozen=True)
class DistillationOutcome:
    """The field names are the file's keys.

    Attributes:
        seeds: The seeds whose consensus was the teacher.
        agreement: The fraction of the teacher's spans that the student finds in held-out sentences, or
            None if no student was trained.
        digest: The SHA-256 of the student's model file, or None if the run parses without a student.
    """

    seeds: list[int]
    agreement: float | None = None
    digest: str | None = None


def get_student_path(run: Run) -> Path:
    return run.distillation_directory / "model.safetensors"


def get_outcome_path(run: Run) -> Path:
    return run.distillation_directory / "outcome.json"


def compute_student_digest(run: Run) -> str:
    return hashlib.sha256(get_student_path(run).read_bytes()).hexdigest()


def write_distillation_outcome(run: Run, outcome: DistillationOutcome) -> None:
    write_json(get_outcome_path(run), FORMAT_VERSION, asdict(outcome))


def read_distillation_outcome(run: Run) -> DistillationOutcome:
    """Raise CorruptFileError if the record, or the student that it names, is missing or damaged."""

    def check_student(outcome: DistillationOutcome) -> None:
        if outcome.digest is None:
            return
        if not get_student_path(run).is_file() or compute_student_digest(run) != outcome.digest:
            raise ValueError(f"{get_student_path(run).name} is missing, or its checksum differs")

    remedy = f"restore its directory from a copy, or `treequorum train {run.path}` writes it again"
    path = get_outcome_path(run)
    return read_record(path, DistillationOutcome, FORMAT_VERSION, check=check_student, remedy=remedy)
