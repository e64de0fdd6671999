"""A bound on centre-embedding depth, as a grammar with a copy of each category for each side and depth."""

import math

import torch

from trainer.models.pcfg import Rules


def limit_depth(rules: Rules, max_depth: int) -> Rules:
    """Return a grammar without the trees deeper than `max_depth`. Other trees keep their weights.

    The depth increases by one at a phrase that is the left child of a right child.

    Returns:
        Rules over `2 * max_depth + 1` copies of the categories. Copies `2 * d` and `2 * d + 1` are the
        phrases that are left and right children at depth `d + 1`. The last copy emits the words.
    """
    category_count = len(rules.root)
    phrase_copy_count = 2 * max_depth
    word_copy = phrase_copy_count
    child_shape = (phrase_copy_count + 1, category_count)
    binary = rules.binary.new_full((phrase_copy_count, category_count, *child_shape, *child_shape), -math.inf)
    for parent in range(phrase_copy_count):
        is_right_child = parent % 2 == 1
        # At `max_depth` the next left copy is `word_copy`, so a right child's left child must be a word.
        left_phrase = parent + 1 if is_right_child else parent
        right_phrase = parent if is_right_child else parent + 1
        for left in {left_phrase, word_copy}:
            for right in (right_phrase, word_copy):
                binary[parent, :, left, :, right] = rules.binary
    impossible = torch.full_like(rules.root, -math.inf)
    return Rules(
        root=torch.cat([rules.root, *[impossible] * (phrase_copy_count - 1), rules.root]),
        binary=binary.view(phrase_copy_count * category_count, math.prod(child_shape), -1),
        terminal=torch.cat([*[impossible] * phrase_copy_count, rules.terminal]),
    )
