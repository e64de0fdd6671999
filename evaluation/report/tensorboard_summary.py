"""Write example trees and the confusion matrix to TensorBoard's Text tab."""

import textwrap
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from evaluation.consensus.parse import Parse
from evaluation.report.comparison import ConfusionMatrix

_EXAMPLE_COUNT = 20
_MIN_EXAMPLE_WORDS = 4


def write_tensorboard_summary(
    event_directory: Path, parses: Iterable[Parse], confusion_matrix: ConfusionMatrix | None
) -> None:
    """Replace the event files in `event_directory` with one that holds the summary."""
    examples = (parse for parse in parses if len(parse.tree.words) >= _MIN_EXAMPLE_WORDS)
    texts = {"trees": "\n\n".join(map(str, islice(examples, _EXAMPLE_COUNT)))}
    if confusion_matrix:
        texts["confusion matrix"] = _format_matrix(confusion_matrix)
    for event_file in event_directory.glob("events.out.tfevents.*"):
        event_file.unlink()
    writer = EventFileWriter(str(event_directory))
    for tag, text in texts.items():
        # TensorBoard renders Markdown. An indented code block shows the words literally.
        code_block = textwrap.indent(text, "    ")
        writer.add_event(Event(wall_time=time.time(), summary=text_pb(tag, code_block)))
    writer.close()


def _format_matrix(matrix: ConfusionMatrix) -> str:
    lines = [_format_row("", matrix.columns)]
    for row in matrix.rows:
        lines.append(_format_row(row.label, [f"{percentage:.0f}" for percentage in row.percentages]))
    return "\n".join(lines)


def _format_row(heading: str, cells: Iterable[str]) -> str:
    return f"{heading:8}" + "".join(f" {cell:>4}" for cell in cells)
