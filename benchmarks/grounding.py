"""Measure whether the grounded models use their images, and how their trees agree with the default model's.

    python benchmarks/grounding.py DATA WORK [--steps N] [--seeds N] [--variants NAME ...]

A fifth of the images are held out with their captions, for caption-to-image retrieval. As a control,
some models are also trained with the images randomly assigned to the captions. The captions have no gold
trees, so agreement is sentence F1 against the default model's parses of them. Runs are kept in WORK.
"""

import argparse
import json
import random
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accuracy_tables import Row, print_rows
from measure import describe_hardware

import treequorum
from data_store.batching.batch import Batch
from data_store.embeddings.shards import read_shard
from data_store.embeddings.spool import CorpusSpool
from data_store.formats.corpus import read_corpus, read_trees
from data_store.io.images import resolve_images
from data_store.trees import Sentence
from evaluation.treebank.gold import GoldTreebank
from trainer.config.loader import resolve_settings
from trainer.pipeline.executor import LocalExecutor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.registry import create_stages, run_pipeline
from trainer.runs.model_io import load_model
from trainer.runs.planning import plan_run, prepare_run
from trainer.runs.run import Run

VARIANTS: dict[str, Mapping[str, Any]] = {
    "vg-nsl": {"model": "vg-nsl"},
    "vg-nsl, no head-initial bias": {"model": "vg-nsl", "head_initial": 0},
    "vg-nsl, 1 dimension": {"model": "vg-nsl", "parser_dimension": 1},
    "vg-nsl, 2 dimensions": {"model": "vg-nsl", "parser_dimension": 2},
    "vc-pcfg": {"model": "vc-pcfg"},
    "vg-nsl, images shuffled": {"model": "vg-nsl"},
    "vc-pcfg, images shuffled": {"model": "vc-pcfg"},
}
CAPTIONS = "captions/captions.json"


def measure_retrieval(run: Run, seed: int) -> float:
    """Return the percentage of other held-out images that a caption ranks below its image; 50 is random."""
    model = load_model(run, seed)
    chunks = [read_shard(shard.path) for shard in run.store.held_out]
    batch = Batch.gather([(chunk, index) for chunk in chunks for index in range(len(chunk.lengths))], [])
    similarities = model.matcher.compute_similarities(batch, model.embed_captions(batch))
    is_other_image = ~torch.isclose(batch.images[:, None], batch.images, atol=1e-2).all(2)
    is_ranked_lower = similarities < similarities.diagonal()[:, None]
    return 100 * float(is_ranked_lower[is_other_image].float().mean())


def write_split(captions_path: Path, train_path: Path, dev_path: Path, shuffle_images: bool) -> None:
    """Split a COCO captions file by image. `shuffle_images` permutes the training captions' images."""
    content = json.loads(captions_path.read_text())
    images = content["images"]
    rng = random.Random(0)
    dev_image_ids = {image["id"] for image in rng.sample(images, len(images) // 5)}
    train_captions = [
        caption for caption in content["annotations"] if caption["image_id"] not in dev_image_ids
    ]
    dev_captions = [caption for caption in content["annotations"] if caption["image_id"] in dev_image_ids]
    if shuffle_images:
        image_ids = rng.sample([caption["image_id"] for caption in train_captions], len(train_captions))
        for caption, image_id in zip(train_captions, image_ids, strict=True):
            caption["image_id"] = image_id
    train_path.write_text(json.dumps({"images": images, "annotations": train_captions}))
    dev_path.write_text(json.dumps({"images": images, "annotations": dev_captions}))


def train_run(
    path: Path, corpus: list[Sentence], dev: list[Sentence], seed_count: int, changes: Mapping[str, Any]
) -> Run:
    """Create or finish the run at `path` in this process. Runs in one directory share a store."""
    settings = resolve_settings(None, changes)
    run = Run(path.absolute())
    with closing(CorpusSpool(corpus, dev, settings.encoder.drop_punctuation)) as spool:
        run = prepare_run(run, plan_run(run, spool, settings, seed_count), spool, run.path.parent / "store")
    run_pipeline(create_stages(run, ExecutionOptions()), LocalExecutor())
    return run


def parse_with_default_model(options: argparse.Namespace) -> GoldTreebank:
    """Train the default model on the text of all captions, and return its trees as the reference."""
    run = train_run(options.work / "default", read_corpus([options.data / CAPTIONS]), [], options.seeds, {})
    return GoldTreebank(read_trees([run.consensus_path]))


def run_variant(options: argparse.Namespace, name: str, reference: GoldTreebank) -> Row:
    """Train the variant `name` and return its row of the table."""
    shuffle_images = name.endswith("images shuffled")
    directory = options.work / ("shuffled" if shuffle_images else "true")
    directory.mkdir(parents=True, exist_ok=True)
    train_path = directory / "train.json"
    dev_path = directory / "dev.json"
    write_split(options.data / CAPTIONS, train_path, dev_path, shuffle_images)
    image_directory = options.data / "captions/images"
    corpus, dev = (resolve_images(read_corpus([path]), image_directory) for path in (train_path, dev_path))
    run = train_run(directory / name, corpus, dev, options.seeds, {"steps": options.steps, **VARIANTS[name]})
    grammar = treequorum.load(run.path)
    sentences = [sentence.words for sentence in reference.sentences]
    trees = [parse.tree for parse in grammar.parse(sentences)]
    parses = [replace(sentence, tree=tree) for sentence, tree in zip(reference.sentences, trees, strict=True)]
    return {
        "": name,
        "retrieval": fmean(measure_retrieval(run, seed) for seed in grammar.seeds),
        "agreement": reference.score(parses).compute_metrics()["sentence_f1"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of evaluation corpora")
    parser.add_argument("work", type=Path, help="the directory for runs")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--variants", nargs="+", choices=list(VARIANTS), default=list(VARIANTS))
    options = parser.parse_args()
    reference = parse_with_default_model(options)
    rows = [run_variant(options, name, reference) for name in options.variants]
    for name, counts in reference.score_baselines().items():
        rows.append({"": name, "agreement": counts.compute_metrics()["sentence_f1"]})
    print(describe_hardware(), end="\n\n")
    print_rows(rows)


if __name__ == "__main__":
    main()
