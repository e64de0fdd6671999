"""`export`: a run's rules for NLTK, or a bundle."""

from pathlib import Path

from data_store.errors import TreequorumError
from data_store.formats.writers import format_records, list_formats, select_format
from data_store.output import COMPRESSORS, check_output_path, is_standard_output, write_lines
from treequorum.api.arguments import list_run_inputs, reject_options
from treequorum.api.grammar import load
from treequorum.api.inputs import File

_EXPORT_FORMATS = ("nltk", "bundle")
_GRAMMAR_TEXT_SUFFIXES = (".txt", *COMPRESSORS)


def export(
    run: File,
    out: File | None = None,
    *,
    format: str | None = None,
    seed: int | None = None,
    smallest: float = 0.0,
) -> str | None:
    """Export one seed's rules for NLTK, or a bundle of all seeds. Nothing that exists is overwritten.

    See `Grammar.to_nltk_text` and `Grammar.save_bundle`.

    Args:
        out: The grammar's file, or the bundle's directory or `.zip` file.
        format: `nltk` or `bundle`; by default, the suffix of `out` selects it.
    """
    out = None if out is None else Path(out)
    format_name = _select_export_format(out, format)
    grammar = load(run)
    if out is not None and format_name == "bundle":
        reject_options({"seed": seed is not None, "smallest": smallest != 0}, "on a bundle")
        grammar.save_bundle(out)
        return None
    if out is None:
        return grammar.to_nltk_text(seed=seed, smallest=smallest)
    check_output_path(out, list_run_inputs(run, None))
    text = grammar.to_nltk_text(seed=seed, smallest=smallest)
    write_lines(format_records([text], "grammar", format_name), out, overwrite=False)
    return None


def _select_export_format(out: Path | None, requested_format: str | None) -> str:
    if requested_format not in (None, *_EXPORT_FORMATS):
        raise TreequorumError(f"--format must be nltk or bundle, not {requested_format!r}")
    if out is None or is_standard_output(out):
        if requested_format == "bundle":
            raise TreequorumError("--format bundle needs --out DIR or --out FILE.zip")
        return "nltk"
    flags = {"--format": requested_format}
    if out.suffix.lower() in _GRAMMAR_TEXT_SUFFIXES:
        flags[f"--out {out}"] = "nltk"
    return select_format(out, [*list_formats("grammar"), "bundle"], flags) or "bundle"
