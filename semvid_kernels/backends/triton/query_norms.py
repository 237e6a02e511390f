"""The norm of each query row, which also tells the rows that are not finite."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .common import launch, norm_from_square, row_block, sum_of_rows


@triton.jit
def _query_norms_kernel(
    query: tl.tensor,
    norms: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    squares = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, WIDTH, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = sum_of_rows(query + row * row_stride, 1, columns, column_stride, WIDTH)
        squares += values * values
    tl.store(norms + row, norm_from_square(tl.sum(squares)))


def query_norms(query: Tensor) -> Tensor:
    length, width = query.shape
    norms = query.new_empty(length, dtype=torch.float32)
    launch(_query_norms_kernel, length, query, norms, *query.stride(), width, row_block(width))
    return norms
