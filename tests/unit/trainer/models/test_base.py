"""Optimizer groups and seeding, for every family."""

import pytest
import torch
from families import STATISTICS, build_small_model

from trainer.config.loader import resolve_settings
from trainer.config.model_registry import FAMILIES
from trainer.models.base import build_model

RULE_TABLES = {"root_logits", "terminal_logits", "expansion_logits"}
NEURAL_TABLES = {"root_logits", "emissions.word_logits"}
EXPECTED_TABLES = {
    **dict.fromkeys(["flow", "realnvp", "gaussian"], RULE_TABLES),
    **dict.fromkeys(["neural", "compound", "vc-pcfg"], frozenset()),
    **dict.fromkeys(["simple", "low-rank"], NEURAL_TABLES),
    **dict.fromkeys(["lexicalized", "bilexicalized"], NEURAL_TABLES),
    "multinomial": RULE_TABLES | {"emissions.word_logits"},
    "dmv": set(),  # It starts from EM, and then needs small steps.
    "on-lstm": {"word_logits"},
    "vg-nsl": set(),
}


@pytest.mark.parametrize("family", EXPECTED_TABLES)
def test_only_tables_get_the_table_learning_rate(family):
    model = build_small_model(family)
    groups = model.get_parameter_groups(learning_rate=0.1, table_learning_rate=0.7)

    names = {parameter: name for name, parameter in model.named_parameters()}
    actual = [(names[parameter], group["lr"]) for group in groups for parameter in group["params"]]
    expected = [(name, 0.7 if name in EXPECTED_TABLES[family] else 0.1) for name in names.values()]
    assert sorted(actual) == sorted(expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_building_a_model_leaves_the_random_generators_unchanged(family, monkeypatch):
    cuda_seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", cuda_seeds.append)  # `torch.manual_seed` calls this.
    cpu_state = torch.get_rng_state()

    build_small_model(family)

    assert torch.equal(torch.get_rng_state(), cpu_state)
    assert cuda_seeds == []


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_building_a_model_leaves_the_cuda_generator_unchanged():
    torch.cuda.manual_seed(123)
    cuda_state = torch.cuda.get_rng_state()
    with torch.device("cuda"):
        build_model(resolve_settings(None, {}), STATISTICS, 0)
    assert torch.equal(torch.cuda.get_rng_state(), cuda_state)


def test_initial_parameters_depend_only_on_the_seed():
    settings = resolve_settings(None, {})
    first = build_model(settings, STATISTICS, 3)
    torch.rand(1)
    torch.testing.assert_close(build_model(settings, STATISTICS, 3).state_dict(), first.state_dict())
    assert not torch.equal(build_model(settings, STATISTICS, 4).root_logits, first.root_logits)
