"""The tables that `accuracy.py` prints. "The paper" is Jin et al. (2019)."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import ResourceUsage, print_table
from treebanks import Treebank

from data_store.embeddings.shards import read_shard
from data_store.formats.corpus import read_trees
from data_store.trees import NO_LABEL, Sentence, Tree
from evaluation.consensus.best_bracketing import find_best_bracketing
from evaluation.consensus.parse import Parse
from evaluation.consensus.tree_files import merge_parses
from evaluation.metrics.brackets import BracketCounts
from evaluation.treebank.gold import GoldTreebank
from evaluation.treebank.scorecard import summarize_seeds
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.progress import read_progress
from trainer.runs.run import Run
from trainer.runs.tree_files import iter_consensus

Row = dict[str, object]
"""The cells of a table row, by column title."""


class _PublishedScores(NamedTuple):
    """The paper's scores by maximum sentence length, where None is all lengths."""

    rvm: Mapping[int | None, float]
    pioc_f1: Mapping[int | None, float]
    unpunctuated_f1: Mapping[int | None, float]


_NO_PUBLISHED_SCORES = _PublishedScores({}, {}, {})
_WSJ_SCORES = _PublishedScores({20: 22.8, None: 22.2}, {20: 51.7}, {10: 56.0, None: 38.5})
_NEGRA_SCORES = _PublishedScores({20: 26.2, None: 24.5}, {20: 48.2}, {10: 51.8, None: 37.1})
_PUBLISHED_SCORES = {
    "Penn": _WSJ_SCORES,
    "WSJ": _WSJ_SCORES,
    "German": _NEGRA_SCORES,
    "NEGRA": _NEGRA_SCORES,
    "CTB": _PublishedScores({20: 19.7, None: 13.8}, {20: 43.5}, {10: 49.4, None: 29.2}),
}
_HELD_OUT_TITLE = "- not tuned on"
_MAX_SUPPORT_BY_BIN = {"0-0.3": 0.35, "0.4-0.5": 0.55, "0.6-0.7": 0.75, "0.8-0.9": 0.95, "1": 1.01}
_WORD_PAIR_COUNT = 50_000
_VIEW_COUNT = 2
_BEST_SEEDS_PER_VIEW = 3


@dataclass
class RunResult:
    """A finished run, its treebank, and the resource usage of its training if that was recorded."""

    treebank_name: str
    treebank: Treebank
    gold: list[Sentence]
    run: Run
    usage: ResourceUsage | None

    @cached_property
    def seeds(self) -> list[int]:
        return read_ensemble_metadata(self.run).seeds

    @cached_property
    def consensus(self) -> list[Sentence]:
        return read_trees([self.run.consensus_path])

    @cached_property
    def pioc(self) -> list[Sentence]:
        return read_trees([self.run.pioc_path])

    @cached_property
    def seed_parses(self) -> dict[int, list[Sentence]]:
        return {seed: read_trees([self.run.get_parses_path(seed)]) for seed in self.seeds}

    @cached_property
    def cohesion_parses(self) -> list[Sentence]:
        """The trees with the highest total cohesion, which need no training. Empty without cohesion."""
        parses = []
        for shard in self.run.training_shards:
            chunk = read_shard(shard.path)
            if chunk.cohesion is None or self.run.manifest.settings.encoder.drop_punctuation:
                return []
            for index, sentence in enumerate(shard.read_sentences()):
                parses.append(decode_cohesion(sentence, chunk.cohesion[chunk.get_pair_slice(index)]))
        return parses

    @cached_property
    def held_out_gold(self) -> list[Sentence]:
        """The gold sentences that were not used for tuning; empty unless they are a proper subset."""
        sentences = self.treebank.select_sentences(self.gold, tuning=False)
        return sentences if len(sentences) < len(self.gold) else []

    @property
    def minutes(self) -> float | str:
        return self.usage.seconds / 60 if self.usage else ""

    def score_cohesion(self, gold: GoldTreebank, metric: str, mask: np.ndarray | None = None) -> object:
        return gold.score(self.cohesion_parses).compute_metrics(mask)[metric] if self.cohesion_parses else ""

    def score_seeds(self, gold: GoldTreebank) -> list[BracketCounts]:
        return [gold.score(parses) for parses in self.seed_parses.values()]


