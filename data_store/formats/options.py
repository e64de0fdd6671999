"""The options that control how input files are read."""

from dataclasses import dataclass

from data_store.errors import TreequorumError

DEFAULT_TEXT_COLUMN = "text"


@dataclass(frozen=True)
class ReadOptions:
    """One field for each of `--encoding`, `--format`, `--text-column`, `--tokenize` and `--raw`."""

    encoding: str = "utf-8"
    format: str | None = None
    text_column: str | None = None
    tokenize: bool = False
    raw: bool = False

    def __post_init__(self) -> None:
        if self.tokenize and self.raw:
            raise TreequorumError(
                "--tokenize and --raw exclude each other: pass --tokenize for one sentence a line, "
                "or --raw for running prose"
            )

    @property
    def splits_words(self) -> bool:
        return self.tokenize or self.raw

    @property
    def column_name(self) -> str:
        return self.text_column or DEFAULT_TEXT_COLUMN

    def is_text_column(self, name: str) -> bool:
        """Compare a header cell or JSON key with the text column's name, ignoring case and separators."""
        return _normalize_name(name) == _normalize_name(self.column_name)


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().lstrip("#").replace("_", " ").split())


DEFAULT_READ_OPTIONS = ReadOptions()
