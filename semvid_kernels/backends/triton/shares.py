"""Largest-remainder splitting inside one program, in float64, over arrays of any length."""

import triton
import triton.language as tl

from .. import interface

MIN_WEIGHT = tl.constexpr(interface.MIN_WEIGHT)
KEY_BITS = tl.constexpr(60)
KEY_END = tl.constexpr(1 << 60)


@triton.jit
def _quotas(
    weights: tl.tensor,
    index: tl.tensor,
    length: tl.tensor,
    total: tl.tensor,
    weight_sum: tl.tensor,
    equal: tl.tensor,
) -> tuple:
    """Whole parts, and remainders as integer keys; -1 for an entry that is left out."""
    weight = tl.load(weights + index, index < length, other=-1.0)
    scaled = total.to(tl.float64) * tl.where(equal, 1.0, weight)
    whole = tl.floor(scaled / weight_sum)
    fraction = tl.maximum(scaled - whole * weight_sum, 0.0) / weight_sum
    keys = tl.minimum((fraction * KEY_END).to(tl.int64), KEY_END - 1)
    return tl.where(weight >= 0, whole.to(tl.int32), 0), tl.where(weight >= 0, keys, -1)


@triton.jit
def share(
    weights: tl.tensor, shares: tl.tensor, length: tl.tensor, total: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """Split `total` into `shares` by `weights`, leaving out entries whose weight is negative."""
    tl.debug_barrier()  # other threads wrote the weights
    lanes = tl.arange(0, BLOCK)
    weight_sum, entries = tl.zeros((), tl.float64), tl.zeros((), tl.int32)
    for start in range(0, length, BLOCK):
        weight = tl.load(weights + start + lanes, start + lanes < length, other=-1.0)
        weight_sum += tl.sum(tl.maximum(weight, 0.0))
        entries += tl.sum((weight >= 0).to(tl.int32))
    equal = weight_sum < tl.full((), MIN_WEIGHT, tl.float64)
    weight_sum = tl.where(equal, entries.to(tl.float64), weight_sum)

    left = total
    for start in range(0, length, BLOCK):
        whole, keys = _quotas(weights, start + lanes, length, total, weight_sum, equal)
        left -= tl.sum(whole)

    # The highest cut that `left` keys reach, four bits at a time, until exactly that many do.
    cut = (left == 0).to(tl.int64) * KEY_END
    reached, above, shift = tl.where(left > 0, entries, 0), 0, KEY_BITS - 4
    while (shift >= 0) & (reached > left):
        cuts = cut + (tl.arange(0, 16).to(tl.int64) << shift)
        reaching = tl.zeros((16,), tl.int32)
        for start in range(0, length, BLOCK):
            whole, keys = _quotas(weights, start + lanes, length, total, weight_sum, equal)
            reaching += tl.sum((keys[None, :] >= cuts[:, None]).to(tl.int32), 1)
        cut = tl.max(tl.where(reaching >= left, cuts, cut))
        reached = tl.min(tl.where(reaching >= left, reaching, reached))
        above = tl.max(tl.where(reaching < left, reaching, above))
        shift -= 4

    ties_wanted = left - above
    for start in range(0, length, BLOCK):
        whole, keys = _quotas(weights, start + lanes, length, total, weight_sum, equal)
        tied = (keys == cut).to(tl.int32)
        extra = (keys > cut) | ((keys == cut) & (tl.cumsum(tied) <= ties_wanted))
        ties_wanted -= tl.sum(tied)
        tl.store(shares + start + lanes, whole + extra, start + lanes < length)
    tl.debug_barrier()
