"""A word-emitting PCFG as a language model: prefix probabilities and sampled sentences."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from data_store.errors import TreequorumError
from data_store.trees import MAX_SENTENCE_WORDS
from trainer.charts.backends.dispatch import compute_log_inside
from trainer.charts.decoding.top_down import Node
from trainer.charts.potentials import Potentials

_MAX_NEWTON_ITERATIONS = 200
_NEWTON_TOLERANCE = 1e-15
_MAX_SAMPLING_ATTEMPTS = 1_000


class RuleTables(NamedTuple):
    """A PCFG's probabilities, not logs. A category's `binary` and `lexical` entries together sum to 1."""

    root: Float[np.ndarray, " categories"]
    binary: Float[np.ndarray, "parent left right"]
    lexical: Float[np.ndarray, "categories vocabulary"]


class SampledTree(NamedTuple):
    word_indices: list[int]
    nodes: list[Node]
    """In pre-order, words included."""


class LanguageModel:
    """A PCFG's distribution over sentences, given that the tree is finite.

    The condition is needed because a learned grammar may give some probability to infinite trees.
    """

    def __init__(self, tables: RuleTables) -> None:
        self._tables = renormalize_pcfg(tables)
        binary = self._tables.binary
        category_count = len(binary)
        # Jelinek and Lafferty (1991): the total probability of all chains of left children from A to B.
        self._left_corners = np.linalg.inv(np.eye(category_count) - binary.sum(2)).clip(0)
        # The chart is faster if it need not visit the trailing categories that never branch.
        parent_count = int(np.flatnonzero(binary.any((1, 2))).max(initial=0)) + 1
        self._binary = binary[:parent_count]
        self._log_rules = torch.from_numpy(self._binary).log()[None]

    def compute_prefix_log_probabilities(self, word_indices: list[int]) -> Float[np.ndarray, " words+1"]:
        """Return the log probability that a sentence begins with each prefix, then that it is these words.

        As in Stolcke (1995), a forward weight at each position is the expected number of nodes of each
        category that start there, after the preceding words. Such a node is the root, a right child, or a
        left corner of either.
        """
        word_count = len(word_indices)
        parent_count, category_count, _ = self._binary.shape
        word_probabilities = self._tables.lexical[:, word_indices].T
        root = torch.from_numpy(self._tables.root).log()
        emissions = torch.from_numpy(word_probabilities).log()
        sentence = Potentials(root[None], self._log_rules, emissions[None], torch.tensor([word_count]))
        log_inside = compute_log_inside(sentence)

        forward = np.empty((word_count, category_count))
        log_scales = np.zeros(word_count)
        child_weights = np.empty((word_count, category_count, category_count))
        first_nodes = self._tables.root
        for position in range(word_count):
            if position > 0:
                log_left_children = log_inside[:position, position - 1] + log_scales[:position, None]
                log_scales[position] = np.nan_to_num(log_left_children.max(), neginf=0)
                left_children = np.exp(log_left_children - log_scales[position])
                first_nodes = np.tensordot(left_children, child_weights[:position], 2)
            forward[position] = first_nodes @ self._left_corners
            child_weights[position] = np.tensordot(forward[position, :parent_count], self._binary, 1)
        prefixes = torch.from_numpy((forward * word_probabilities).sum(1)).log().numpy() + log_scales
        return np.append(prefixes, np.logaddexp.reduce(log_inside[0, -1] + root.numpy()))

    def sample(self, count: int, rng: np.random.Generator) -> list[SampledTree]:
        """Draw `count` trees. One with more than `MAX_SENTENCE_WORDS` words is drawn again."""
        _, binary, lexical = self._tables
        cumulative_rules = np.hstack([binary.reshape(len(binary), -1), lexical]).cumsum(1)
        return [self._sample_tree(cumulative_rules, rng) for _ in range(count)]

    def _sample_tree(
        self, cumulative_rules: Float[np.ndarray, "categories pairs+vocabulary"], rng: np.random.Generator
    ) -> SampledTree:
        category_count = len(cumulative_rules)
        pair_count = category_count**2
        for _ in range(_MAX_SAMPLING_ATTEMPTS):
            derivation: list[tuple[int, int | None]] = []
            pending = [int(rng.choice(category_count, p=self._tables.root))]
            # A binary tree over n words has 2n - 1 nodes.
            while pending and len(derivation) + len(pending) < 2 * MAX_SENTENCE_WORDS:
                category = pending.pop()
                cumulative = cumulative_rules[category]
                rule = int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
                if rule < pair_count:
                    left, right = divmod(rule, category_count)
                    pending += [right, left]
                    derivation.append((category, None))
                else:
                    derivation.append((category, rule - pair_count))
            if not pending:
                return _convert_derivation(derivation)
        raise TreequorumError(
            f"{_MAX_SAMPLING_ATTEMPTS:,} consecutive sampled sentences had over {MAX_SENTENCE_WORDS} words"
        )


def _convert_derivation(derivation: list[tuple[int, int | None]]) -> SampledTree:
    """Add spans to a pre-order list of (category, word index), in which phrases have no word index."""
    word_indices = [word_index for _, word_index in derivation if word_index is not None]
    nodes = []
    subtree_ends: list[int] = []
    start = len(word_indices)
    for category, word_index in reversed(derivation):  # In reverse, a phrase follows both of its children.
        if word_index is None:
            subtree_ends.pop()  # Drops the left child's end. The phrase ends where the right child does.
        else:
            subtree_ends.append(start)
            start -= 1
        nodes.append((start, subtree_ends[-1], category))
    return SampledTree(word_indices, nodes[::-1])


def renormalize_pcfg(tables: RuleTables) -> RuleTables:
    """Return the PCFG whose distribution is that of `tables` conditioned on the tree being finite."""
    root, binary, lexical = tables
    termination = _compute_termination_probabilities(binary, lexical.sum(1))
    divisors = np.where(termination > 0, termination, 1)
    return RuleTables(
        root=root * termination / (root @ termination),
        binary=binary * termination[:, None] * termination / divisors[:, None, None],
        lexical=lexical / divisors[:, None],
    )


def _compute_termination_probabilities(
    binary: Float[np.ndarray, "parent left right"], terminal: Float[np.ndarray, " categories"]
) -> Float[np.ndarray, " categories"]:
    """Return the least solution of `x = terminal + binary(x, x)`, by Newton's method from zero."""
    solution = np.zeros(len(terminal))
    for _ in range(_MAX_NEWTON_ITERATIONS):
        residual = terminal + binary @ solution @ solution - solution
        if np.abs(residual).max() < _NEWTON_TOLERANCE:
            break
        jacobian = np.eye(len(solution)) - binary @ solution - solution @ binary
        solution += np.linalg.lstsq(jacobian, residual, rcond=None)[0]
    return solution.clip(0, 1)