def decode_cohesion(sentence: Sentence, cohesion: np.ndarray) -> Sentence:
    """Return `sentence` with the tree that has the highest total of the flattened span scores `cohesion`."""
    length = len(sentence.words)
    nodes = (
        find_best_bracketing(cohesion.reshape(length, length).astype(np.float64)).tolist() if length else []
    )
    spans = [(start, end, NO_LABEL) for start, end in nodes if end - start > 1]
    return replace(sentence, tree=Tree.from_spans(sentence.words, [NO_LABEL] * length, spans))


def print_rows(rows: Sequence[Row]) -> None:
    """Print `rows`, if any, under the columns of the first. Cells that a row lacks are blank."""
    if rows:
        columns = list(rows[0])
        print_table(columns, [[row.get(column, "") for column in columns] for row in rows])


def print_recall_table(results: Sequence[RunResult]) -> None:
    """Print unlabelled recall beside the branching baselines and the paper's."""
    rows = []
    for result in results:
        row = _build_recall_row(result, result.treebank_name, result.gold)
        published_recall = result.treebank.published_recall
        row["paper"] = published_recall.flow if published_recall else ""
        row["minutes"] = result.minutes
        row["GiB"] = result.usage.gibibytes if result.usage else ""
        rows.append(row)
        if result.held_out_gold:
            rows.append(_build_recall_row(result, _HELD_OUT_TITLE, result.held_out_gold))
    print_rows(rows)


def _build_recall_row(result: RunResult, title: str, sentences: Sequence[Sentence]) -> Row:
    gold = GoldTreebank(sentences)
    baselines = gold.score_baselines()
    consensus_metrics = gold.score(result.consensus).compute_metrics()
    return {
        "recall": title,
        "sentences": f"{len(gold.trees):,}",
        "left": baselines["left_branching"].compute_metrics()["recall"],
        "right": baselines["right_branching"].compute_metrics()["recall"],
        "paper": "",
        "cohesion alone": result.score_cohesion(gold, "recall"),
        "seeds: mean (sd) max": _format_seed_statistics(result.score_seeds(gold), "recall"),
        "consensus": consensus_metrics["recall"],
        "consensus F1": consensus_metrics["f1"],
    }


def print_labelled_table(results: Sequence[RunResult]) -> None:
    """Print F1 and RVM (recall times V-measure) by sentence length, for constituency treebanks."""
    rows: list[Row] = []
    for result in results:
        if result.gold[0].from_dependencies:
            continue
        rows += _iter_labelled_rows(result, result.treebank_name, result.gold, [10, 20, 40, None])
        if result.held_out_gold:
            rows += _iter_labelled_rows(result, _HELD_OUT_TITLE, result.held_out_gold, [40])
    print_rows(rows)


def _iter_labelled_rows(
    result: RunResult, title: str, sentences: Sequence[Sentence], max_lengths: Sequence[int | None]
) -> Iterator[Row]:
    published = _PUBLISHED_SCORES.get(result.treebank_name, _NO_PUBLISHED_SCORES)
    drops_punctuation = result.run.manifest.settings.encoder.drop_punctuation
    published_f1 = published.unpunctuated_f1 if drops_punctuation else published.pioc_f1
    published_rvm = {} if drops_punctuation else published.rvm

    gold = GoldTreebank(sentences)
    baseline_counts = gold.score_baselines().values()
    seed_counts = result.score_seeds(gold)
    pioc_counts = gold.score(result.pioc)
    consensus_counts = gold.score(result.consensus)
    kim_gold = GoldTreebank(sentences, "kim")
    kim_counts = kim_gold.score(result.consensus)
    for max_length in max_lengths:
        mask = gold.lengths <= (max_length or np.inf)
        kim_mask = kim_gold.lengths <= (max_length or np.inf)
        yield {
            "treebank": title,
            "words": max_length or "all",
            "F1: branching": max(counts.compute_metrics(mask)["f1"] for counts in baseline_counts),
            "seeds": _format_seed_statistics(seed_counts, "f1", mask),
            "PIoC": pioc_counts.compute_metrics(mask)["f1"],
            "paper's F1": published_f1.get(max_length, ""),
            "RVM: seeds": _format_seed_statistics(seed_counts, "rvm", mask),
            "paper's RVM": published_rvm.get(max_length, ""),
            "consensus": consensus_counts.compute_metrics(mask).get("rvm", ""),
            "cohesion's sentence F1": result.score_cohesion(kim_gold, "sentence_f1", kim_mask),
            "consensus sentence F1, `kim`": kim_counts.compute_metrics(kim_mask)["sentence_f1"],
        }


