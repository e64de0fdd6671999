"""category_names.txt: the names that a user gives to a run's categories.

The run's stored trees keep the learned labels, so that a name can be changed or removed at any time.
The names are applied to what a command or a Python function returns.
"""

import hashlib
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from data_store.errors import TreequorumError
from data_store.io.atomic import write_text
from data_store.io.lines import read_lines
from data_store.trees import NO_LABEL, PUNCTUATION_TAG, Tree
from evaluation.consensus.parse import Parse
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.run import Run
from trainer.runs.tree_files import iter_consensus

logger = logging.getLogger(__name__)

_ENTRY = re.compile(r"(?P<category>\S+?)\s*=\s*(?P<name>[^\s#()=\\]*)\s*(?:#\s*(?P<comment>.*))?")
_DIGEST_PREFIX = "# These categories have the checksum "
_INSTRUCTION = "# To name a category, write one word after its `=`. Several categories may share a name."


class StaleNamesError(TreequorumError):
    """The names were given to categories that the run no longer has."""


@dataclass(frozen=True)
class CategoryNames:
    """The content of category_names.txt.

    Attributes:
        names: The name of each category that has one.
        typical_words: For each category without a name, its most frequent words or phrases.
    """

    names: Mapping[str, str] = field(default_factory=dict)
    typical_words: Mapping[str, str] = field(default_factory=dict)

    def rename_tree(self, tree: Tree) -> Tree:
        if not self.names:
            return tree
        tags = tuple(self.names.get(tag, tag) for tag in tree.tags)
        spans = tuple((start, end, self.names.get(label, label)) for start, end, label in tree.constituents)
        return Tree(tree.words, tags, spans)

    def rename_parse(self, parse: Parse) -> Parse:
        return replace(parse, tree=self.rename_tree(parse.tree)) if self.names else parse

    def log_typical_words(self, categories: Iterable[str]) -> None:
        """Log a line for each distinct category in `categories` that has no name."""
        for category in dict.fromkeys(categories):
            if category in self.typical_words:
                logger.info("%s is like: %s", category, self.typical_words[category])


def read_category_names(run: Run) -> CategoryNames:
    """Return the names of a finished run's categories; none if it has no category_names.txt."""
    path = run.category_names_path
    if not path.exists():
        return CategoryNames()
    lines = [line.strip() for line in read_lines(path)]
    _check_digest(run, lines)
    categories = _list_categories(run)
    names: dict[str, str] = {}
    typical_words = {}
    for line_number, line in enumerate(lines, start=1):
        if not line or line.startswith("#"):
            continue
        entry = _ENTRY.fullmatch(line)
        if entry is None:
            raise TreequorumError(
                f"{path}:{line_number}: expected CATEGORY = NAME, where NAME has no space, "
                f"parenthesis, backslash or `=`; found {line:.60}"
            )
        category = entry["category"]
        if entry["name"] and category in names:
            raise TreequorumError(f"{path}:{line_number}: {category} is already named {names[category]}")
        if entry["name"] and categories is not None and category not in categories:
            raise TreequorumError(f"{path}:{line_number}: the run has no category {category}")
        if entry["name"]:
            names[category] = entry["name"]
        elif entry["comment"]:
            typical_words[category] = entry["comment"]

    unnamed = {category: words for category, words in typical_words.items() if category not in names}
    return CategoryNames(names, unnamed)


def iter_named_consensus(run: Run) -> Iterator[Parse]:
    """Yield the consensus parses of the run's corpus, with the categories' names."""
    return map(read_category_names(run).rename_parse, iter_consensus(run))


def write_category_names(run: Run, content: CategoryNames) -> None:
    """Write a line for each category that has a name or typical words in `content`."""
    lines = [_INSTRUCTION, _format_digest_line(run)]
    for category in {**content.typical_words, **content.names}:
        entry = f"{category} = {content.names.get(category, '')}"
        comment = " ".join(content.typical_words.get(category, "").split())
        lines.append(f"{entry:20} # {comment}" if comment else entry)
    write_text(run.category_names_path, "\n".join(lines) + "\n")


def back_up_stale_names(run: Run) -> None:
    """Rename category_names.txt if further training has renumbered the categories that it names."""
    try:
        read_category_names(run)
    except StaleNamesError:
        path = run.category_names_path
        backup_path = path.with_suffix(f".{_compute_digest(path.read_bytes())}.txt")
        path.replace(backup_path)
        logger.info("the categories have changed, so %s is now %s", path, backup_path.name)


def _list_categories(run: Run) -> set[str] | None:
    """Return the categories of `run`, or None if it may also have learned a treebank's."""
    if any(derivation.command == "refine" for derivation in run.manifest.derivations):
        return None
    return {*read_ensemble_metadata(run).categories.names, NO_LABEL, PUNCTUATION_TAG}


def _check_digest(run: Run, lines: Iterable[str]) -> None:
    path = run.category_names_path
    digest_line = _format_digest_line(run)
    for line_number, line in enumerate(lines, start=1):
        if line.startswith(_DIGEST_PREFIX) and line != digest_line:
            raise StaleNamesError(
                f"{path}:{line_number}: was written for other categories than this run has; "
                f"`treequorum report {run.path}` writes a new file, or delete this line to keep the names"
            )


def _format_digest_line(run: Run) -> str:
    return _DIGEST_PREFIX + _compute_digest(run.ensemble_metadata_path.read_bytes())


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
