"""A loaded `Grammar` in the worker processes of `multiprocessing`."""

import subprocess
import sys

from local import create_finished_run
from toy import generate_toy_corpus

SCRIPT = """
import multiprocessing, sys, torch, treequorum

if __name__ == "__main__":
    torch.set_num_threads(2)
    grammar = treequorum.load(sys.argv[1])
    texts = [["the dog sees a cat"] * 200, ["sam will sleep", "kim likes the fish"]]
    expected = list(map(grammar.parse, texts))  # Starts OpenMP's threads before the fork.
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map_async(grammar.parse, texts).get(timeout=300) == expected, method
"""


def test_workers_parse_as_the_parent_does(tmp_path, vectors):
    corpus = generate_toy_corpus(40, max_length=8)
    run = create_finished_run(tmp_path / "run", corpus, encoder=vectors, steps=2, categories=4)
    script_path = tmp_path / "script.py"
    script_path.write_text(SCRIPT)
    result = subprocess.run([sys.executable, script_path, run.path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