def print_consensus_table(results: Sequence[RunResult]) -> None:
    """Print each consensus method's recall on the tuning sentences, on which the default was chosen."""
    recalls_by_treebank: dict[str, dict[str, float]] = {}
    for result in results:
        tuning_sentences = result.treebank.select_sentences(result.gold, tuning=True)
        if not tuning_sentences:
            continue
        gold = GoldTreebank(tuning_sentences)
        parses_by_method = {
            "PIoC": result.pioc,
            "tree average": _compute_tree_average(result, result.seeds),
            "of the 6 likeliest seeds": _compute_tree_average(result, _select_likeliest_seeds(result)),
            "posterior average": result.consensus,
        }
        recalls_by_treebank[result.treebank_name] = {
            method: gold.score(parses).compute_metrics()["recall"]
            for method, parses in parses_by_method.items()
        }
    all_recalls = list(recalls_by_treebank.values())
    if all_recalls:
        recalls_by_treebank["mean"] = {
            method: float(np.mean([recalls[method] for recalls in all_recalls])) for method in all_recalls[0]
        }
    print_rows([{"recall": name, **recalls} for name, recalls in recalls_by_treebank.items()])


def _compute_tree_average(result: RunResult, seeds: Sequence[int]) -> list[Sentence]:
    return _wrap_trees(merge_parses([result.seed_parses[seed] for seed in seeds], "tree-average"))


def _select_likeliest_seeds(result: RunResult) -> list[int]:
    """Return the best seeds of each view. Likelihoods of different views are not comparable."""

    def read_best_likelihood(seed: int) -> float:
        return max(likelihood for _, likelihood in read_progress(result.run, seed).checks)

    selected_seeds = []
    for view_index in range(_VIEW_COUNT):
        view_seeds = [seed for seed in result.seeds if seed % _VIEW_COUNT == view_index]
        selected_seeds += sorted(view_seeds, key=read_best_likelihood)[-_BEST_SEEDS_PER_VIEW:]
    return selected_seeds


def print_calibration_table(results: Sequence[RunResult]) -> None:
    """Print the precision of consensus spans by their support, whole sentences excluded."""
    rows = []
    for result in results:
        gold = GoldTreebank(result.gold)
        spans = gold.extract_spans(_wrap_trees(map(_replace_labels_with_support, iter_consensus(result.run))))
        spans = spans[spans.end - spans.start < gold.lengths[spans.sentence]]
        bin_indices = np.searchsorted(list(_MAX_SUPPORT_BY_BIN.values()), spans.label.astype(float))
        _, matched_indices = gold.match(spans)
        row: Row = {"precision (share of spans) at support": result.treebank_name}
        for bin_index, bin_name in enumerate(_MAX_SUPPORT_BY_BIN):
            is_in_bin = bin_indices == bin_index
            precision = 100 * is_in_bin[matched_indices].sum() / max(is_in_bin.sum(), 1)
            row[bin_name] = f"{precision:.0f} ({is_in_bin.mean():.0%})"
        rows.append(row)
    print_rows(rows)


def _replace_labels_with_support(parse: Parse) -> Tree:
    """Store each span's support as its label, which `GoldTreebank.extract_spans` preserves."""
    constituents = tuple(
        (start, end, str(support))
        for (start, end, _), support in zip(parse.tree.constituents, parse.support, strict=True)
    )
    return replace(parse.tree, constituents=constituents)


