"""The commands of docs/reading-times.md, on a grammar that is trained in this process."""

import csv
import re
import shlex
from pathlib import Path

import pytest
from command import invoke_cli
from local import create_finished_run
from toy import generate_toy_corpus

from treequorum.api import grammar

PAGE = (Path(__file__).parents[4] / "docs/reading-times.md").read_text()
SIZES = {"steps": 2, "categories": 3, "preterminals": 3, "embedding": 8}


def test_the_commands_write_the_documented_columns_without_the_encoder(tmp_path, monkeypatch, transformer):
    induce, *commands = (shlex.split(line) for line in re.findall(r"^ *treequorum (.+)$", PAGE, re.MULTILINE))
    options = dict(zip(induce[2::2], induce[3::2], strict=True))
    corpus = generate_toy_corpus(30, max_length=6)
    run_path = tmp_path / options["--out"]
    create_finished_run(run_path, corpus, 2, config=options["--config"], encoder=transformer, **SIZES)
    (tmp_path / "stimuli.txt").write_text("the dog saw a zebra\n")
    monkeypatch.setattr(grammar, "open_encoder", lambda *_: pytest.fail("the encoder was loaded"))

    for arguments in commands:
        invoke_cli(*arguments, cwd=tmp_path)

    rows = list(csv.DictReader((tmp_path / "predictors.csv").read_text().splitlines()))
    assert [column for column in rows[0] if f"`{column}`" not in PAGE] == []
    assert [row["word"] for row in rows] == ["the", "dog", "saw", "a", "zebra", "</s>"]
    assert rows[0]["mean_surprisal_bits"] != rows[0]["surprisal_bits"]
    assert rows[0]["nodes_closed"] == "0"
