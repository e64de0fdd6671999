"""The table of model families that `accuracy.py` prints."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from accuracy_tables import Row, RunResult, print_rows

from data_store.formats.corpus import read_trees
from data_store.trees import NO_LABEL, ROOT_HEAD, Sentence, Tree
from evaluation.treebank.attachment import compute_attachment_scores
from evaluation.treebank.gold import GoldTreebank

_MAX_LENGTH = 40


class _Phrase(NamedTuple):
    start: int
    end: int
    head: int


def print_family_table(results: Mapping[str, RunResult]) -> None:
    """Print each family's mean seed score, consensus score and attachment scores, and the baselines."""
    first_result = next(iter(results.values()))
    from_dependencies = first_result.gold[0].from_dependencies
    metric = "recall" if from_dependencies else "sentence_f1"
    gold = GoldTreebank(first_result.gold, "jin" if from_dependencies else "kim", max_length=_MAX_LENGTH)
    title = f"{first_result.treebank_name}: {metric}"

    rows: list[Row] = [
        {
            title: name,
            "a seed": fmean(counts.compute_metrics()[metric] for counts in result.score_seeds(gold)),
            "consensus": gold.score(result.consensus).compute_metrics()[metric],
            "attachment": _format_attachment(_score_seed_attachment(result, gold)),
            "minutes": result.minutes,
        }
        for name, result in results.items()
    ]

    rng = random.Random(0)
    random_parses = [_sample_random_parse(sentence, rng) for sentence in first_result.gold]
    random_attachment = compute_attachment_scores(gold, random_parses).get("attachment")
    rows.append(
        {
            title: "random trees",
            "a seed": gold.score(random_parses).compute_metrics()[metric],
            "attachment": _format_attachment([random_attachment] if random_attachment else []),
        }
    )
    for name, counts in gold.score_baselines().items():
        rows.append({title: name, "a seed": counts.compute_metrics()[metric]})
    if random_attachment:
        for name, scores in random_attachment["baselines"].items():
            rows.append({title: name, "attachment": _format_attachment([scores])})
    print_rows(rows)


def _score_seed_attachment(result: RunResult, gold: GoldTreebank) -> list[Mapping[str, float]]:
    """Return the attachment scores of each seed that predicts heads; none if `gold` has no heads."""
    paths = [result.run.get_dependencies_path(seed) for seed in result.seeds]
    seed_scores = [compute_attachment_scores(gold, read_trees([path])) for path in paths if path.exists()]
    return [scores["attachment"] for scores in seed_scores if scores]


def _format_attachment(parser_scores: Sequence[Mapping[str, float]]) -> str:
    """Return the means over `parser_scores` as "directed / undirected", or "" if it is empty."""
    if not parser_scores:
        return ""
    directed = fmean(scores["directed"] for scores in parser_scores)
    undirected = fmean(scores["undirected"] for scores in parser_scores)
    return f"{directed:.1f} / {undirected:.1f}"


def _sample_random_parse(sentence: Sentence, rng: random.Random) -> Sentence:
    """Build a binary tree by merging random adjacent phrases; a random one of each pair gives the head."""
    word_count = len(sentence.words)
    phrases = [_Phrase(position, position + 1, position) for position in range(word_count)]
    heads = [ROOT_HEAD] * word_count
    spans = []
    while len(phrases) > 1:
        index = rng.randrange(len(phrases) - 1)
        left, right = phrases[index : index + 2]
        head, dependent = rng.sample([left.head, right.head], 2)
        heads[dependent] = head
        phrases[index : index + 2] = [_Phrase(left.start, right.end, head)]
        spans.append((left.start, right.end, NO_LABEL))
    tree = Tree.from_spans(sentence.words, [NO_LABEL] * word_count, spans)
    return replace(sentence, tree=tree, heads=tuple(heads))
