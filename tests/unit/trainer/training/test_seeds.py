"""Training the seeds of a run, in one process."""

import gc
import threading

import pytest
import torch
from local import copy_from_checkpoint, create_embedded_run, create_finished_run
from regression import assert_same_state
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy import generate_toy_corpus

import treequorum
from data_store.trees import Sentence
from trainer.models.base import Model
from trainer.runs.progress import read_progress
from trainer.runs.tensor_files import read_tensors
from trainer.training.checkpointer import Checkpointer
from trainer.training.seeds import train_seed, train_stacked

CORPUS = generate_toy_corpus(60)
SETTINGS = {
    "steps": 40,
    "check_every": 20,
    "batch_words": 40,
    "categories": 5,
    "hidden_width": 8,
    "precision": "float32",
}


def build_sentences(lines):
    return [Sentence(tuple(line.split()), "text", number) for number, line in enumerate(lines, start=1)]


def load_state(run):
    return Checkpointer(run.get_seed_directory(0)).load()


@pytest.fixture(scope="module")
def run(tmp_path_factory, vectors):
    return create_finished_run(tmp_path_factory.mktemp("run"), CORPUS, 2, encoder=vectors, **SETTINGS)


def test_gold_trees_do_not_affect_the_result(run, tmp_path, vectors):
    unannotated = build_sentences(" ".join(sentence.words) for sentence in CORPUS)
    unannotated_run = create_finished_run(tmp_path, unannotated, 2, encoder=vectors, **SETTINGS)
    assert unannotated_run.consensus_path.read_text() == run.consensus_path.read_text()


def test_seeds_learn_different_trees(run):
    assert run.get_parses_path(0).read_text() != run.get_parses_path(1).read_text()


@pytest.mark.parametrize("seed", [0, 1])
def test_each_seed_writes_curves_and_progress(run, seed):
    curves = EventAccumulator(str(run.get_tensorboard_directory(seed))).Reload()
    progress = read_progress(run, seed)
    assert [point.step for point in curves.Scalars("loss")] == [10, 20, 30, 40]
    plotted_scores = [point.value for point in curves.Scalars("log likelihood a word")]
    assert plotted_scores == pytest.approx([score for _, score in progress.checks])
    assert progress.state == "done"
    assert progress.seconds_per_step > 0
    assert 0 < progress.share_waiting_for_data < 1


def test_a_damaged_checkpoint_is_logged_and_training_resumes_before_it(run, tmp_path, caplog):
    copy = copy_from_checkpoint(run, tmp_path / "run", 20)
    content = bytearray(Checkpointer(run.get_seed_directory(0)).get_path(40).read_bytes())
    content[-1] ^= 1
    damaged_path = Checkpointer(copy.get_seed_directory(0)).get_path(40)
    damaged_path.write_bytes(content)
    train_seed(copy, 0)
    assert f"{damaged_path}: is damaged" in caplog.text
    assert_same_state(load_state(copy), load_state(run))


def test_micro_batches_give_the_same_update(run, tmp_path):
    copy = copy_from_checkpoint(run, tmp_path / "run", 20)
    train_seed(copy, 0, micro_batch_count=3)
    assert_same_state(load_state(copy), load_state(run), atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("is_stacked", [False, True])
def test_training_leaves_no_thread_or_model_behind(run, tmp_path, is_stacked):
    def count_models():
        return sum(issubclass(type(instance), Model) for instance in gc.get_objects())

    copy = copy_from_checkpoint(run, tmp_path / "run", 20)
    threads = set(threading.enumerate())
    gc.disable()  # GPU memory must be freed on return, not at the next collection.
    try:
        model_count = count_models()
        if is_stacked:
            train_stacked(copy, [0, 1])
        else:
            train_seed(copy, 0)
        assert count_models() <= model_count
    finally:
        gc.enable()
    assert set(threading.enumerate()) <= threads


def test_held_out_likelihood_stops_training_and_selects_the_model(tmp_path):
    reversed_corpus = build_sentences(" ".join(sentence.words[::-1]) for sentence in CORPUS)
    settings = {"model": "multinomial", "steps": 900, "check_every": 10, "categories": 10}
    run = create_embedded_run(tmp_path, CORPUS, held_out=reversed_corpus, **settings)
    train_seed(run, 0)
    state = load_state(run)
    assert state.step < 300
    assert max(state.validation_scores, key=lambda entry: entry[1]) == state.validation_scores[-3]
    saved_parameters, _ = read_tensors(run.get_model_path(0))
    torch.testing.assert_close(saved_parameters, state.best_parameters, atol=0, rtol=0)
    assert not torch.equal(saved_parameters["root_logits"], state.parameters["root_logits"])


def test_a_non_finite_loss_reports_its_step_and_cause(tmp_path, vectors):
    run = create_embedded_run(tmp_path, CORPUS, encoder=vectors, learning_rate=1e30)
    expected_steps = "in steps 1 to 10" if torch.cuda.is_available() else "at step 2"
    with pytest.raises(treequorum.TreequorumError, match=rf"not finite {expected_steps}: .*learning_rate"):
        train_seed(run, 0)


@pytest.mark.parametrize("drop_punctuation", [False, True])
@pytest.mark.parametrize("config", ["default", "paper", "paper-code"])
def test_short_long_and_punctuation_only_sentences_get_trees(tmp_path, transformer, config, drop_punctuation):
    edge_cases = build_sentences(["dog", ". , .", "( dog )", "dog .", "the dog , " * 15])
    corpus = [*edge_cases, *CORPUS[:15]]
    settings = {"steps": 4, "max_length": 8, "categories": 5, "drop_punctuation": drop_punctuation}
    run = create_finished_run(tmp_path, corpus, 2, encoder=transformer, config=config, **settings)
    grammar = treequorum.load(run.path)
    assert [parse.tree.words for parse in grammar.trees] == [sentence.words for sentence in corpus]
    # A binary tree over the 30 words; only the paper's consensus, PIoC, also makes phrases of the commas.
    is_binary_over_tokens = config != "default" and not drop_punctuation
    assert len(grammar.trees[4].tree.constituents) == (44 if is_binary_over_tokens else 29)
    assert all(len(parse.support) == len(parse.tree.constituents) for parse in grammar.trees)
    assert grammar.parse([". , ."])[0].tree.words == (".", ",", ".")
