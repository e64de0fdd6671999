"""A trainer that replays one seed's forward and backward pass as a CUDA graph."""

import weakref
from functools import cached_property

import torch
from torch import Tensor

from data_store.batching.batch import Batch
from data_store.batching.stacked_batch import UniformBatch
from trainer.charts.cuda_graphs import CUDAGraphCache
from trainer.training.data_loader import RankBatch
from trainer.training.trainer import Trainer


class GraphedTrainer(Trainer):
    """For a model with `supports_cuda_graphs`, on one device and with one micro-batch per step.

    A batch of words whose sentences have one length is described by its shape, and each shape gets a
    graph. Any other batch takes the ordinary step.
    """

    def train_step(self, batch: RankBatch) -> None:
        sentences: Batch = batch.micro_batches[0].inputs
        if sentences.vectors or len(sentences.lengths.unique()) > 1:
            super().train_step(batch)
            return
        self._seed_generator(self.state.step)
        self._loss_divisor = batch.global_size  # A graph holds it as a constant, since the shape fixes it.
        sentences = sentences.to(self.device)
        inputs = [sentences.word_hashes.view(len(sentences.lengths), -1)]
        if sentences.cohesion is not None:
            inputs.append(sentences.cohesion)
        (loss,) = self._graphs(*inputs)
        self.record_loss(loss)
        for parameter, gradient in zip(self.module.parameters(), self._gradients, strict=True):
            parameter.grad = gradient
        self.strategy.apply_gradients()

    @cached_property
    def _graphs(self) -> CUDAGraphCache:
        trainer = weakref.proxy(self)  # Without a reference cycle, the graphs are freed with the trainer.
        return CUDAGraphCache(
            lambda *tensors: trainer._compute_gradients(UniformBatch.from_tensors(*tensors))
        )

    @cached_property
    def _gradients(self) -> list[Tensor]:
        """All graphs write to these tensors. As outputs, each graph would keep its own copy."""
        return [torch.empty_like(parameter) for parameter in self.module.parameters()]

    def _compute_gradients(self, sentences: Batch) -> list[Tensor]:
        """Fill `_gradients`, and return the loss."""
        total, penalty = self.objective.compute_loss(self.module, sentences)
        loss = total / self._loss_divisor + penalty
        torch._foreach_copy_(self._gradients, torch.autograd.grad(loss, list(self.module.parameters())))
        return [loss.detach()]
