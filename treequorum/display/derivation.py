"""How a run's parser was made, for `status` and the report."""

from trainer.runs.run import Run

_PARTICIPLES = {"refine": "refined", "distill": "distilled"}


def describe_derivation(run: Run) -> str | None:
    """Return a phrase for a parser that is not the seeds' consensus, and None for the consensus."""
    steps = [
        f"{_PARTICIPLES[derivation.command]} on {derivation.sentences:,} sentences"
        for derivation in run.manifest.derivations
    ]
    if steps:
        return f"from a parser that was {', then '.join(steps)}"
    return "from a parser that was trained on the seeds' consensus" if run.has_student else None
