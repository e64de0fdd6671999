"""Draw a tree with LaTeX's `forest` package, or dependencies with `tikz-dependency`.

The result is a whole document. ASCII text compiles with any engine, and other text with XeLaTeX.
"""

from collections.abc import Sequence

import regex

from data_store.errors import TreequorumError
from data_store.trees import ROOT_HEAD, Tree
from data_store.trees.nodes import NodeKind, list_nodes
from evaluation.consensus.parse import Parse
from evaluation.figures.layout import is_right_to_left, list_arcs, replace_control_characters

_SERIF_SCRIPTS = (
    *("Armenian", "Bengali", "Devanagari", "Ethiopic", "Georgian", "Gujarati", "Gurmukhi", "Hebrew"),
    *("Kannada", "Khmer", "Lao", "Malayalam", "Myanmar", "Sinhala", "Tamil", "Telugu", "Thai", "Tibetan"),
)
_SANS_SCRIPTS = ("Cherokee", "Coptic", "Mongolian", "Oriya", "Syriac", "Thaana", "Tifinagh")
# The keys are script names in both Unicode and fontspec. LaTeX's default font has only Latin letters.
_FONT_BY_SCRIPT = {
    "Arabic": "Noto Naskh Arabic",
    "Cyrillic": "Noto Serif",
    "Greek": "Noto Serif",
    **{script: f"Noto Serif {script}" for script in _SERIF_SCRIPTS},
    **{script: f"Noto Sans {script}" for script in _SANS_SCRIPTS},
}
_CJK_CHARACTERS = r"\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Bopomofo}\u3000-\u30ff\uff00-\uffef"
# A run is a sequence of characters of one script, a Latin word or number, or one other character.
_RUN = regex.compile(
    "|".join(
        [
            rf"(?P<CJK>[{_CJK_CHARACTERS}]+)",
            *(
                rf"(?P<{script}>(?:\p{{{script}}}|(?!\p{{scx=Latin}})\p{{scx={script}}})"
                rf"[\p{{{script}}}\p{{M}}\u0640\u200c\u200d]*)"
                for script in _FONT_BY_SCRIPT
            ),
            r"(?:[\p{Latin}\p{M}\d]|[.,](?=\d))+|.",
        ]
    )
)
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\textquotedbl{}"}
    | {"&": r"\symbol{38}"}  # tikz-dependency redefines `\&` as its column separator.
)
_MIRRORED_BRACKETS = str.maketrans("()[]{}<>«»‹›", ")(][}{><»«›‹")
_ARC_LEVEL_HEIGHT_EX = 3


def escape_latex(text: str) -> str:
    return text.translate(_ESCAPES)


def draw_tree(tree: Tree, font: str | None = None) -> str:
    document = _Document(tree.words, font)
    order = ", reversed" if document.is_right_to_left else ""
    lines = [r"\begin{forest}", f"for tree={{parent anchor=south, child anchor=north, s sep=0.5em{order}}}"]
    nodes = list_nodes(tree)
    next_depths = [node.depth for node in nodes[1:]] + [0]
    for node, next_depth in zip(nodes, next_depths, strict=True):
        if node.kind is NodeKind.WORD:
            closing_brackets = "]" * (node.depth - next_depth + 1)
            lines[-1] += f" [{{{document.format_word(node.label)}}}, tier=word, edge=dotted{closing_brackets}"
        else:
            lines.append(f"{'  ' * node.depth}[{{{document.format_text(node.label)}}}")
    return document.to_latex("forest", [*lines, r"\end{forest}"])


def draw_dependencies(parse: Parse, font: str | None = None) -> str:
    tree = parse.tree
    document = _Document(tree.words, font)
    positions = range(len(tree.words))[:: -1 if document.is_right_to_left else 1]
    columns = {position: column for column, position in enumerate(positions, start=1)}
    words = [document.format_word(tree.words[position]) for position in positions]
    tags = [rf"\footnotesize {document.format_text(tree.tags[position])}" for position in positions]
    lines = [r"\begin{dependency}", r"\begin{deptext}[column sep=1em]"]
    lines += [r" \& ".join(f"{{{cell}}}" for cell in row) + r" \\" for row in (words, tags)]
    lines.append(r"\end{deptext}")
    for arc in list_arcs(parse):
        style = f"edge height={_ARC_LEVEL_HEIGHT_EX * arc.level}ex" + ("" if arc.relation else ", hide label")
        dependent = f"{{{columns[arc.dependent]}}}{{{document.format_text(arc.relation)}}}"
        if arc.head == ROOT_HEAD:
            lines.append(rf"\deproot[{style}]{dependent}")
        else:
            lines.append(rf"\depedge[{style}]{{{columns[arc.head]}}}{dependent}")
    return document.to_latex("tikz-dependency", [*lines, r"\end{dependency}"])


class _Document:
    """Escapes the texts of one figure, and declares the fonts that they need."""

    def __init__(self, words: Sequence[str], font: str | None) -> None:
        if font is not None and not regex.fullmatch(r"[\w .+-]+", font):
            raise TreequorumError(f"--font {font}: expected the name of an installed font")
        self.is_right_to_left = is_right_to_left(words)
        self._font = font
        self._default_fonts = _FONT_BY_SCRIPT | {"CJK": _select_cjk_font("".join(words))}
        self._scripts: set[str] = set()

    def format_word(self, word: str) -> str:
        """Like `format_text`, at a fixed height. Punctuation follows the direction of the sentence."""
        has_letters = any(map(str.isalpha, word))
        return r"\strut{}" + self.format_text(word, is_reversed=self.is_right_to_left and not has_letters)

    def format_text(self, text: str, is_reversed: bool = False) -> str:
        """Escape `text`, and select a font for each script. XeTeX orders the letters within a run."""
        runs = list(_RUN.finditer(replace_control_characters(text)))
        is_reversed |= is_right_to_left([text])
        parts = []
        for run in reversed(runs) if is_reversed else runs:
            characters = run[0].translate(_MIRRORED_BRACKETS) if is_reversed else run[0]
            part = escape_latex(characters)
            if run.lastgroup:
                self._scripts.add(run.lastgroup)
                part = rf"{{\font{run.lastgroup} {part}}}"
            parts.append(part)
        return "".join(parts)

    def to_latex(self, package: str, body: Sequence[str]) -> str:
        if self._font or not all(map(str.isascii, body)):
            font_lines = self._list_font_declarations()
        else:
            font_lines = [r"\usepackage[T1]{fontenc}", r"\usepackage{lmodern}"]
        preamble = [r"\documentclass[border=4pt]{standalone}", rf"\usepackage{{{package}}}", *font_lines]
        return "\n".join([*preamble, r"\begin{document}", *body, r"\end{document}"])

    def _list_font_declarations(self) -> list[str]:
        lines = [
            r"\usepackage{fontspec}  % Compile with xelatex.",
            r"\tracinglostchars=3  % A character that its font lacks is an error.",
        ]
        if self._font:
            lines.append(rf"\setmainfont{{{self._font}}}")
        for script in sorted(self._scripts):
            font = self._font or self._default_fonts[script]
            lines.append(rf"\newfontfamily\font{script}[Script={script}]{{{font}}}")
        return lines


def _select_cjk_font(text: str) -> str:
    """Han characters have regional shapes, so the other scripts in `text` select the font."""
    if regex.search(r"\p{Hangul}", text):
        return "Noto Serif CJK KR"
    return "Noto Serif CJK JP" if regex.search(r"[\p{Hiragana}\p{Katakana}]", text) else "Noto Serif CJK SC"
