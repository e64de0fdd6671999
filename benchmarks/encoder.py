"""Measure the speed of embedding.

    python benchmarks/encoder.py phases MODEL TEXT
    python benchmarks/encoder.py compare RUN TEXT

`phases` times each phase of embedding one full shard of TEXT, from words to the written file, on the
default device. MODEL is a Hugging Face model directory or name.

`compare` times embedding, a plain transformers loop and parsing on one thread, for the first 500
sentences of TEXT. RUN is a finished run with the default encoder.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
import transformers
from measure import COMMAND, describe_hardware, measure_best_seconds, print_table

from data_store.devices import synchronize_device
from data_store.embeddings.chunks import iter_chunks
from data_store.embeddings.embed import embed_sentences
from data_store.embeddings.shards import write_shard
from data_store.encoders.cohesion import compute_cohesion
from data_store.encoders.registry import open_encoder, resolve_encoder
from data_store.encoders.transformer import TransformerEncoder
from data_store.formats.corpus import stream_corpus
from data_store.trees import Words

DEFAULT_VIEWS = ("mean", "last")
COMPARISON_SENTENCE_COUNT = 500
PLAIN_BATCH_SIZE = 32


class PhaseTimer:
    """Records the wall time of named phases, including the work that they queue on `device`."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.seconds_by_phase: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def measure(self, phase: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        synchronize_device(self.device)
        self.seconds_by_phase[phase].append(time.perf_counter() - start_time)


def iter_shard_sentences(text_path: Path, shard_word_count: int) -> Iterator[list[Words]]:
    """Yield the sentences of consecutive shards without end, repeating the text as necessary."""
    sentences: list[Words] = []
    word_count = 0
    for sentence in cycle(stream_corpus([text_path])):
        sentences.append(sentence.words)
        word_count += len(sentence.words)
        if word_count >= shard_word_count:
            yield sentences
            sentences = []
            word_count = 0


@torch.inference_mode()
def time_shard(encoder: TransformerEncoder, sentences: list[Words], path: Path, timer: PhaseTimer) -> None:
    """Embed a shard as the product does, then repeat the encoder's phases one at a time."""
    with timer.measure("total"):
        with timer.measure("embed_sentences"):
            chunk, unknown_word_count = embed_sentences(encoder, sentences, 0)
        with timer.measure("write_shard"):
            write_shard(path, chunk, unknown_word_count)
    with timer.measure("encoder: tokenize"):
        tokenized = encoder.tokenizer.tokenize(sentences)
    with timer.measure("encoder: model and attention pooling"):
        pooler = encoder.run_model(tokenized)
    with timer.measure("encoder: vector pooling"):
        vectors = encoder.pool_views(pooler)
    with timer.measure("encoder: cohesion"):
        cohesion = compute_cohesion(pooler.attention[0], tokenized.word_counts)
    with timer.measure("encoder: copy to host"):
        encoder.copy_output_to_host(vectors, pooler.attention[0], cohesion, unknown_word_count)


def print_phases(arguments: argparse.Namespace) -> None:
    encoder = TransformerEncoder(resolve_encoder(arguments.model, DEFAULT_VIEWS))
    shards = iter_shard_sentences(arguments.text, arguments.words)
    timer = PhaseTimer(encoder.device)
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        time_shard(encoder, next(shards), Path(directory, "warm-up.h5"), PhaseTimer(encoder.device))
        for index, sentences in enumerate(islice(shards, arguments.shards)):
            time_shard(encoder, sentences, Path(directory, f"{index}.h5"), timer)

    is_gpu = encoder.device.type == "cuda"
    print(torch.cuda.get_device_name(encoder.device) if is_gpu else describe_hardware(), end="\n\n")
    rows = [
        [phase, 1000 * statistics.median(seconds), 1000 * min(seconds)]
        for phase, seconds in timer.seconds_by_phase.items()
    ]
    print_table(["phase", "median ms", "best ms"], rows)
    print(f"{arguments.words / statistics.median(timer.seconds_by_phase['total']):,.0f} words a second")


