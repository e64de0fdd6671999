"""Train word-emitting grammars on WSJ-15k, and log perplexity and sentence F1 at every validation.

    python benchmarks/word_grammars.py DATA WORK neural-paper compound-paper
    python benchmarks/word_grammars.py DATA WORK focused,focus=RUN --minutes 9

WSJ-15k is the words of the Penn Treebank sample and of the CoNLL-2000 sentences. The sample's trees are read
only for the log: held-out likelihood stops training and selects the model. Seeds train in parallel processes,
without Ray, on a GPU if there is one. Runs are kept in WORK, so repeating a command resumes it.
"""

import argparse
import json
import math
import multiprocessing
import os
import re
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np
import torch
from measure import print_table
from treebanks import TREEBANKS

from data_store.batching.batch import Batch, batch_by_length
from data_store.embeddings.chunks import get_modelled_positions
from data_store.embeddings.shards import read_shard
from data_store.embeddings.spool import CorpusSpool
from data_store.formats.corpus import read_corpus
from data_store.trees import EMPTY_TREE, NO_LABEL, Sentence, Tree, restore_words
from evaluation.consensus.votes import build_tree
from evaluation.treebank.gold import GoldTreebank
from trainer.config.loader import parse_assignments, resolve_settings
from trainer.config.model_registry import get_family
from trainer.models.base import Model
from trainer.pipeline.executor import LocalExecutor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.registry import create_stages, run_pipeline
from trainer.runs.planning import plan_run, prepare_run
from trainer.runs.run import Run
from trainer.training.seeds import train_seed, train_stacked
from trainer.training.trainer import Trainer

PENN = TREEBANKS["Penn"]
MORE_TEXT = "noncommercial/en_wsj_conll2000.txt.gz"
MAX_SCORED_LENGTH = 40


