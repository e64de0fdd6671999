"""Choose the sentences whose correction should help most, and write them for an annotation tool.

A sentence is worth correcting if the parser is unsure of it, and if it has words and constructions that
are frequent in the corpus and that no corrected or already chosen sentence has.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from data_store.io.atomic import write_text
from evaluation.consensus.parse import Parse
from evaluation.treebank.conventions import strip_function_tags
from trainer.runs.category_names import read_category_names
from trainer.runs.run import Run
from trainer.runs.sources import iter_with_sources
from trainer.runs.tree_files import get_sentence_count, iter_consensus
from trainer.student.corrections import read_corrections

SUGGESTED_WORD_COUNT = 500

_MAX_CANDIDATE_COUNT = 10_000
_MAX_SENTENCE_WORDS = 60
_MIN_UNCERTAINTY = 0.05
_REPETITION_DISCOUNT = 0.4  # A feature's value is multiplied by this for each sentence that has shown it.
_SENTENCE_COST_IN_WORDS = 3
_SUFFIX_LENGTH = 2

_Feature = tuple[str, ...]


class Candidate(NamedTuple):
    """A sentence, with its parse by the run and the tags that induction gave it."""

    parse: Parse
    induced_tags: tuple[str, ...]


def select_sentences(
    candidates: Sequence[Candidate], corrected: Collection[tuple[str, ...]], word_count: int, by_heads: bool
) -> list[int]:
    """Return the indices of the best `candidates`, best first, that have at most `word_count` words in all.

    Args:
        corrected: The words of each sentence that is already corrected.
        by_heads: Whether the annotator corrects dependencies, or else phrases.
    """
    weights: dict[_Feature, float] = defaultdict(float)
    shown_counts = Counter[_Feature]()
    sentence_features = []
    priorities = []
    for candidate in candidates:
        words = candidate.parse.tree.words
        uncertainties = _compute_uncertainties(candidate.parse, by_heads)
        word_features = _list_word_features(candidate) if by_heads else _list_phrase_features(candidate.parse)
        for features, uncertainty in zip(word_features, uncertainties, strict=True):
            for feature in features:
                weights[feature] += uncertainty
        sentence_features.append({feature for features in word_features for feature in features})
        priorities.append(math.sqrt(fmean(uncertainties)) / (len(words) + _SENTENCE_COST_IN_WORDS))
        if words in corrected:
            shown_counts.update(sentence_features[-1])

    def compute_gain(index: int) -> float:
        return priorities[index] * math.fsum(
            math.sqrt(weights[feature]) * _REPETITION_DISCOUNT ** shown_counts[feature]
            for feature in sentence_features[index]
        )

    # A gain only falls as sentences are chosen, so only the heap's top needs to be computed again.
    heap = sorted((-compute_gain(index), index) for index in range(len(candidates)))
    excluded = set(corrected)
    selected = []
    while heap:
        negative_gain, index = heapq.heappop(heap)
        words = candidates[index].parse.tree.words
        if words in excluded or not 2 <= len(words) <= min(word_count, _MAX_SENTENCE_WORDS):
            continue
        gain = compute_gain(index)
        if gain < -negative_gain:
            heapq.heappush(heap, (-gain, index))
            continue
        selected.append(index)
        excluded.add(words)
        shown_counts.update(sentence_features[index])
        word_count -= len(words)
    return selected


def write_suggestions(run: Run) -> list[Path]:
    """Write the run's parses of the sentences to correct next, and return the paths of the files.

    A refined run gets the format of its corrections, and any other run both formats. An existing file
    is kept, since it may hold corrections.
    """
    corrections = read_corrections(run)
    if corrections:
        suffixes = [".conllu" if corrections[0].conllu else ".trees"]
    else:
        suffixes = [".conllu", ".trees"] if run.get_dependencies_path().exists() else [".trees"]
    paths = [run.path / f"suggestions{suffix}" for suffix in suffixes]
    missing_paths = [path for path in paths if not path.exists()]
    if missing_paths:
        corrected = {correction.words for correction in corrections}
        candidates = list(_iter_candidates(run, corrected))
        for path in missing_paths:
            has_heads = path.suffix == ".conllu"
            indices = select_sentences(candidates, corrected, SUGGESTED_WORD_COUNT, by_heads=has_heads)
            parses = map(
                read_category_names(run).rename_parse, (candidates[index].parse for index in indices)
            )
            write_text(path, "".join(f"{parse.to_conllu() if has_heads else parse}\n" for parse in parses))
    return paths


def _iter_candidates(run: Run, corrected: Collection[tuple[str, ...]]) -> Iterator[Candidate]:
    """Yield evenly spaced sentences of the corpus, and the corrected ones."""
    stride = math.ceil(get_sentence_count(run) / _MAX_CANDIDATE_COUNT)
    induced_parses = iter_consensus(run, run.induced_spans_path) if run.is_refined else None
    for index, parse in enumerate(iter_with_sources(run, iter_consensus(run))):
        induced = parse if induced_parses is None else next(induced_parses)
        if index % stride == 0 or parse.tree.words in corrected:
            yield Candidate(parse, induced.tree.tags)


def _list_word_features(candidate: Candidate) -> list[list[_Feature]]:
    """Return the features of each word that matter for dependencies."""
    tags = candidate.induced_tags
    words = map(str.casefold, candidate.parse.tree.words)
    return [
        [("word", word), ("suffix", word[-_SUFFIX_LENGTH:]), ("tag", tag), ("tags", previous_tag, tag)]
        for word, tag, previous_tag in zip(words, tags, ("", *tags), strict=False)
    ]


def _list_phrase_features(parse: Parse) -> list[list[_Feature]]:
    """Return the features of each word that matter for phrases: those that start or end with it."""
    tree = parse.tree
    features: list[list[_Feature]] = [
        [("word", word.casefold()), ("tags", previous_tag, tag)]
        for word, tag, previous_tag in zip(tree.words, tree.tags, ("", *tree.tags), strict=False)
    ]
    next_tags = (*tree.tags[1:], "")
    ancestors = [(len(tree.words), "")]
    for start, end, label in tree.constituents:
        while ancestors[-1][0] <= start:
            ancestors.pop()
        category = strip_function_tags(label)
        features[start].append(("start", ancestors[-1][1], category, tree.tags[start]))
        features[end - 1].append(("end", category, tree.tags[end - 1], next_tags[end - 1]))
        ancestors.append((end, category))
    return features


def _compute_uncertainties(parse: Parse, by_heads: bool) -> list[float]:
    """Return for each word the uncertainty of its head, or of the phrases that start or end with it."""
    if by_heads and parse.head_confidence:
        return [1 - confidence + _MIN_UNCERTAINTY for confidence in parse.head_confidence]
    uncertainties = [_MIN_UNCERTAINTY] * len(parse.tree.words)
    for (start, end, _), support in zip(parse.tree.constituents, parse.support, strict=True):
        uncertainties[start] += 1 - support
        uncertainties[end - 1] += 1 - support
    return uncertainties
