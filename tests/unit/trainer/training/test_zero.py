"""Closing `DeepSpeedStrategy`, with DeepSpeed mocked. tests/integration trains on real ranks."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest
from regression import build_regression_trainer
from torch import distributed

from trainer.training.strategies import DeepSpeedStrategy, zero


@pytest.mark.parametrize("has_error", [False, True])
def test_the_engine_and_its_group_are_destroyed_unless_training_raised(tmp_path, monkeypatch, has_error):
    """After one rank's error, destroying either could block on NCCL until the collective timeout."""
    engine = Mock()
    deepspeed = Mock()
    deepspeed.initialize.return_value = (engine,)
    cloned_group = deepspeed.utils.groups._WORLD_GROUP
    destroyed_groups = []
    monkeypatch.setattr(zero, "_import_deepspeed", lambda device: deepspeed)
    monkeypatch.setattr(distributed, "get_rank", lambda: 0)
    monkeypatch.setattr(distributed, "get_world_size", lambda: 1)
    monkeypatch.setattr(distributed, "broadcast_object_list", Mock())
    monkeypatch.setattr(distributed, "destroy_process_group", destroyed_groups.append)
    trainer = build_regression_trainer(tmp_path, DeepSpeedStrategy(stage=2))

    with pytest.raises(MemoryError) if has_error else nullcontext(), trainer.open_session():
        if has_error:
            raise MemoryError

    assert engine.destroy.call_count == (0 if has_error else 1)
    assert destroyed_groups == ([] if has_error else [cloned_group])
    assert deepspeed.utils.groups._WORLD_GROUP is None
