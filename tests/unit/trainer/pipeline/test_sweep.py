"""The stages of a sweep share what the first run fits to the corpus."""

import transformers
from local import create_planned_run
from toy import generate_toy_corpus, write_transformer

from trainer.pipeline import adapt
from trainer.pipeline.executor import LocalExecutor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.registry import run_pipeline
from trainer.pipeline.sweep import create_sweep_stages
from trainer.runs.ensemble_metadata import is_finished


def test_the_encoder_is_adapted_once(tmp_path, monkeypatch):
    model_directory = write_transformer(tmp_path / "model")
    transformers.BertForMaskedLM.from_pretrained(model_directory).save_pretrained(model_directory)
    corpus = generate_toy_corpus(15, max_length=6)
    settings = {"encoder": str(model_directory), "adapt": True, "adapt_steps": 2, "steps": 1}
    runs = [
        create_planned_run(
            tmp_path / str(count), corpus, store=tmp_path / "store", categories=count, **settings
        )
        for count in (2, 3)
    ]
    adapted_runs = []
    adapt_encoder = adapt.adapt_encoder

    def record_run(run, *arguments):
        adapted_runs.append(run)
        adapt_encoder(run, *arguments)

    monkeypatch.setattr(adapt, "adapt_encoder", record_run)
    run_pipeline(create_sweep_stages(runs, ExecutionOptions()), LocalExecutor())
    assert adapted_runs == runs[:1]
    assert runs[1].store_path == runs[0].store_path
    assert all(map(is_finished, runs))
