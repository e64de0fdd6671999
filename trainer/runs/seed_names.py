"""Names for one seed's own categories, which are numbered differently from those of the consensus."""

import logging
import re
from collections import Counter, defaultdict
from itertools import islice

from data_store.formats.brackets import read_labeled_brackets
from data_store.io.lines import read_lines
from trainer.runs.category_names import CategoryNames, read_category_names
from trainer.runs.run import Run
from trainer.runs.tree_files import check_tree_file, iter_consensus

logger = logging.getLogger(__name__)

_MAX_SENTENCE_COUNT = 5_000


def infer_seed_names(run: Run, seed: int) -> CategoryNames:
    """Name each category of `seed` after the name that the consensus gives to most of its nodes.

    A name ends in the seed's label, as in `NP_C7`, so that the categories of a grammar stay distinct.
    """
    names = read_category_names(run).names
    path = run.get_parses_path(seed)
    if not names:
        return CategoryNames()
    if not path.exists():
        logger.warning("%s: has no trees from which to name the categories of seed %d", run.path, seed)
        return CategoryNames()
    check_tree_file(run, path)

    name_counts: dict[str, Counter[str | None]] = defaultdict(Counter)
    pairs = zip(read_labeled_brackets(read_lines(path), str(path)), iter_consensus(run), strict=True)
    for sentence, parse in islice(pairs, _MAX_SENTENCE_COUNT):
        seed_tree = sentence.require_tree()
        for seed_tag, tag in zip(seed_tree.tags, parse.tree.tags, strict=True):
            name_counts[seed_tag][names.get(tag)] += 1
        label_by_span = {(start, end): label for start, end, label in parse.tree.constituents}
        for start, end, seed_label in seed_tree.constituents:
            if (start, end) in label_by_span:
                name_counts[seed_label][names.get(label_by_span[start, end])] += 1

    seed_names = {}
    for label, counts in name_counts.items():
        ((name, count),) = counts.most_common(1)
        if name is not None and 2 * count > counts.total():
            seed_names[label] = re.sub(r"\W", "_", f"{name}_{label}")  # NLTK reads only these characters.
    return CategoryNames(seed_names)
