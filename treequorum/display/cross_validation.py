"""The table of scores that `refine` prints."""

from collections.abc import Iterator

from trainer.student.cross_validation import CrossValidation

_TITLES = {
    "sentence_f1": "sentence F1",
    "labeled_f1": "labelled F1",
    "bracket_recall": "bracket recall",
    "uas": "UAS",
    "las": "LAS",
    "tag_accuracy": "tag accuracy",
}
_UNLABELED_SCORES = ("sentence_f1", "bracket_recall", "uas")


def iter_score_lines(record: CrossValidation | None) -> Iterator[str]:
    """Yield the table's lines. An induced parser has other labels, so only its unlabelled scores appear."""
    if record is None:
        yield "Cross-validation needs at least two different sentences."
        return
    yield f"{record.folds}-fold cross-validation on {record.sentences:,} corrected sentences"
    yield f"{'':16}{'induced':>8}{'refined':>9}"
    for name, title in _TITLES.items():
        if name in record.refined:
            has_induced_score = name in _UNLABELED_SCORES and name in record.induced
            induced_score = f"{record.induced[name]:.1f}" if has_induced_score else ""
            yield f"{title:16}{induced_score:>8}{record.refined[name]:9.1f}"
