"""One batched step for several seeds of one family, which on a GPU costs little more than one seed's."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import cast

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.linalg import vector_norm
from torch.optim import Adam, Optimizer

from data_store.batching.batch import Batch
from data_store.batching.stacked_batch import StackedBatch
from trainer.charts.cuda_graphs import CUDAGraphCache
from trainer.models.pcfg import PCFG, PCFGScores
from trainer.training.strategies.base import STEP_KEY
from trainer.training.trainer import Trainer

OptimizerFactory = Callable[[PCFG], Adam]

_ADAM_MOMENT_KEYS = ("exp_avg", "exp_avg_sq")
_NORM_EPSILON = 1e-6


def train_in_stacks(
    trainers: Sequence[Trainer], build_optimizer: OptimizerFactory
) -> Generator[Trainer, None, None]:
    """Run the trainers' loops together, with `SeedStack.step` in place of `Trainer.train_step`.

    Args:
        trainers: Single-device trainers of PCFGs with the same shapes, each with one micro-batch per step.
        build_optimizer: The function that built the trainers' optimizers.

    Yields:
        Each trainer, as soon as it has finished and its session is closed.
    """
    with ExitStack() as cleanup:
        sessions = {trainer: cleanup.enter_context(ExitStack()) for trainer in trainers}
        # A stack has one optimizer and so one step count. Resumed seeds may be at different steps.
        trainers_by_step = defaultdict(list)
        for trainer, session in sessions.items():
            session.enter_context(trainer.open_session())
            trainers_by_step[trainer.state.step].append(trainer)
        for step in sorted(trainers_by_step):
            for trainer in _train_until_all_finish(trainers_by_step[step], build_optimizer):
                sessions[trainer].close()
                yield trainer


def _train_until_all_finish(trainers: list[Trainer], build_optimizer: OptimizerFactory) -> Iterator[Trainer]:
    """Yield trainers as they finish, and continue with a smaller stack of the others."""
    while trainers:
        _train_until_one_finishes(trainers, build_optimizer)
        yield from (trainer for trainer in trainers if not trainer.should_continue_training())
        trainers = [trainer for trainer in trainers if trainer.should_continue_training()]


def _train_until_one_finishes(trainers: list[Trainer], build_optimizer: OptimizerFactory) -> None:
    optimizer_by_model = {cast(PCFG, trainer.module): trainer.optimizer for trainer in trainers}
    stack = SeedStack(optimizer_by_model, build_optimizer, trainers[0].config.max_gradient_norm)
    while all(trainer.should_continue_training() for trainer in trainers):
        batches = [trainer.load_batch() for trainer in trainers]
        losses = stack.step([(batch.micro_batches[0].inputs, batch.global_size) for batch in batches])
        for trainer, batch, loss in zip(trainers, batches, losses, strict=True):
            trainer.record_loss(loss)
            trainer.finish_step(batch)


class SeedStack:
    """Updates several PCFGs at once. On a GPU, a step replays one CUDA graph and never synchronises.

    The models' parameters and optimizer states become views of the stack's tensors, so each model can
    still be validated and checkpointed by itself.

    Args:
        optimizer_by_model: Models with the same shapes, whose optimizers have made equally many steps.
        build_optimizer: The function that built those optimizers.
        max_gradient_norm: The limit on the norm of each model's gradient, if any.
    """

    def __init__(
        self,
        optimizer_by_model: dict[PCFG, Optimizer],
        build_optimizer: OptimizerFactory,
        max_gradient_norm: float | None = None,
    ) -> None:
        self._max_gradient_norm = max_gradient_norm
        models = list(optimizer_by_model)
        self._model = deepcopy(models[0])
        self._optimizer = build_optimizer(self._model)
        for name, buffer in self._model.named_buffers():
            buffer.data = torch.stack([model.get_buffer(name) for model in models])
        for name, stacked_parameter in self._model.named_parameters():
            state_by_parameter = {
                model.get_parameter(name): optimizer.state[model.get_parameter(name)]
                for model, optimizer in optimizer_by_model.items()
            }
            self._stack_parameter(stacked_parameter, state_by_parameter)

        self._score_module = _ScoreModule(self._model)
        self._parameters = dict(self._score_module.named_parameters())
        self._buffers = dict(self._score_module.named_buffers())
        self._device = next(self._model.parameters()).device
        stack = weakref.proxy(self)  # Without a reference cycle, the graphs are freed with the stack.
        self._graphs = CUDAGraphCache(lambda *tensors: stack._compute_gradients(StackedBatch(*tensors)))

    def step(self, batches: Sequence[tuple[Batch, int]]) -> Float[Tensor, " seeds"]:
        """Update every model, and return their losses, which are valid until the next step.

        Args:
            batches: For each model in order, a batch on the CPU and the divisor of its summed loss.
        """
        losses, *gradients = self._graphs(*StackedBatch.from_batches(batches, self._device))
        for parameter, gradient in zip(self._parameters.values(), gradients, strict=True):
            parameter.grad = gradient
        self._optimizer.step()
        return losses

    def _stack_parameter(
        self, stacked_parameter: nn.Parameter, state_by_parameter: dict[nn.Parameter, dict[str, Tensor]]
    ) -> None:
        """Stack the seeds' copies of one parameter and its Adam state, and replace them with views."""
        stacked_parameter.data = torch.stack([parameter.data for parameter in state_by_parameter])
        states = list(state_by_parameter.values())  # They are empty before the first step.
        stacked_state = {STEP_KEY: states[0].get(STEP_KEY, stacked_parameter.new_zeros(()))}
        initial_moment = torch.zeros_like(stacked_parameter.data[0])
        for key in _ADAM_MOMENT_KEYS:
            stacked_state[key] = torch.stack([state.get(key, initial_moment) for state in states])
        self._optimizer.state[stacked_parameter] = stacked_state

        for index, (parameter, state) in enumerate(state_by_parameter.items()):
            parameter.data = stacked_parameter.data[index]
            state[STEP_KEY] = stacked_state[STEP_KEY]
            for key in _ADAM_MOMENT_KEYS:
                state[key] = stacked_state[key][index]

    @torch.enable_grad()
    def _compute_gradients(self, batch: StackedBatch) -> list[Tensor]:
        """Return the seeds' losses, followed by the gradient of each stacked parameter."""
        parameters = {name: value.detach().requires_grad_() for name, value in self._parameters.items()}
        losses = self._compute_losses(parameters, batch)
        gradients = torch.autograd.grad(losses.sum(), list(parameters.values()))
        if self._max_gradient_norm is not None:
            gradients = _clip_seed_gradients(gradients, self._max_gradient_norm)
        return [losses.detach(), *(gradient.contiguous() for gradient in gradients)]

    def _compute_losses(self, parameters: dict[str, Tensor], batch: StackedBatch) -> Float[Tensor, " seeds"]:
        """Score each seed's tokens under `vmap`, then run one chart over all seeds' sentences."""

        def compute_seed_scores(tensors: dict[str, Tensor], *inputs: Tensor) -> PCFGScores:
            return functional_call(self._score_module, tensors, inputs)

        scores = vmap(compute_seed_scores)(parameters | self._buffers, batch.word_hashes, batch.vectors)
        emissions = scores.emissions._replace(
            scores=scores.emissions.scores.flatten(0, 1),
            log_offsets=scores.emissions.log_offsets.flatten(0, 1),
            displacements=scores.emissions.displacements.flatten(0, 1),
        )
        # Padding sentences, with seed index -1, use the last seed's rules, and `sum_by_seed` ignores them.
        # With a single seed, the scalar index gives one rule table that all sentences share.
        seed_count = len(batch.loss_divisors)
        rule_indices = batch.seed_indices % seed_count if seed_count > 1 else 0
        sentence_scores = PCFGScores(scores.root[rule_indices], scores.binary[rule_indices], emissions)
        sentence_losses = self._model.compute_sentence_losses(batch.to_batch(), sentence_scores).losses
        return batch.sum_by_seed(sentence_losses) / batch.loss_divisors + emissions.penalty


def _clip_seed_gradients(
    gradients: Sequence[Float[Tensor, "seeds ..."]], max_norm: float
) -> tuple[Float[Tensor, "seeds ..."], ...]:
    """Apply the formula of `clip_grad_norm_` to each seed's slice of the gradients."""
    parameter_norms = torch.stack([vector_norm(gradient.flatten(1), dim=1) for gradient in gradients])
    scales = (max_norm / (vector_norm(parameter_norms, dim=0) + _NORM_EPSILON)).clamp_max(1)
    return tuple((gradient.movedim(0, -1) * scales).movedim(-1, 0) for gradient in gradients)


class _ScoreModule(nn.Module):
    """Exposes `PCFG.compute_scores` as `forward`, the only method that `functional_call` can run."""

    def __init__(self, model: PCFG) -> None:
        super().__init__()
        self.model = model

    def forward(self, word_hashes: Tensor, vectors: Tensor) -> PCFGScores:
        lengths = torch.tensor([len(word_hashes)])  # Scores do not depend on sentence boundaries.
        vectors_by_view = dict.fromkeys(self.model.views, vectors)
        return self.model.compute_scores(Batch(lengths, word_hashes, vectors_by_view, None))
