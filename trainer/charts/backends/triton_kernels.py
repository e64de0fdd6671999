"""The passes of `batched.py` as Triton kernels, which skip the padding.

`inside`, `log_scale`, `normalizer` and `rules` are as in `ScaledChart`, contiguous. `pair_sums` and
`parent_gradients` have one row per span of two words or more, ordered by sentence, last word and first word,
so that a sentence's rows precede its padding. `pair_gradients` has one row per token, for the span of the
current width that starts there. `first` is a word's index in its sentence, and `token` its index in the
padded batch. Axis 0 of every launch grid is the sentence.
"""

# mypy: disable-error-code="no-untyped-def"
# Triton interprets a kernel's annotations as Triton types, so the tensor arguments have none.

import triton
import triton.language as tl

TILE_SIZE = tl.constexpr(16)
"""The number of spans or split points in one matrix product."""
PAIR_BLOCK = tl.constexpr(64)
"""The number of pairs of categories in one matrix product."""

_NEGATIVE_INFINITY = tl.constexpr(-float("inf"))
# By default Triton compiles another variant for an integer argument that is 1 or a multiple of 16.
_jit_for_all_sizes = triton.jit(do_not_specialize=["word_count", "split_count", "rule_stride"])


@triton.jit
def _multiply_matrices(left, right):
    return tl.dot(left, right, input_precision="ieee", out_dtype=left.dtype)


@triton.jit
def _load_tile(matrix, rows, row_mask, columns, WIDTH: tl.constexpr):
    mask = row_mask[:, None] & (columns < WIDTH)[None, :]
    return tl.load(matrix + rows[:, None] * WIDTH + columns[None, :], mask, 0.0)


@triton.jit
def _store_tile(matrix, rows, row_mask, columns, WIDTH: tl.constexpr, values):
    mask = row_mask[:, None] & (columns < WIDTH)[None, :]
    tl.store(matrix + rows[:, None] * WIDTH + columns[None, :], values, mask)


