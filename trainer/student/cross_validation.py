"""The cross-validated scores of a refined run, which count only what the annotator marked."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from data_store.io.json_files import read_record, write_json
from data_store.trees import NO_LABEL, Sentence, Tree
from evaluation.consensus.parse import Parse
from evaluation.treebank.gold import GoldTreebank, NothingToScoreError
from trainer.runs.run import FORMAT_VERSION, Run
from trainer.student.annotation import Annotation


@dataclass(frozen=True)
class CrossValidation:
    """The content of cross_validation.json. Scores are percentages, by the keys of `score_parses`.

    Attributes:
        sentences: The number of corrected sentences that were scored.
        refined: The scores of parsers that had not seen the scored sentence.
        induced: The scores of the parser without any correction.
    """

    sentences: int
    folds: int
    refined: dict[str, float]
    induced: dict[str, float]


def score_parses(annotations: Sequence[Annotation], parses: Sequence[Parse]) -> dict[str, float]:
    """Return those of the following scores for which `annotations` have anything to compare.

    `sentence_f1` and `labeled_f1` are those of `evaluate`, on the complete trees. `bracket_recall` is the
    share of the brackets of partial trees that the parses have. `uas`, `las` and `tag_accuracy` are the
    shares of words with the annotated head, head and relation (without subtype), and tag.
    """
    pairs = list(zip(annotations, parses, strict=True))
    matches: dict[str, list[bool]] = {"bracket_recall": [], "uas": [], "las": [], "tag_accuracy": []}
    for annotation, parse in pairs:
        if not annotation.has_all_phrases:
            spans = {(start, end) for start, end, _ in parse.tree.constituents}
            root = (0, len(parse.tree.words))
            matches["bracket_recall"] += [span in spans for span in annotation.chains if span != root]
        for word, tag in enumerate(annotation.tags):
            if tag is not None:
                matches["tag_accuracy"].append(tag == parse.tree.tags[word])
        for word, head in enumerate(annotation.heads):
            if head is None or parse.heads is None:
                continue
            is_attached = head == parse.heads[word]
            matches["uas"].append(is_attached)
            relation = annotation.relations[word] if annotation.relations else None
            if relation is not None and parse.relations:
                has_relation = relation.partition(":")[0] == parse.relations[word].partition(":")[0]
                matches["las"].append(is_attached and has_relation)
    scores = _score_trees((annotation, parse.tree) for annotation, parse in pairs)
    return scores | {name: 100 * fmean(values) for name, values in matches.items() if values}


def write_cross_validation(run: Run, record: CrossValidation) -> None:
    write_json(run.cross_validation_path, FORMAT_VERSION, asdict(record))


def read_cross_validation(run: Run) -> CrossValidation | None:
    """Return the run's scores, or None unless it was refined on at least two different sentences."""
    if not run.cross_validation_path.exists():
        return None
    return read_record(run.cross_validation_path, CrossValidation, FORMAT_VERSION)


def _score_trees(pairs: Iterable[tuple[Annotation, Tree]]) -> dict[str, float]:
    gold = []
    predicted = []
    for annotation, tree in pairs:
        if annotation.has_all_phrases:
            tags = tuple(tag or NO_LABEL for tag in annotation.tags) or (NO_LABEL,) * len(tree.words)
            gold.append(Sentence(tree.words, "", 0, Tree(tree.words, tags, annotation.phrases)))
            predicted.append(Sentence(tree.words, "", 0, tree))
    if not gold:
        return {}
    try:
        metrics = GoldTreebank(gold).score(predicted).compute_metrics()
    except NothingToScoreError:
        return {}
    return {name: metrics[name] for name in ("sentence_f1", "labeled_f1") if name in metrics}
