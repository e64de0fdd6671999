"""Run functions on two real CPU ranks, joined by gloo over loopback."""

import os
from functools import partial
from unittest.mock import patch

import torch

from trainer.training.seeds import train_seed
from trainer.training.strategies import get_strategy_factory

WORLD_SIZE = 2
STRATEGIES = {
    "ddp": get_strategy_factory("ddp", zero_stage=0),
    **{f"zero{stage}": get_strategy_factory("deepspeed", stage) for stage in (1, 2, 3)},
}


def train_on_two_ranks(jobs, rendezvous_directory):
    """Train seed 0 of each job, which is a run, a key of STRATEGIES and a micro-batch count."""
    functions = [
        partial(train_seed, run, 0, STRATEGIES[strategy_name], micro_batch_count)
        for run, strategy_name, micro_batch_count in jobs
    ]
    run_on_two_ranks(functions, rendezvous_directory)


def run_on_two_ranks(functions, rendezvous_directory):
    """Call each picklable function on both ranks, in a new process group, as a long-lived worker does."""
    environment = {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": str(WORLD_SIZE)}
    with patch.dict(os.environ, environment):
        torch.multiprocessing.spawn(_run_rank, (functions, rendezvous_directory), nprocs=WORLD_SIZE)


def _run_rank(rank, functions, rendezvous_directory):
    torch.set_num_threads(1)
    os.environ.update(RANK=str(rank), LOCAL_RANK="0")
    for index, function in enumerate(functions):
        rendezvous_url = f"file://{rendezvous_directory}/rendezvous-{index}"
        torch.distributed.init_process_group("gloo", rendezvous_url, rank=rank, world_size=WORLD_SIZE)
        function()
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
