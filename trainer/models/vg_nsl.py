"""The visually grounded neural syntax learner of Shi et al. (2019)."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int, Shaped
from torch import Tensor, nn
from torch.nn.functional import linear, normalize, pad

from data_store.batching.batch import Batch
from data_store.trees import NO_LABEL
from trainer.models.base import DecoderOutput, Model, ModelConfig, ModelOutput
from trainer.models.components import build_image_matcher
from trainer.modules.vocabulary import Vocabulary


class MergeTrees(NamedTuple):
    """A batch of trees. The nodes are the padded words, followed by one node for each merge."""

    vectors: Float[Tensor, "batch nodes width"]
    spans: Int[Tensor, "batch nodes 2"]
    is_node: Bool[Tensor, "batch nodes"]
    """False for padding."""
    right_children: Int[Tensor, "batch merges"]
    """The node index of each merge's right child."""
    log_probabilities: Float[Tensor, "batch merges"]

    def get_root_vectors(self) -> Float[Tensor, "batch width"]:
        rows = torch.arange(len(self.vectors), device=self.vectors.device)
        widths = self.spans.diff()[..., 0] * self.is_node
        return self.vectors[rows, widths.argmax(1)]


class _Frontier(NamedTuple):
    """The constituents that have no parent yet, from left to right."""

    features: Float[Tensor, "batch constituents features"]
    """Each constituent's vector, followed by its reduced vector if the parser uses those."""
    nodes: Int[Tensor, "batch constituents 3"]
    """Each constituent's node index, start and end."""


class _Merge(NamedTuple):
    vector: Float[Tensor, "batch width"]
    span: Int[Tensor, "batch 2"]
    right_child: Int[Tensor, " batch"]


