"""A distilled parser in a fresh process."""

import shutil
import subprocess
import sys

from local import create_finished_run
from toy import generate_toy_corpus

import treequorum

SCRIPT = """
import sys, treequorum
(parse,) = treequorum.load(sys.argv[1]).parse(["the dog sees a cat"])
print(len(parse.heads), sorted({"ray", "tokenizers", "transformers"} & set(sys.modules)))
"""


def test_the_bundle_parses_without_the_encoder_transformers_or_ray(transformer, tmp_path):
    encoder_path = shutil.copytree(transformer, tmp_path / "encoder")
    teacher = create_finished_run(
        tmp_path / "run", generate_toy_corpus(10), encoder=str(encoder_path), steps=1
    )
    shutil.rmtree(encoder_path)
    treequorum.distill(teacher.path, out=tmp_path / "small", steps=1).save_bundle(tmp_path / "small.zip")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path / "small.zip"], text=True)
    assert output == "5 []\n"
