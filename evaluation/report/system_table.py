"""The scorecards of several systems as one table: Markdown, LaTeX, or rows for CSV."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from evaluation.figures.latex import escape_latex
from evaluation.treebank.conll_scores import CONLL_METRICS
from evaluation.treebank.scorecard import COLUMN_TITLES

_METRIC_TITLES = COLUMN_TITLES | {name: name.upper() for name in CONLL_METRICS}
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$]")

Scorecard = Mapping[str, Any]


class TableRow(NamedTuple):
    """A row's scores by column key. Only the mean over a run's seeds has `deviations`."""

    name: str
    scores: Mapping[str, float]
    deviations: Mapping[str, float]


@dataclass(frozen=True)
class SystemTable:
    """A row for each system, for the mean of each run's seeds, and for each branching baseline.

    Attributes:
        titles: The title of each column, by its key in a scorecard.
        caption: What was scored, and how.
    """

    titles: Mapping[str, str]
    rows: list[TableRow]
    caption: str

    @classmethod
    def from_scorecards(cls, scorecards: Mapping[str, Scorecard], by_label: bool = False) -> "SystemTable":
        """Tabulate scorecards of one treebank. With `by_label`, the columns are each gold label's recall."""
        first = next(iter(scorecards.values()))
        caption = f"{first['sentences']:,} sentences, {first['convention']} convention"
        if by_label:
            rows = [
                TableRow(name, scorecard["recall_by_label"], {}) for name, scorecard in scorecards.items()
            ]
            return cls(
                {label: label for label in first["recall_by_label"]}, rows, f"Recall by label; {caption}"
            )
        rows = []
        for name, scorecard in scorecards.items():
            rows.append(TableRow(name, scorecard, {}))
            seeds = scorecard.get("seeds")
            if seeds and seeds["count"] > 1:
                rows.append(
                    TableRow(f"{name}, mean of {seeds['count']} seeds", seeds["mean"], seeds["deviation"])
                )
        rows += [TableRow(name.replace("_", "-"), scores, {}) for name, scores in first["baselines"].items()]
        titles = {
            key: title for key, title in _METRIC_TITLES.items() if any(key in row.scores for row in rows)
        }
        return cls(titles, rows, caption)

    def iter_records(self) -> Iterator[list[object]]:
        """Yield a header and then each row, with numbers as floats and deviations in their own columns."""
        deviation_keys = [key for key in self.titles if any(key in row.deviations for row in self.rows)]
        yield ["system", *self.titles, *(f"{key}_deviation" for key in deviation_keys)]
        for row in self.rows:
            scores = [row.scores.get(key, "") for key in self.titles]
            yield [row.name, *scores, *(row.deviations.get(key, "") for key in deviation_keys)]

    def format_markdown(self) -> list[str]:
        """Return the lines of a table whose columns are also aligned as plain text."""
        grid = [[_MARKDOWN_SYNTAX.sub(r"\\\g<0>", cell) for cell in cells] for cells in self._format_cells()]
        name_width, *widths = (max(3, *map(len, column)) for column in zip(*grid, strict=True))
        grid.insert(1, ["-" * name_width, *("-" * (width - 1) + ":" for width in widths)])
        lines = [
            f"| {' | '.join([name.ljust(name_width), *map(str.rjust, cells, widths)])} |"
            for name, *cells in grid
        ]
        return [*lines, "", f"{self.caption}."]

    def format_latex(self) -> list[str]:
        """Return the lines of a `tabular` environment, which needs no package."""
        header, *body = (
            # The braces keep a name that starts with `[` or `*` from being an argument of the previous `\\`.
            "{}" + " & ".join(map(escape_latex, cells)).replace("±", r"$\pm$") + r" \\"
            for cells in self._format_cells()
        )
        begin = rf"\begin{{tabular}}{{l{'r' * len(self.titles)}}}"
        return [f"% {self.caption}", begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]

    def _format_cells(self) -> Iterator[list[str]]:
        yield ["system", *self.titles.values()]
        for row in self.rows:
            yield [" ".join(row.name.split()), *(_format_score(row, key) for key in self.titles)]


def _format_score(row: TableRow, key: str) -> str:
    if key not in row.scores:
        return ""
    score = f"{row.scores[key]:.1f}"
    return f"{score} ± {row.deviations[key]:.1f}" if key in row.deviations else score
