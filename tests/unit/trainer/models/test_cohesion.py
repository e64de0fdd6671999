"""Cohesion must reach the loss and the decoder of every family that supports it."""

import shutil
from dataclasses import replace

import pytest
import torch
from families import build_batch, build_small_model
from local import create_embedded_run, create_finished_run, load_last_parameters
from toy import generate_toy_corpus

import treequorum
from trainer.config.model_registry import FAMILIES
from trainer.models.base import fork_cpu_generator
from trainer.runs.run import Run
from trainer.training.seeds import train_seed

COHESION_FAMILIES = [
    name for name, family in FAMILIES.items() if "grammar.cohesion_weight" not in family.allowed_values
]
WORDS = "abaab"
BRACKETINGS = [{(0, 2), (0, 3), (3, 5), (0, 5)}, {(1, 3), (1, 4), (1, 5), (0, 5)}]
CORPUS = generate_toy_corpus(40)
RUN_SETTINGS = {"steps": 5, "batch_words": 60, "check_words": 60, "categories": 4}


def compute_output(model, cohesion):
    with fork_cpu_generator(seed=0):
        return model(build_batch([WORDS], cohesion))


@pytest.mark.parametrize("family", COHESION_FAMILIES)
class TestFamily:
    def test_each_phrase_adds_its_weighted_cohesion_in_training(self, family):
        model = build_small_model(family, cohesion_weight=3).train()
        cohesion = torch.full((1, len(WORDS), len(WORDS)), 0.5).double().triu(1)
        phrase_count = len(WORDS) - 1
        decrease = compute_output(model, None).loss - compute_output(model, cohesion).loss
        assert decrease.item() == pytest.approx(phrase_count * 3 * 0.5)

    def test_the_validation_likelihood_excludes_cohesion(self, family):
        model = build_small_model(family, cohesion_weight=3)
        cohesion = torch.ones(1, len(WORDS), len(WORDS)).double()
        assert compute_output(model, cohesion).log_likelihood == compute_output(model, None).log_likelihood

    @pytest.mark.parametrize("expected_spans", BRACKETINGS)
    def test_decoding_selects_the_cohesive_spans(self, family, expected_spans):
        cohesion = torch.zeros(1, len(WORDS), len(WORDS)).double()
        for start, end in expected_spans:
            cohesion[0, start, end - 1] = 5
        model = build_small_model(family, cohesion_weight=3)
        (nodes,) = model.decode(build_batch([WORDS], cohesion), "minimum-risk").nodes.tolist()
        assert {(start, end) for start, end, _ in nodes if end - start > 1} == expected_spans


@pytest.fixture(scope="module")
def default_run(tmp_path_factory, transformer):
    return create_finished_run(tmp_path_factory.mktemp("run"), CORPUS, encoder=transformer, **RUN_SETTINGS)


@pytest.fixture(scope="module")
def run_without_cohesion(tmp_path_factory, transformer):
    settings = RUN_SETTINGS | {"encoder": transformer, "cohesion_weight": 0}
    run = create_embedded_run(tmp_path_factory.mktemp("run"), CORPUS, **settings)
    train_seed(run, 0)
    return run


def test_the_default_settings_train_with_cohesion(default_run, run_without_cohesion):
    with_cohesion = load_last_parameters(default_run)["expansion_logits"]
    without_cohesion = load_last_parameters(run_without_cohesion)["expansion_logits"]
    assert not torch.allclose(with_cohesion, without_cohesion, atol=1e-3)


def test_the_default_settings_parse_with_cohesion(default_run, run_without_cohesion, tmp_path):
    """Both parsers have the same parameters, and differ only in `cohesion_weight`."""
    copy = Run(shutil.copytree(default_run.path, tmp_path / "copy"))
    copy.write_manifest(replace(copy.manifest, settings=run_without_cohesion.manifest.settings))
    sentences = [sentence.words for sentence in CORPUS]
    assert treequorum.load(default_run.path).parse(sentences) != treequorum.load(copy.path).parse(sentences)
