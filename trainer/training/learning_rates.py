"""A learning rate schedule that depends only on the trainer's step, so that resuming needs no state."""

from trainer.training.trainer import Trainer


def schedule_learning_rates(trainer: Trainer, warmup_fraction: float, decay_fraction: float) -> None:
    """Scale the optimizer's learning rates up linearly at the start, and down to zero at the end.

    Args:
        warmup_fraction: The fraction of the steps over which the rates rise.
        decay_fraction: The fraction of the steps over which they fall.
    """
    optimizer = trainer.optimizer
    peak_rates = [group["lr"] for group in optimizer.param_groups]

    def update_learning_rates(*_: object) -> None:
        progress = (trainer.state.step + 0.5) / trainer.config.max_steps
        scale = min(progress / warmup_fraction, 1, (1 - progress) / decay_fraction)
        for group, peak_rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = scale * peak_rate

    optimizer.register_step_pre_hook(update_learning_rates)