class VisuallyGroundedParser(Model):
    """Merges adjacent constituents bottom up. REINFORCE rewards the phrases that match the image.

    The scorer of adjacent pairs is a perceptron with one hidden layer. With `grounding.parser_dimension`
    it is instead linear, on word vectors that `shrink` reduces to that size (Kojima et al. 2020). Its
    weights are parameters and not submodules, because they are used once per word: see `Model`.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.labels = [NO_LABEL]
        self._width = config.grammar.embedding
        self._head_initial_weight = config.grounding.head_initial
        self.vocabulary = Vocabulary(self.word_indices)
        self.matcher = build_image_matcher(config, self.vocabulary.size)
        self.shrink: nn.Linear | None = None
        reduced_width = config.grounding.parser_dimension
        if reduced_width is None:
            hidden_layer = nn.Linear(2 * self._width, self._width)
            self.hidden_weight = hidden_layer.weight
            self.hidden_bias = hidden_layer.bias
            self.score_weight = nn.Linear(self._width, 1).weight
        else:
            self.shrink = nn.Linear(self._width, reduced_width)
            self.score_weight = nn.Linear(2 * reduced_width, 1).weight

    def forward(self, batch: Batch) -> ModelOutput:
        """The log likelihood is that of retrieving each caption's image from those of the batch."""
        trees = self._build_trees(batch, sample=self.training)
        match = self.matcher(batch, trees.vectors[trees.is_node], trees.is_node.nonzero()[:, 0])
        zeros = match.hinge_loss.new_zeros(trees.is_node.shape)
        hinge_losses = zeros.masked_scatter(trees.is_node, match.hinge_loss)
        concreteness = zeros.masked_scatter(trees.is_node, match.concreteness)
        advantages = self._compute_advantages(
            trees, concreteness.detach(), abstractness=hinge_losses.detach()
        )
        loss = hinge_losses.sum() - (advantages * trees.log_probabilities).sum()
        log_likelihood = self.matcher.compute_retrieval_log_probability(batch, trees.get_root_vectors())
        return ModelOutput(loss, log_likelihood)

    def decode(self, batch: Batch, decoder: str) -> DecoderOutput:
        trees = self._build_trees(batch, sample=False)
        nodes = [
            [(start, end, 0) for start, end in spans[is_node].tolist()]
            for spans, is_node in zip(trees.spans, trees.is_node, strict=True)
        ]
        return DecoderOutput.from_trees(nodes)

    def embed_captions(self, batch: Batch) -> Float[Tensor, "batch width"]:
        return self._build_trees(batch, sample=False).get_root_vectors()

    def _compute_advantages(
        self,
        trees: MergeTrees,
        concreteness: Float[Tensor, "batch nodes"],
        abstractness: Float[Tensor, "batch nodes"],
    ) -> Float[Tensor, "batch merges"]:
        """Return each merge's reward minus the batch's mean reward.

        The reward is the phrase's concreteness. The head-initial bias lowers it for an abstract right child.
        """
        merge_count = trees.right_children.shape[1]
        is_merge = trees.is_node[:, -merge_count:]
        right_abstractness = abstractness.gather(1, trees.right_children)
        rewards = concreteness[:, -merge_count:] / (self._head_initial_weight * right_abstractness + 1)
        return (rewards - rewards.sum() / is_merge.sum().clamp_min(1)) * is_merge

    def _build_trees(self, batch: Batch, sample: bool) -> MergeTrees:
        """Merge a sampled pair, or else the best pair, of each sentence until only the root is left.

        Every sentence takes as many steps as the longest has words, so that a batch of one-word
        sentences also has a step. The surplus merges are marked as padding.
        """
        word_vectors = batch.pad_tokens(normalize(self.matcher.words(self.vocabulary(batch))))
        batch_size, max_length = batch.is_word.shape
        lengths = batch.is_word.sum(1, keepdim=True)
        rows = torch.arange(batch_size, device=word_vectors.device)
        frontier = self._build_word_frontier(word_vectors)
        word_spans = frontier.nodes[:, :-1, 1:]
        merges = []
        log_probabilities = []
        for step in range(max_length):
            logits = self._score_pairs(frontier.features, pair_counts=(lengths - step - 1).clamp_min(1))
            chosen = logits.softmax(1).multinomial(1)[:, 0] if sample else logits.argmax(1)
            frontier, merge = self._merge_pair(frontier, chosen, node_index=max_length + step)
            merges.append(merge)
            log_probabilities.append(logits.log_softmax(1)[rows, chosen])
        is_merge = torch.arange(max_length, device=word_vectors.device) < lengths - 1
        return MergeTrees(
            vectors=torch.cat([word_vectors, *(merge.vector[:, None] for merge in merges)], 1),
            spans=torch.cat([word_spans, *(merge.span[:, None] for merge in merges)], 1),
            is_node=torch.cat([batch.is_word, is_merge], 1),
            right_children=torch.stack([merge.right_child for merge in merges], 1),
            log_probabilities=torch.stack(log_probabilities, 1),
        )

    def _build_word_frontier(self, word_vectors: Float[Tensor, "batch words width"]) -> _Frontier:
        """Return a constituent for each word, and one more as padding for the last step."""
        batch_size, max_length, _ = word_vectors.shape
        features = [word_vectors]
        if self.shrink is not None:
            features.append(self.shrink(word_vectors.detach()))
        positions = torch.arange(max_length + 1, device=word_vectors.device)
        nodes = torch.stack([positions, positions, positions + 1], 1)
        return _Frontier(pad(torch.cat(features, 2), (0, 0, 0, 1)), nodes.expand(batch_size, -1, -1))

    def _score_pairs(
        self, features: Float[Tensor, "batch constituents features"], pair_counts: Int[Tensor, "batch 1"]
    ) -> Float[Tensor, "batch constituents-1"]:
        """Return the logit of merging each adjacent pair, and `-inf` after a row's first `pair_counts`."""
        inputs = features.detach() if self.shrink is None else features[..., self._width :]
        pairs = torch.cat([inputs[:, :-1], inputs[:, 1:]], 2)
        if self.shrink is None:
            pairs = linear(pairs, self.hidden_weight, self.hidden_bias).relu()
        logits = pairs @ self.score_weight[0]
        is_padding = torch.arange(logits.shape[1], device=logits.device) >= pair_counts
        return logits.masked_fill(is_padding, -torch.inf)

    def _merge_pair(
        self, frontier: _Frontier, left_indices: Int[Tensor, " batch"], node_index: int
    ) -> tuple[_Frontier, _Merge]:
        """Merge each row's constituent at `left_indices` with the next one.

        The parent's vector is the normalised sum of the children's, and its reduced vector is their mean.
        """
        rows = torch.arange(len(left_indices), device=left_indices.device)
        total = frontier.features[rows, left_indices] + frontier.features[rows, left_indices + 1]
        features = torch.cat([normalize(total[:, : self._width]), total[:, self._width :] / 2], 1)
        _, start, _ = frontier.nodes[rows, left_indices].unbind(1)
        right_child, _, end = frontier.nodes[rows, left_indices + 1].unbind(1)
        node = torch.stack([torch.full_like(start, node_index), start, end], 1)
        frontier = _Frontier(
            _replace_pair(frontier.features, left_indices, features),
            _replace_pair(frontier.nodes, left_indices, node),
        )
        return frontier, _Merge(features[:, : self._width], node[:, 1:], right_child)


def _replace_pair(
    items: Shaped[Tensor, "batch items size"],
    left_indices: Int[Tensor, " batch"],
    replacement: Shaped[Tensor, "batch size"],
) -> Shaped[Tensor, "batch items-1 size"]:
    """Replace each row's items at `left_indices` and `left_indices + 1` with `replacement`."""
    offsets = (torch.arange(items.shape[1] - 1, device=items.device) - left_indices[:, None])[..., None]
    return items[:, :-1].where(offsets < 0, items[:, 1:].where(offsets > 0, replacement[:, None]))
