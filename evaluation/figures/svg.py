"""Draw a tree or dependencies as SVG, with plain `text` and `path` elements that any editor opens.

The viewer chooses the fonts, so the width of a text is an estimate from above. Lengths are in pixels.
"""

import html
import unicodedata
from collections.abc import Sequence
from itertools import accumulate

from data_store.trees import ROOT_HEAD, Tree
from data_store.trees.nodes import NodeKind, list_nodes
from evaluation.consensus.parse import Parse
from evaluation.figures.layout import is_right_to_left, list_arcs, replace_control_characters

_WORD_SIZE = 16
_LABEL_SIZE = 13
_COLUMN_GAP = 10
_ROW_HEIGHT = 36
_ARC_LEVEL_HEIGHT = 22
_ARC_OFFSET = 5  # An arc leaves its head beside the arrowhead that enters the head.
_TOP_BASELINE = 18
_BOTTOM_MARGIN = 12
_DESCENT = 5


def draw_tree(tree: Tree, font: str | None = None) -> str:
    """Return the SVG of `tree`, with all words on one baseline."""
    nodes = list_nodes(tree)
    column_widths = [0.0] * len(tree.words)
    for node in nodes:
        # A label stays within its span if it fits both the first and the last column.
        width = _estimate_width(node.label, _WORD_SIZE if node.kind is NodeKind.WORD else _LABEL_SIZE)
        for position in (node.start, node.end - 1):
            column_widths[position] = max(column_widths[position], width)
    canvas = _Canvas(tree.words, column_widths)

    child_centres: list[list[float]] = [[] for _ in nodes]
    centres = [0.0] * len(nodes)
    for index, node in reversed(list(enumerate(nodes))):
        children = child_centres[index] or [canvas.centres[node.start]]
        centres[index] = (children[0] + children[-1]) / 2
        if node.parent is not None:
            child_centres[node.parent].append(centres[index])

    word_baseline = _get_baseline(max(node.depth for node in nodes))
    for node, x in zip(nodes, centres, strict=True):
        is_word = node.kind is NodeKind.WORD
        y = word_baseline if is_word else _get_baseline(node.depth)
        if is_word:
            canvas.add_word(node.start, y)
        else:
            canvas.add_label(node.label, x, y)
        if node.parent is not None:
            parent_y = _get_baseline(node.depth - 1) + _DESCENT
            top = y - (_WORD_SIZE if is_word else _LABEL_SIZE)
            style = 'stroke-dasharray="1 3"' if is_word else ""
            canvas.add_path(f"M{centres[node.parent]:.1f} {parent_y}L{x:.1f} {top}", style)
    return canvas.to_svg(word_baseline + _BOTTOM_MARGIN, font)


def draw_dependencies(parse: Parse, font: str | None = None) -> str:
    """Return the SVG of the arcs of `parse`, with each word's tag below the word."""
    tree = parse.tree
    arcs = list_arcs(parse)
    column_widths = [
        max(_estimate_width(word, _WORD_SIZE), _estimate_width(tag, _LABEL_SIZE))
        for word, tag in zip(tree.words, tree.tags, strict=True)
    ]
    for arc in arcs:
        is_short = arc.head != ROOT_HEAD and abs(arc.head - arc.dependent) == 1
        for position in (arc.head, arc.dependent) if is_short else (arc.dependent,):
            column_widths[position] = max(column_widths[position], _estimate_width(arc.relation, _LABEL_SIZE))
    canvas = _Canvas(tree.words, column_widths)

    bottom = _TOP_BASELINE + _DESCENT + _ARC_LEVEL_HEIGHT * max(arc.level for arc in arcs)
    for arc in arcs:
        x = canvas.centres[arc.dependent]
        top = bottom - _ARC_LEVEL_HEIGHT * arc.level
        head_x = x
        if arc.head == ROOT_HEAD:
            canvas.add_path(f"M{x:.1f} {top}V{bottom}")
        else:
            head_x = canvas.centres[arc.head]
            head_x += _ARC_OFFSET if x > head_x else -_ARC_OFFSET
            canvas.add_path(f"M{head_x:.1f} {bottom}V{top}H{x:.1f}V{bottom}")
        canvas.add_path(f"M{x:.1f} {bottom}l-2.5 -6h5z", 'fill="black"')
        if arc.relation:
            canvas.add_label(arc.relation, (x + head_x) / 2, top - _DESCENT)

    word_baseline = bottom + _WORD_SIZE + _DESCENT
    tag_baseline = word_baseline + _WORD_SIZE + _DESCENT
    for position, tag in enumerate(tree.tags):
        canvas.add_word(position, word_baseline)
        canvas.add_label(tag, canvas.centres[position], tag_baseline)
    return canvas.to_svg(tag_baseline + _BOTTOM_MARGIN, font)


class _Canvas:
    """The elements of a figure that has a column for each word, in the direction of writing."""

    def __init__(self, words: Sequence[str], column_widths: Sequence[float]) -> None:
        self._words = words
        self._elements: list[str] = []
        padded_widths = [width + _COLUMN_GAP for width in column_widths]
        self._width = round(sum(padded_widths))
        self._direction = "rtl" if is_right_to_left(words) else "ltr"
        ends = accumulate(padded_widths)
        self.centres = [end - width / 2 for end, width in zip(ends, padded_widths, strict=True)]
        if self._direction == "rtl":
            self.centres = [self._width - centre for centre in self.centres]

    def add_word(self, position: int, y: float) -> None:
        style = f'font-size="{_WORD_SIZE}" direction="{self._direction}" unicode-bidi="embed"'
        text = _escape(self._words[position])
        self._elements.append(f'<text x="{self.centres[position]:.1f}" y="{y}" {style}>{text}</text>')

    def add_label(self, label: str, x: float, y: float) -> None:
        self._elements.append(f'<text x="{x:.1f}" y="{y}">{_escape(label)}</text>')

    def add_path(self, commands: str, style: str = "") -> None:
        fill = "" if style.startswith("fill=") else 'fill="none" '
        self._elements.append(f'<path d="{commands}" stroke="black" stroke-width="0.8" {fill}{style}/>')

    def to_svg(self, height: float, font: str | None) -> str:
        fonts = _escape(f"{font}, serif" if font else "Times New Roman, Noto Serif, serif")
        opening_tag = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self._width}" height="{height}" '
            f'viewBox="0 0 {self._width} {height}" font-family="{fonts}" font-size="{_LABEL_SIZE}" '
            'text-anchor="middle">'
        )
        return "\n".join([opening_tag, *self._elements, "</svg>"])


def _get_baseline(depth: int) -> int:
    return _TOP_BASELINE + _ROW_HEIGHT * depth


def _escape(text: str) -> str:
    return html.escape(replace_control_characters(text))


def _estimate_width(text: str, font_size: float) -> float:
    return font_size * sum(map(_estimate_character_ems, text))


def _estimate_character_ems(character: str) -> float:
    if unicodedata.category(character) in ("Mn", "Cf"):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF" or character in "MW@%—…":
        return 1.0
    if character.isupper() or character in "mw":
        return 0.8
    return 0.56 if character.isascii() else 0.66
