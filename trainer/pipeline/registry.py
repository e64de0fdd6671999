"""The stages of `induce`, and the loop that runs them."""

import logging
import pkgutil
import time
from collections.abc import Callable, Sequence

from trainer.pipeline.executor import Executor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.stage import Progress, Stage
from trainer.pipeline.worker_cache import clear_worker_caches
from trainer.runs.run import Run

logger = logging.getLogger(__name__)

STAGES = {
    "adapt": "trainer.pipeline.adapt:AdaptStage",
    "calibrate": "trainer.pipeline.calibrate:CalibrateStage",
    "embed": "trainer.pipeline.embed:EmbedStage",
    "train": "trainer.pipeline.train:TrainStage",
    "distill": "trainer.pipeline.distill:DistillStage",
    "parse": "trainer.pipeline.parse:ParseStage",
}
"""Each stage's `module:Class`, in order of execution."""


def create_stages(run: Run, options: ExecutionOptions, last_stage: str | None = None) -> list[Stage]:
    """Instantiate the registered stages up to and including `last_stage`, or all of them."""
    stages = []
    for name, class_path in STAGES.items():
        stages.append(pkgutil.resolve_name(class_path)(run, options))
        if name == last_stage:
            break
    return stages


def run_pipeline(
    stages: Sequence[Stage], executor: Executor, report_progress: Callable[[Progress], None] = lambda _: None
) -> None:
    """Run, in order, each stage whose outputs are incomplete."""
    for stage in stages:
        if stage.is_complete():
            logger.debug("%s is already complete", stage.activity)
            continue
        start_time = time.monotonic()
        try:
            stage.execute(executor, report_progress)
        finally:
            executor.broadcast(clear_worker_caches)
        logger.debug("%s took %.1f s", stage.activity, time.monotonic() - start_time)
