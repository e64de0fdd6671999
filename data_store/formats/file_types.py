"""The types of file that are not corpora, and the files that a directory stands for."""

import re
from collections.abc import Iterator
from pathlib import Path

from data_store.io.lines import UnsupportedFileError, get_format_suffix, strip_compression_suffix

_SAVE_AS_TEXT = "save it as plain text, and split that with --raw"
_SAVE_AS_CSV = "save it as CSV (UTF-8)"
_EXTRACT_FILES = "extract it, and pass the files or their directory"
_REMOVE_MARKUP = "extract its text first, or pass --format text to read the markup as words"

# Each entry has the suffixes, the description of the file type, and the advice.
_UNSUPPORTED_TYPES = (
    ((".doc", ".docx"), "a Word document", _SAVE_AS_TEXT),
    ((".odt", ".pages", ".rtf"), "a word processor document", _SAVE_AS_TEXT),
    ((".pdf",), "a PDF document", _SAVE_AS_TEXT),
    ((".epub",), "an EPUB book", _SAVE_AS_TEXT),
    ((".xls", ".xlsx", ".xlsm"), "an Excel workbook", _SAVE_AS_CSV),
    ((".ods", ".numbers"), "a spreadsheet", _SAVE_AS_CSV),
    ((".parquet", ".arrow", ".feather"), "a Parquet or Arrow table", _SAVE_AS_CSV),
    ((".zip",), "a ZIP archive", _EXTRACT_FILES),
    ((".tar", ".tgz"), "a tar archive", _EXTRACT_FILES),
    ((".7z", ".rar", ".zst"), "a 7-Zip, RAR or Zstandard archive", _EXTRACT_FILES),
    ((".jpg", ".jpeg", ".png", ".gif", ".webp"), "an image", "pass the file with its captions"),
    ((".wav", ".mp3", ".mp4", ".flac"), "a recording", "pass its transcript"),
    ((".srt", ".vtt"), "a subtitle file", _REMOVE_MARKUP),
    ((".eaf", ".textgrid", ".cha"), "an ELAN, Praat or CHAT transcript", _REMOVE_MARKUP),
    ((".tex",), "a LaTeX document", _REMOVE_MARKUP),
)
_MARKUP_SUFFIXES = (".html", ".htm", ".xhtml", ".xml", ".tei", ".sgml")
_MARKUP_START = re.compile(
    r"\s*<(?:\?xml|!doctype|html|[a-z][^<>]*>.*</[a-z][\w:-]*>)", re.IGNORECASE | re.DOTALL
)

_DOCUMENTATION_NAME = re.compile(
    r"(?:readme|licen[cs]e)(?:[._-].*)?|(?:copying|changelog|contributing|citation)(?:\.\w+)?|makefile",
    re.IGNORECASE,
)
_TEMPORARY_NAME = re.compile(r"~\$.*|.*~|#.*#|thumbs\.db|desktop\.ini", re.IGNORECASE)
_AUXILIARY_SUFFIXES = (".bak", ".tmp", ".log", ".py", ".pl", ".sh", ".ipynb", ".yaml", ".yml", ".toml")
# Universal Dependencies keeps the sources of the released files in `not-to-release`.
_AUXILIARY_DIRECTORIES = frozenset({"__MACOSX", "not-to-release"})


def check_file_type(path: Path) -> None:
    """Refuse a file whose suffix names a type that has no reader."""
    suffix = get_format_suffix(path)
    for suffixes, description, advice in _UNSUPPORTED_TYPES:
        if suffix in suffixes:
            raise UnsupportedFileError(path, f"is {description}", advice)


def check_markup(path: Path, head: list[str]) -> None:
    if get_format_suffix(path) in _MARKUP_SUFFIXES or _MARKUP_START.match("".join(head)):
        raise UnsupportedFileError(path, "is HTML or XML", _REMOVE_MARKUP)


def iter_visible_files(directory: Path) -> Iterator[Path]:
    """Yield the files below `directory` in order of path, except hidden ones."""
    for path in sorted(directory.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(directory).parts)
        if path.is_file() and not is_hidden:
            yield path


def get_skip_reason(relative_path: Path) -> str | None:
    """Return why a file inside a directory is not part of the corpus, judging by its path alone."""
    name = strip_compression_suffix(relative_path).name
    if _DOCUMENTATION_NAME.fullmatch(name):
        return "is documentation"
    if (
        _TEMPORARY_NAME.fullmatch(name)
        or get_format_suffix(relative_path) in _AUXILIARY_SUFFIXES
        or _AUXILIARY_DIRECTORIES.intersection(relative_path.parts)
    ):
        return "is an auxiliary file"
    return None
