"""The query's finite rows, or their mean, in the video's type so that tensor cores can take them.

A row that this type cannot hold is not rounded: it is split into three parts that sum to it.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..interface import Plan
from .common import floored, launch, load_tile, row_block
from .query_norms import query_norms

SPLIT_NORM = tl.constexpr(2.0**14)  # keeps the smaller parts clear of float16's subnormals


@triton.jit
def _find_finite_row(norms: tl.tensor, length: tl.tensor, rank: tl.tensor) -> tuple:
    """The finite row with `rank` others before it (`length` if none), and how many are finite."""
    found, count = length, 0
    for start in range(0, length, 512):
        rows = start + tl.arange(0, 512)
        finite = tl.load(norms + rows, rows < length, other=-1.0) >= 0
        is_it = finite & (count + tl.cumsum(finite.to(tl.int32)) == rank + 1)
        found = tl.minimum(found, tl.min(tl.where(is_it, rows, length)))
        count += tl.sum(finite.to(tl.int32))
    return found, count


@triton.jit
def _mean_of_finite_rows(
    query: tl.tensor,
    norms: tl.tensor,
    first: tl.tensor,
    end: tl.tensor,
    weight: tl.tensor,
    columns: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    total = tl.zeros(columns.shape, tl.float32)
    for start in range(first, end, 4):
        rows = start + tl.arange(0, 4)
        finite = tl.load(norms + rows, rows < end, other=-1.0) >= 0
        pointers = query + rows.to(tl.int64) * row_stride
        total += tl.sum(
            load_tile(pointers, finite, columns, column_stride, WIDTH).to(tl.float32), 0
        )
    return total * weight


@triton.jit(do_not_specialize=["length", "pool_above"])
def _pack_query_kernel(
    query: tl.tensor,
    norms: tl.tensor,
    packed: tl.tensor,  # [slots, PARTS, WIDTH]
    scales: tl.tensor,  # [slots]: what makes a packed row a unit vector
    query_state: tl.tensor,
    length: tl.tensor,
    pool_above: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    PARTS: tl.constexpr,
) -> None:
    slot = tl.program_id(0)
    row, finite_rows = _find_finite_row(norms, length, slot)
    pooled = (pool_above > 0) & (finite_rows > pool_above)
    in_use = tl.where(pooled, 1, tl.maximum(finite_rows, 1))  # no finite row: one of zeros
    if slot == 0:
        tl.store(query_state, in_use)
        tl.store(query_state + 1, pooled.to(tl.int32))
    if slot < in_use:
        end = tl.where(pooled, length, tl.minimum(row + 1, length))
        weight = tl.where(pooled, 1.0 / finite_rows, 1.0)
        norm = tl.load(norms + row, row < length, other=0.0)
        if pooled:
            square = 0.0
            for start in range(0, WIDTH, BLOCK):
                columns = start + tl.arange(0, BLOCK)
                values = _mean_of_finite_rows(
                    query, norms, row, end, weight, columns, row_stride, column_stride, WIDTH
                )
                square += tl.sum(values * values)
            norm = tl.sqrt_rn(square)

        scale = 1.0 / floored(norm)
        if PARTS > 1:
            weight *= scale * SPLIT_NORM
            scale = 1.0 / SPLIT_NORM
        tl.store(scales + slot, scale)
        for start in range(0, WIDTH, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            values = _mean_of_finite_rows(
                query, norms, row, end, weight, columns, row_stride, column_stride, WIDTH
            )
            for part in tl.static_range(PARTS):
                rounded = values.to(packed.dtype.element_ty)
                target = packed + (slot.to(tl.int64) * PARTS + part) * WIDTH
                tl.store(target + columns, rounded, columns < WIDTH)
                values -= rounded.to(tl.float32)


def pack_query(
    query: Tensor, dtype: torch.dtype, plan: Plan, query_state: Tensor
) -> tuple[Tensor, Tensor]:
    length, width = query.shape
    slots = plan.query_slots(length)
    fits = dtype == torch.float32 or (dtype == query.dtype and slots == length)
    parts = 1 if fits else 3
    packed = query.new_empty((slots, parts, width), dtype=dtype)
    scales = query.new_empty(slots, dtype=torch.float32)
    tensors = (query, query_norms(query), packed, scales, query_state)
    sizes = (length, plan.pool_above, *query.stride(), width, row_block(width), parts)
    launch(_pack_query_kernel, slots, *tensors, *sizes, num_warps=16)
    return packed, scales