def print_comparison_table(
    results: Mapping[str, RunResult], published_rvms: Mapping[str, str], max_length: int | None = None
) -> None:
    """Print one row for each configuration in `results`, which all have the same treebank."""
    first_result = next(iter(results.values()))
    gold = GoldTreebank(first_result.gold, max_length=max_length)
    rows: list[Row] = []
    for label, result in results.items():
        seed_counts = result.score_seeds(gold)
        consensus_metrics = gold.score(result.consensus).compute_metrics()
        rows.append(
            {
                first_result.treebank_name: label,
                "recall: seeds": _format_seed_statistics(seed_counts, "recall"),
                "consensus": consensus_metrics["recall"],
                "consensus F1": consensus_metrics["f1"],
                "RVM: seeds": _format_seed_statistics(seed_counts, "rvm"),
                "paper's RVM": published_rvms.get(label, ""),
                "minutes": result.minutes,
            }
        )
    for name, counts in gold.score_baselines().items():
        metrics = counts.compute_metrics()
        rows.append(
            {
                first_result.treebank_name: name,
                "recall: seeds": metrics["recall"],
                "consensus F1": metrics["f1"],
            }
        )
    print_rows(rows)


def print_distance_table(
    flow_results: Sequence[RunResult], multinomial_results: Sequence[RunResult], image_path: Path
) -> None:
    """Print the paper's Figure 2 and plot it to `image_path`, with the multinomial PCFG instead of DIMI."""
    from matplotlib.figure import Figure

    rng = np.random.default_rng(0)
    figure = Figure()
    axes = figure.add_subplot(xlabel="mean distance between different words", ylabel="gain in recall")
    rows: list[Row] = []
    for flow, multinomial in zip(flow_results, multinomial_results, strict=True):
        distance = _estimate_mean_distance(flow.run, rng)
        gain = _compute_mean_seed_recall(flow) - _compute_mean_seed_recall(multinomial)
        published = flow.treebank.published_recall
        rows.append(
            {
                "corpus": flow.treebank_name,
                "mean distance": f"{distance:.2f}",
                "gain in recall": gain,
                "the paper's gain": published.flow - published.dimi if published else "",
            }
        )
        axes.plot(distance, gain, "o")
        axes.annotate(flow.treebank_name, (distance, gain))
    print_rows(rows)
    figure.savefig(image_path)


def _estimate_mean_distance(run: Run, rng: np.random.Generator) -> float:
    """Return the mean Euclidean distance between the vectors of random tokens of different words."""
    chunks = [read_shard(shard.path) for shard in run.training_shards]
    word_hashes = np.concatenate([chunk.word_hashes for chunk in chunks])
    vectors = np.concatenate([chunk.vectors["mean"] for chunk in chunks])
    pairs = rng.integers(len(word_hashes), size=(2 * _WORD_PAIR_COUNT, 2))
    is_different = word_hashes[pairs[:, 0]] != word_hashes[pairs[:, 1]]
    first_tokens, second_tokens = pairs[is_different][:_WORD_PAIR_COUNT].T
    differences = vectors[first_tokens].astype(np.float32) - vectors[second_tokens]
    return float(np.linalg.norm(differences, axis=1).mean())


def _compute_mean_seed_recall(result: RunResult) -> float:
    seed_counts = result.score_seeds(GoldTreebank(result.gold))
    return float(np.mean([counts.compute_metrics()["recall"] for counts in seed_counts]))


def _format_seed_statistics(
    seed_counts: Sequence[BracketCounts], metric: str, sentence_mask: np.ndarray | None = None
) -> str:
    """Return "mean (standard deviation) maximum" of `metric`, or "" if the seeds do not have it."""
    summary = summarize_seeds([counts.compute_metrics(sentence_mask) for counts in seed_counts])
    if metric not in summary["mean"]:
        return ""
    return (
        f"{summary['mean'][metric]:.1f} ({summary['deviation'][metric]:.1f}) {summary['maximum'][metric]:.1f}"
    )


def _wrap_trees(trees: Iterable[Tree]) -> list[Sentence]:
    return [Sentence(tree.words, "merged", line, tree) for line, tree in enumerate(trees, start=1)]
