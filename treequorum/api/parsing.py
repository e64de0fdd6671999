"""`parse`: trees and dependencies for new text.

With `out`, a path or `-` for standard output, the result is streamed there and None is returned.
Without `out`, the result is returned.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Unpack

from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.formats.writers import format_records, list_formats, select_format
from data_store.output import check_output_path, is_standard_output, write_lines
from evaluation.consensus.flattening import flatten_parse
from evaluation.consensus.parse import Parse
from treequorum.api.arguments import (
    check_sentence_files,
    list_run_inputs,
    reject_options,
)
from treequorum.api.grammar import ReadKeywords, load
from treequorum.api.inputs import File, Text, iter_sentences


def parse(
    run: File,
    sentences: Text,
    out: File | None = None,
    *,
    seed: int | None = None,
    json: bool = False,
    conllu: bool = False,
    keep_brackets: bool = False,
    keep_heads: bool = False,
    flatten: bool = False,
    encoder: File | None = None,
    device: str | None = None,
    address: str | None = None,
    worker_timeout: float | None = None,
    **read_options: Unpack[ReadKeywords],
) -> list[Parse] | None:
    """Parse `sentences` with a finished run or bundle. See `load` and `Grammar.parse`.

    Args:
        out: The output file, whose suffix selects the format; bracketed trees by default.
        json: Write JSON lines.
        conllu: Write dependencies.
        address: Parse on this Ray cluster. It needs `out`, and the same call resumes after a failure.
        worker_timeout: The seconds to wait while that cluster has no workers.
    """
    if address is None:
        reject_options({"worker_timeout": worker_timeout is not None}, "without --address")
    elif out is None or is_standard_output(Path(out)):
        raise TreequorumError("--address needs --out FILE")
    else:
        reject_options({"keep_brackets": keep_brackets, "keep_heads": keep_heads}, "with --address")

    def parse_locally(text: Text) -> Iterator[Parse]:
        return load(run, encoder=encoder, device=device).parse_lazily(
            text,
            seed=seed,
            keep_brackets=keep_brackets,
            keep_heads=keep_heads,
            flatten=flatten,
            **read_options,
        )

    if out is None:
        reject_options({"json": json, "conllu": conllu}, "without --out")
        return list(parse_locally(sentences))

    out = Path(out)
    flags = {"--json": "jsonl" if json else None, "--conllu": "conllu" if conllu else None}
    format_name = select_format(out, list_formats("parse"), flags) or "trees"
    check_output_path(out, list_run_inputs(run, encoder))
    sentences = check_sentence_files(sentences, out)
    source: AbstractContextManager[Iterator[Parse]]
    if address is None:
        source = nullcontext(parse_locally(sentences))
    else:
        from treequorum.api.cluster_parse import parse_on_cluster

        source = parse_on_cluster(
            Path(run).absolute(),
            iter_sentences(sentences, ReadOptions(**read_options)),
            out,
            seed=seed,
            encoder=None if encoder is None else os.fspath(encoder),
            address=address,
            device=device,
            worker_timeout=worker_timeout,
        )
    with source as parses:
        records = map(flatten_parse, parses) if flatten and address is not None else parses
        write_lines(format_records(records, "parse", format_name), out)
    return None