@triton.jit
def _get_span_row(sentence, first, last, word_count):
    return sentence * (word_count * (word_count - 1) // 2) + last * (last - 1) // 2 + first


@triton.jit
def _load_split_tile(log_scale, token, first, split_count, tile_start, word_count):
    """For a tile of split points, return their mask, left cells, right cells and summed log scales."""
    splits = tile_start + tl.arange(0, TILE_SIZE)
    mask = splits < split_count
    left_cells = token * word_count + first + splits
    right_cells = (token + splits + 1) * word_count + first + split_count
    left_log_scale = tl.load(log_scale + left_cells, mask, _NEGATIVE_INFINITY)
    right_log_scale = tl.load(log_scale + right_cells, mask, _NEGATIVE_INFINITY)
    return mask, left_cells, right_cells, left_log_scale + right_log_scale


@triton.jit
def _find_max_log_scale(log_scale, token, first, split_count, word_count):
    maxima = tl.full([TILE_SIZE], _NEGATIVE_INFINITY, tl.float64)
    for tile_start in range(0, split_count, TILE_SIZE):
        split_log_scale = _load_split_tile(log_scale, token, first, split_count, tile_start, word_count)[3]
        maxima = tl.maximum(maxima, split_log_scale)
    return tl.max(maxima, 0)


@triton.jit
def _compute_split_weights(split_log_scale, max_log_scale, inside):
    """Return a column of weights in the dtype of `inside`."""
    shift = tl.where(max_log_scale == _NEGATIVE_INFINITY, 0.0, max_log_scale)
    return tl.exp(split_log_scale - shift).to(inside.dtype.element_ty)[:, None]


@_jit_for_all_sizes
def sum_child_pairs(
    lengths, word_count, split_count, inside, log_scale, pair_sums,
    CATEGORY_COUNT: tl.constexpr, CATEGORY_BLOCK: tl.constexpr,
):  # fmt: skip
    """Inside, step 1: sum the children's outer products over the split points. Grid axis 1: the span."""
    sentence = tl.program_id(0).to(tl.int64)
    first = tl.program_id(1)
    categories = tl.arange(0, CATEGORY_BLOCK)
    if first + split_count < tl.load(lengths + sentence):
        token = sentence * word_count + first
        max_log_scale = _find_max_log_scale(log_scale, token, first, split_count, word_count)
        total = tl.zeros([CATEGORY_BLOCK, CATEGORY_BLOCK], inside.dtype.element_ty)
        for tile_start in range(0, split_count, TILE_SIZE):
            mask, left_cells, right_cells, split_log_scale = _load_split_tile(
                log_scale, token, first, split_count, tile_start, word_count
            )
            left = _load_tile(inside, left_cells, mask, categories, CATEGORY_COUNT)
            left *= _compute_split_weights(split_log_scale, max_log_scale, inside)
            total += _multiply_matrices(
                tl.trans(left), _load_tile(inside, right_cells, mask, categories, CATEGORY_COUNT)
            )
        row = _get_span_row(sentence, first, first + split_count, word_count)
        span_sums = pair_sums + row * CATEGORY_COUNT * CATEGORY_COUNT
        _store_tile(span_sums, categories, categories < CATEGORY_COUNT, categories, CATEGORY_COUNT, total)
        tl.atomic_add(log_scale + token * word_count + first + split_count, max_log_scale, sem="relaxed")


@_jit_for_all_sizes
def compute_parent_cells(
    lengths, word_count, split_count, rules, rule_stride, pair_sums, max_underflow, inside, log_scale,
    normalizer, CATEGORY_COUNT: tl.constexpr, CATEGORY_BLOCK: tl.constexpr,
):  # fmt: skip
    """Inside, step 2: contract the pair sums with the rules and normalize. Grid axis 1: a tile of spans."""
    PAIR_COUNT: tl.constexpr = CATEGORY_COUNT * CATEGORY_COUNT
    sentence = tl.program_id(0).to(tl.int64)
    tile_start = tl.program_id(1) * TILE_SIZE
    categories = tl.arange(0, CATEGORY_BLOCK)
    span_count = tl.load(lengths + sentence) - split_count
    if tile_start < span_count:
        first = tile_start + tl.arange(0, TILE_SIZE)
        mask = first < span_count
        rows = _get_span_row(sentence, first, first + split_count, word_count)
        total = tl.zeros([TILE_SIZE, CATEGORY_BLOCK], inside.dtype.element_ty)
        for pair_start in range(0, PAIR_COUNT, PAIR_BLOCK):
            pairs = pair_start + tl.arange(0, PAIR_BLOCK)
            grammar = rules + sentence * rule_stride
            rule_tile = _load_tile(grammar, categories, categories < CATEGORY_COUNT, pairs, PAIR_COUNT)
            sum_tile = _load_tile(pair_sums, rows, mask, pairs, PAIR_COUNT)
            total += _multiply_matrices(sum_tile, tl.trans(rule_tile))
        total += split_count * tl.load(max_underflow)
        cells = (sentence * word_count + first) * word_count + first + split_count
        cell_max = tl.max(total, 1)
        cell_log_scale = tl.load(log_scale + cells, mask) + tl.log(cell_max.to(tl.float64))
        tl.debug_barrier()  # Every thread must read `log_scale` before any thread writes it.
        _store_tile(inside, cells, mask, categories, CATEGORY_COUNT, total * (1 / cell_max)[:, None])
        tl.store(normalizer + cells, cell_max, mask)
        tl.store(log_scale + cells, cell_log_scale, mask)


@_jit_for_all_sizes
def compute_pair_gradients(
    lengths, word_count, split_count, rules, rule_stride, left_outside, right_outside, normalizer,
    parent_gradients, pair_gradients, CATEGORY_COUNT: tl.constexpr, CATEGORY_BLOCK: tl.constexpr,
):  # fmt: skip
    """Outside, step 1: contract the parents' gradients with the rules.

    Grid axis 1: a tile of spans. Axis 2: a block of pairs.
    """
    PAIR_COUNT: tl.constexpr = CATEGORY_COUNT * CATEGORY_COUNT
    sentence = tl.program_id(0).to(tl.int64)
    tile_start = tl.program_id(1) * TILE_SIZE
    categories = tl.arange(0, CATEGORY_BLOCK)
    span_count = tl.load(lengths + sentence) - split_count
    if tile_start < span_count:
        first = tile_start + tl.arange(0, TILE_SIZE)
        pairs = tl.program_id(2) * PAIR_BLOCK + tl.arange(0, PAIR_BLOCK)
        mask = first < span_count
        tokens = sentence * word_count + first
        cells = tokens * word_count + first + split_count
        gradients = _load_tile(left_outside, cells, mask, categories, CATEGORY_COUNT)
        gradients += _load_tile(right_outside, cells, mask, categories, CATEGORY_COUNT)
        gradients *= (1 / tl.load(normalizer + cells, mask, 1.0))[:, None]  # One division per cell.
        if tl.program_id(2) == 0:
            rows = _get_span_row(sentence, first, first + split_count, word_count)
            _store_tile(parent_gradients, rows, mask, categories, CATEGORY_COUNT, gradients)
        grammar = rules + sentence * rule_stride
        rule_tile = _load_tile(grammar, categories, categories < CATEGORY_COUNT, pairs, PAIR_COUNT)
        _store_tile(pair_gradients, tokens, mask, pairs, PAIR_COUNT, _multiply_matrices(gradients, rule_tile))


@_jit_for_all_sizes
def accumulate_child_gradients(
    lengths, word_count, split_count, inside, log_scale, pair_gradients, left_outside, right_outside,
    CATEGORY_COUNT: tl.constexpr, CATEGORY_BLOCK: tl.constexpr,
):  # fmt: skip
    """Outside, step 2: add to each child the pair gradients times its sibling. Grid axis 1: the span."""
    sentence = tl.program_id(0).to(tl.int64)
    first = tl.program_id(1)
    categories = tl.arange(0, CATEGORY_BLOCK)
    if first + split_count < tl.load(lengths + sentence):
        token = sentence * word_count + first
        span_gradients = pair_gradients + token * CATEGORY_COUNT * CATEGORY_COUNT
        gradients = _load_tile(
            span_gradients, categories, categories < CATEGORY_COUNT, categories, CATEGORY_COUNT
        )
        max_log_scale = _find_max_log_scale(log_scale, token, first, split_count, word_count)
        for tile_start in range(0, split_count, TILE_SIZE):
            mask, left_cells, right_cells, split_log_scale = _load_split_tile(
                log_scale, token, first, split_count, tile_start, word_count
            )
            weights = _compute_split_weights(split_log_scale, max_log_scale, inside)
            right = _load_tile(inside, right_cells, mask, categories, CATEGORY_COUNT) * weights
            left_gradients = _multiply_matrices(right, tl.trans(gradients))
            left = _load_tile(inside, left_cells, mask, categories, CATEGORY_COUNT) * weights
            right_gradients = _multiply_matrices(left, gradients)
            left_gradients += _load_tile(left_outside, left_cells, mask, categories, CATEGORY_COUNT)
            right_gradients += _load_tile(right_outside, right_cells, mask, categories, CATEGORY_COUNT)
            tl.debug_barrier()  # Every thread must read the outside cells before any thread writes them.
            _store_tile(left_outside, left_cells, mask, categories, CATEGORY_COUNT, left_gradients)
            _store_tile(right_outside, right_cells, mask, categories, CATEGORY_COUNT, right_gradients)


@_jit_for_all_sizes
def count_rules(
    lengths, word_count, rules, rule_stride, parent_gradients, pair_sums, rule_counts,
    CATEGORY_COUNT: tl.constexpr, CATEGORY_BLOCK: tl.constexpr,
):  # fmt: skip
    """Write the expected rule counts `[batch, parent, left, right]`. Grid axis 1: a block of pairs."""
    PAIR_COUNT: tl.constexpr = CATEGORY_COUNT * CATEGORY_COUNT
    sentence = tl.program_id(0).to(tl.int64)
    categories = tl.arange(0, CATEGORY_BLOCK)
    pairs = tl.program_id(1) * PAIR_BLOCK + tl.arange(0, PAIR_BLOCK)
    length = tl.load(lengths + sentence)
    start_row = _get_span_row(sentence, 0, 1, word_count)
    end_row = _get_span_row(sentence, 0, length, word_count)
    total = tl.zeros([CATEGORY_BLOCK, PAIR_BLOCK], pair_sums.dtype.element_ty)
    for tile_start in range(start_row, end_row, 2 * TILE_SIZE):
        rows = tile_start + tl.arange(0, 2 * TILE_SIZE)
        gradients = _load_tile(parent_gradients, rows, rows < end_row, categories, CATEGORY_COUNT)
        total += _multiply_matrices(
            tl.trans(gradients), _load_tile(pair_sums, rows, rows < end_row, pairs, PAIR_COUNT)
        )
    grammar = rules + sentence * rule_stride
    rule_tile = _load_tile(grammar, categories, categories < CATEGORY_COUNT, pairs, PAIR_COUNT)
    sentence_counts = rule_counts + sentence * CATEGORY_COUNT * CATEGORY_COUNT * CATEGORY_COUNT
    _store_tile(
        sentence_counts, categories, categories < CATEGORY_COUNT, pairs, PAIR_COUNT, total * rule_tile
    )