@dataclass(frozen=True)
class ScoreLog:
    """Parses the first `sentence_count` sentences of a run, and appends their scores to a file beside it."""

    run: Run
    data_directory: Path
    sentence_count: int | None

    @property
    def path(self) -> Path:
        return self.run.path.with_name(f"{self.run.path.name}.scores.jsonl")

    def record_scores(self, trainer: Trainer) -> None:
        step, log_likelihood = trainer.state.validation_scores[-1]
        record = {"seed": trainer.config.random_seed, "step": step, "max_steps": trainer.config.max_steps}
        record["perplexity"] = round(math.exp(-log_likelihood), 2)
        model = cast(Model, trainer.module).eval()
        record |= self._score_parses(self._parse_sentences(model, trainer.device))
        model.train()
        with self.path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        print(time.strftime("%X"), self.run.path.name, record, file=sys.stderr, flush=True)

    def summarize_seeds(self) -> list[dict[str, Any]]:
        """Return each seed's scores at its lowest perplexity, and how far it has trained."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        records = [json.loads(line) for line in lines]
        rows = []
        for seed in sorted({record["seed"] for record in records}):
            seed_records = [record for record in records if record["seed"] == seed]
            best_record = min(seed_records, key=lambda record: record["perplexity"])
            is_finished = self.run.get_model_path(seed).exists()
            rows.append(best_record | {"last_step": seed_records[-1]["step"], "finished": is_finished})
        return rows

    @cached_property
    def _sentences(self) -> list[Sentence]:
        return PENN.read_gold(self.data_directory)[: self.sentence_count]

    @cached_property
    def _gold(self) -> GoldTreebank:
        return GoldTreebank(self._sentences, "kim", max_length=MAX_SCORED_LENGTH)

    def _parse_sentences(self, model: Model, device: torch.device) -> list[Tree]:
        settings = self.run.manifest.settings
        chunks = (read_shard(shard.path) for shard in self.run.store.shards)
        all_sentences = ((chunk, index) for chunk in chunks for index in range(len(chunk.lengths)))
        sentences = list(islice(all_sentences, len(self._sentences)))
        lengths = np.array([chunk.lengths[index] for chunk, index in sentences])
        nodes_by_index = {}
        # Such a long sentence is not scored, even without its punctuation.
        for indices in batch_by_length(np.where(lengths > 2 * MAX_SCORED_LENGTH, 0, lengths)):
            batch = Batch.gather([sentences[index] for index in indices], model.views).to(device)
            nodes_by_index.update(
                zip(indices, model.decode(batch, settings.parsing.decoder).nodes, strict=True)
            )

        trees = []
        for index, sentence in enumerate(self._sentences):
            if index not in nodes_by_index:
                trees.append(restore_words(EMPTY_TREE, sentence.words, []))
                continue
            positions = get_modelled_positions(sentence.words, settings.encoder.drop_punctuation)
            spans = nodes_by_index[index][: 2 * len(positions) - 1, :2]
            tree = build_tree(
                [sentence.words[position] for position in positions], spans, [NO_LABEL] * len(spans)
            )
            trees.append(restore_words(tree, sentence.words, positions))
        return trees

    def _score_parses(self, trees: list[Tree]) -> dict[str, float]:
        """Return sentence F1 on all sentences, and on those that were not used for tuning, if any."""
        parses = [Sentence(tree.words, "parses", number, tree=tree) for number, tree in enumerate(trees, 1)]
        scores = {"sentence_f1": self._gold.score(parses).compute_metrics()["sentence_f1"]}
        held_out = PENN.select_sentences(self._sentences, tuning=False)
        if held_out:
            gold = GoldTreebank(held_out, "kim", max_length=MAX_SCORED_LENGTH)
            scores["outside_tuning"] = gold.score(parses[-len(held_out) :]).compute_metrics()["sentence_f1"]
        return {name: round(score, 2) for name, score in scores.items()}


def prepare_configuration(configuration: str, options: argparse.Namespace) -> Run:
    """Create or reopen the run of `configuration`, and write its shards."""
    preset, *assignments = configuration.split(",")
    settings = resolve_settings(preset, parse_assignments(assignments))
    sample = [Sentence(sentence.words, sentence.path, 0) for sentence in PENN.read_gold(options.data)]
    corpus = sample + read_corpus([options.data / MORE_TEXT])
    directory = options.work.absolute() / "WSJ-15k"
    run = Run(directory / re.sub(r"[^\w.]+", "-", configuration))
    with closing(CorpusSpool(corpus, [], settings.encoder.drop_punctuation)) as spool:
        run = prepare_run(run, plan_run(run, spool, settings, options.seeds), spool, directory / "store")
    run_pipeline(create_stages(run, ExecutionOptions(), "embed"), LocalExecutor())
    return run


def group_seeds(run: Run) -> list[list[int]]:
    """Return the unfinished seeds: one stack on a GPU if the family allows it, and otherwise one by one."""
    seeds = [seed for seed in range(run.manifest.seeds) if seed not in run.list_trained_seeds()]
    if seeds and is_stacked(run):
        return [seeds]
    return [[seed] for seed in seeds]


def is_stacked(run: Run) -> bool:
    return torch.cuda.is_available() and get_family(run.manifest.settings, 0).supports_stacking


def train_group(log: ScoreLog, seeds: list[int]) -> None:
    torch.set_num_threads(1)
    if is_stacked(log.run):
        train_stacked(log.run, seeds, log.record_scores)
    else:
        train_seed(log.run, seeds[0], validation_hook=log.record_scores)


def train_all(logs: list[ScoreLog], process_count: int, timeout_seconds: float | None) -> None:
    """Train until every seed has finished or the timeout has passed. A failure is printed at once."""
    start_time = time.monotonic()
    groups = [(log, seeds) for log in logs for seeds in group_seeds(log.run)]
    if not groups:
        return
    with multiprocessing.get_context("spawn").Pool(min(process_count, len(groups))) as pool:
        results = [pool.apply_async(train_group, group, error_callback=print_error) for group in groups]
        for result in results:
            elapsed_seconds = time.monotonic() - start_time
            result.wait(None if timeout_seconds is None else max(0, timeout_seconds - elapsed_seconds))


def print_error(error: BaseException) -> None:
    print(error.__cause__ or error, file=sys.stderr, flush=True)  # The cause is the worker's traceback.


def print_summary(log: ScoreLog) -> None:
    rows = log.summarize_seeds()
    print(f"## {log.run.path.name}\n")
    if rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
        print(f"Mean sentence F1: {fmean(row['sentence_f1'] for row in rows):.1f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of evaluation corpora")
    parser.add_argument("work", type=Path, help="the directory for runs")
    parser.add_argument("configurations", nargs="+", help="a preset, then any settings: focused,epochs=5")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--minutes", type=float, help="stop training after this time")
    parser.add_argument("--scored", type=int, help="score only this many of the sample's first sentences")
    options = parser.parse_args()

    runs = [prepare_configuration(configuration, options) for configuration in options.configurations]
    logs = [ScoreLog(run, options.data, options.scored) for run in runs]
    train_all(logs, options.processes, options.minutes and 60 * options.minutes)
    for log in logs:
        print_summary(log)
    if any(group_seeds(run) for run in runs):
        sys.exit("some seeds are unfinished; repeat the command to resume them")


if __name__ == "__main__":
    main()
