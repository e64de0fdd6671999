"""Time a default run on a GPU from text to report, and compare its trees with the CPU's.

python benchmarks/gpu_run.py TEXT [--encoder NAME] [--random-weights] [--compare [--store DIR]]

With --random-weights, the encoder's directory needs only a configuration and a tokenizer. A randomly
initialised model is as fast as a trained one, so a machine without the weights can measure speed.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from measure import print_table

import treequorum
from trainer.runs.run import Run


def write_random_encoder(name: str, directory: Path) -> Path:
    torch.manual_seed(0)
    transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(name)).save_pretrained(
        directory
    )
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(directory)
    return directory


def time_run(text: Path, run: Run, encoder: str) -> dict[str, float]:
    start_time = time.time()
    command = [sys.executable, "-m", "treequorum", "induce", text, "--out", run.path, "--encoder", encoder]
    subprocess.run([*command, "--device", "cuda", "--verbose"], check=True)
    figures = {
        "text to report, s": time.time() - start_time,
        "text to consensus, s": run.ensemble_metadata_path.stat().st_mtime - start_time,
    }
    for activity, seconds in re.findall(r"(\w+) took ([\d.]+) s", run.log_path.read_text()):
        figures[f"{activity}, s"] = float(seconds)
    word_count = run.statistics.words
    write_times = [shard.path.stat().st_mtime for shard in run.training_shards]
    figures["words"] = word_count
    figures["words a second, from the first shard written"] = word_count / (
        max(write_times) - min(write_times)
    )
    return figures


def list_spans(parses: list[treequorum.Parse]) -> set[tuple[int, int, int]]:
    """Return the spans other than whole sentences, which every tree has."""
    return {(index, *span[:2]) for index, parse in enumerate(parses) for span in parse.tree.constituents[1:]}


def compare_devices(text: Path, directory: Path, encoder: str, store: Path) -> None:
    """Train and parse on each device from the same stored vectors."""
    spans = {}
    for device in ("cuda", "cpu"):
        grammar = treequorum.induce(text, directory / device, encoder=encoder, store=store, device=device)
        spans[device] = list_spans(grammar.trees)
    shared_share = len(spans["cuda"] & spans["cpu"]) / len(spans["cpu"])
    print(f"{shared_share:.2%} of the CPU's {len(spans['cpu']):,} spans are also the GPU's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--encoder", default="xlm-roberta-base")
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--compare", action="store_true", help="Compare trees instead of timing.")
    parser.add_argument("--store", type=Path, help="Stored vectors for --compare.")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        encoder = arguments.encoder
        if arguments.random_weights:
            encoder = str(write_random_encoder(encoder, directory / "encoder"))
        if arguments.compare:
            compare_devices(arguments.text, directory, encoder, arguments.store or directory / "store")
            return
        # The first run on a machine also compiles the Triton and numba kernels.
        first, second = (time_run(arguments.text, Run(directory / name), encoder) for name in ("1", "2"))
        print_table(["", "first run", "second run"], [[name, first[name], second[name]] for name in first])


if __name__ == "__main__":
    main()
