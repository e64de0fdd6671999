"""A student's model file: its trainable parameters and its `StudentConfig`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from trainer.runs.run import Run
from trainer.runs.tensor_files import copy_tensors, parse_notes, read_tensors, write_tensors
from trainer.student.config import StudentConfig
from trainer.student.network import StudentNetwork, create_network
from trainer.training.strategies.base import get_trainable_parameters

_REMEDY = "restore it from a copy, or repeat the command that wrote the run"


def save_network(path: Path, network: StudentNetwork) -> None:
    save_parameters(path, get_trainable_parameters(network), network.config)


def save_parameters(path: Path, parameters: Mapping[str, Tensor], config: StudentConfig) -> None:
    write_tensors(path, parameters, asdict(config))


def load_network(path: Path, run: Run) -> StudentNetwork:
    """Return the network of `run` that `path` holds, in evaluation mode and on the CPU."""
    parameters, notes = read_tensors(path, _REMEDY)
    network = create_network(parse_notes(path, notes, StudentConfig, _REMEDY), run)
    copy_tensors(path, parameters, get_trainable_parameters(network))
    return network.eval()