@torch.inference_mode()
def embed_with_plain_loop(
    tokenizer: transformers.PreTrainedTokenizerBase, model: torch.nn.Module, sentences: list[list[str]]
) -> np.ndarray:
    """Return the mean over all layers and each word's pieces, in float32 and in corpus order."""
    vectors = []
    for start in range(0, len(sentences), PLAIN_BATCH_SIZE):
        batch = sentences[start : start + PLAIN_BATCH_SIZE]
        inputs = tokenizer(batch, is_split_into_words=True, padding=True, return_tensors="pt")
        states = torch.stack(model(**inputs, output_hidden_states=True).hidden_states).mean(0)
        for row, words in enumerate(batch):
            for word_index in range(len(words)):
                pieces = inputs.word_to_tokens(row, word_index)
                vectors.append(states[row, pieces.start : pieces.end].mean(0))
    return torch.stack(vectors).numpy()


def measure_first_tree_seconds(run_path: Path, text_path: Path) -> float:
    start_time = time.perf_counter()
    with subprocess.Popen([COMMAND, "parse", run_path, text_path], stdout=subprocess.PIPE) as process:
        if not process.stdout.readline():
            raise SystemExit(f"treequorum parse {run_path} {text_path} printed no tree")
        process.kill()
        return time.perf_counter() - start_time


def print_comparison(arguments: argparse.Namespace) -> None:
    # Imported here, so that `phases` needs none of the dependencies of runs.
    import treequorum
    from trainer.runs.run import Run

    torch.set_num_threads(1)
    corpus = list(islice(stream_corpus([arguments.text]), COMPARISON_SENTENCE_COUNT))
    sentences = [list(sentence.words) for sentence in corpus]
    grammar = treequorum.load(arguments.run)
    identity = Run(arguments.run).manifest.encoder
    encoder = open_encoder(identity, arguments.run)
    tokenizer = transformers.AutoTokenizer.from_pretrained(identity.name)
    model = transformers.AutoModel.from_pretrained(identity.name)
    vectors: dict[str, np.ndarray] = {}

    def run_plain_loop() -> None:
        vectors["plain loop"] = embed_with_plain_loop(tokenizer, model, sentences)

    def run_embedding() -> None:
        chunk_vectors = []
        for chunk in iter_chunks(corpus):
            embedded, _ = embed_sentences(encoder, [sentence.words for sentence in chunk], 0)
            chunk_vectors.append(embedded.vectors["mean"])
        vectors["embedding"] = np.concatenate(chunk_vectors).astype(np.float32)

    functions = {
        "plain loop": run_plain_loop,
        "embedding": run_embedding,
        f"parsing with {len(grammar.seeds)} seeds": lambda: grammar.parse(sentences),
    }
    seconds_by_name = measure_best_seconds(functions, rounds=1)
    word_count = sum(map(len, sentences))
    print(describe_hardware(), end="\n\n")
    rows = [
        [name, round(word_count / seconds), f"{seconds_by_name['embedding'] / seconds:.2f}"]
        for name, seconds in seconds_by_name.items()
    ]
    print_table(["", "words a second", "as fast as embedding"], rows)
    squared_errors = (vectors["embedding"] - vectors["plain loop"]) ** 2
    error = np.sqrt(np.mean(squared_errors / vectors["plain loop"].var(0)))
    print(f"The vectors differ from the plain loop's by {error:.3f} standard deviations (root mean square).")
    first_tree_seconds = measure_first_tree_seconds(arguments.run, arguments.text)
    print(f"The command printed its first tree after {first_tree_seconds:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    subparsers = parser.add_subparsers(required=True)
    phases = subparsers.add_parser("phases")
    phases.add_argument("model")
    phases.add_argument("text", type=Path)
    phases.add_argument("--words", type=int, default=8_192, help="words in a shard")
    phases.add_argument("--shards", type=int, default=10, help="number of shards to time")
    phases.add_argument("--directory", type=Path, help="parent directory of the temporary shards")
    phases.set_defaults(function=print_phases)
    compare = subparsers.add_parser("compare")
    compare.add_argument("run", type=Path)
    compare.add_argument("text", type=Path)
    compare.set_defaults(function=print_comparison)
    arguments = parser.parse_args()
    arguments.function(arguments)


if __name__ == "__main__":
    main()
