"""Compiles the Triton kernels for sm_90, which needs no GPU. TRITON_INTERPRET must be off at import."""

import triton
from triton.backends.compiler import GPUTarget

from trainer.charts.backends import triton_kernels as kernels

KERNELS = [
    kernels.sum_child_pairs,
    kernels.compute_parent_cells,
    kernels.compute_pair_gradients,
    kernels.accumulate_child_gradients,
    kernels.count_rules,
]
CONSTANTS = {"CATEGORY_COUNT": 30, "CATEGORY_BLOCK": 32}
# Every other argument is a pointer to the chart's dtype.
FIXED_TYPES = dict.fromkeys(CONSTANTS, "constexpr") | {
    "log_scale": "*fp64",
    "lengths": "*i64",
    "word_count": "i32",
    "split_count": "i32",
    "rule_stride": "i32",
}

for kernel in KERNELS:
    for pointer_type in ("*fp32", "*fp64"):
        signature = {name: FIXED_TYPES.get(name, pointer_type) for name in kernel.arg_names}
        triton.compile(
            triton.compiler.ASTSource(kernel, signature, CONSTANTS), target=GPUTarget("cuda", 90, 32)
        )
