"""The one pass over the video.

A frame is cut into tiles of tokens. One program for each tile loops over D and finds the norms,
the cosines to the query, the distance to the previous frame, the tile's sum and its own Gram block.
One more for each pair of tiles finds their Gram block. A frame's programs are neighbours in the
grid, so what they share comes from the L2 cache.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..interface import Scores, scratch_limit
from .common import (
    BEST,
    INTERPRETED,
    MIN_NORM,
    MINUS_INFINITY,
    NORM,
    RELEVANCE,
    TILE,
    ceil_div,
    floored,
    launch,
    load_tile,
    norm_from_square,
)

OTHER_BYTES_PER_TOKEN = 64  # scores, roles and indices, with room to spare


@triton.jit
def _add_products(left: tl.tensor, right: tl.tensor, sums: tl.tensor) -> tl.tensor:
    if INTERPRETED:  # NumPy has no bfloat16, and in float32 gives equal rows unequal last bits
        exact = tl.dot(left.to(tl.float64), tl.trans(right.to(tl.float64)), out_dtype=tl.float64)
        sums += exact.to(tl.float32)
    else:
        sums = tl.dot(left, tl.trans(right), sums, input_precision="ieee")
    return sums


@triton.jit
def _add_query_products(
    tile: tl.tensor,
    query_rows: tl.tensor,
    in_use: tl.tensor,
    columns: tl.tensor,
    sums: tl.tensor,
    WIDTH: tl.constexpr,
    PARTS: tl.constexpr,
) -> tl.tensor:
    step = tl.zeros(sums.shape, tl.float32)
    for part in tl.static_range(PARTS):
        query = load_tile(query_rows + part * WIDTH, in_use, columns, 1, WIDTH)
        step = _add_products(tile, query, step)
    # Adding outside the tensor cores rounds to nearest, and makes the loop wait for them. It must:
    # Triton gives no spare buffer to a tile that is also read into registers, so on Hopper a
    # product still in flight would see the next load. A plain `+` would be folded into the dot.
    return tl.fma(step, 1.0, sums)


@triton.jit
def _sum_runs(values: tl.tensor) -> tl.tensor:
    """Sum each run of 8 columns. One thread holds a run, so this needs no shuffle."""
    return tl.sum(tl.reshape(values, (values.shape[0], values.shape[1] // 8, 8)), 2)


@triton.jit
def _distances(a: tl.tensor, b: tl.tensor, gaps: tl.tensor, released: tl.tensor) -> tuple:
    """From two tokens' norms and |a - b|^2: the recipe's distance, and whether it is accurate."""
    # |a / A - b / B|^2 = (|a - b|^2 - (A - B)^2) / (A B) is exactly 0 on a still frame, but
    # cancels where the tokens differ far more in length than in direction.
    area = floored(a) * floored(b)
    unit = tl.sqrt_rn(tl.maximum(gaps - (a - b) * (a - b), 0.0) / area)
    unit_is_accurate = (tl.minimum(a, b) >= MIN_NORM) & (gaps <= 8 * unit * area)
    accurate = tl.where(released, tl.minimum(a, b) >= 0, unit_is_accurate)
    return tl.where(released, tl.sqrt_rn(gaps), unit), accurate


@triton.jit(do_not_specialize=["frames", "patches", "slots", "pairs_per_tile", "keep_gram"])
def _token_scan_kernel(
    video: tl.tensor,
    query: tl.tensor,
    query_scales: tl.tensor,
    query_state: tl.tensor,
    tokens: tl.tensor,
    cosines: tl.tensor,
    steps: tl.tensor,  # [T, P]: the distance to the previous frame
    sums: tl.tensor,  # [T, tiles, D]: each tile's share of the frame's mean
    gram: tl.tensor,
    frames: tl.tensor,
    patches: tl.tensor,
    slots: tl.tensor,  # of `cosines`, which only the released recipe has
    pairs_per_tile: tl.tensor,
    keep_gram: tl.tensor,
    gram_stride: tl.tensor,
    frame_stride: tl.tensor,
    patch_stride: tl.tensor,
    stride: tl.tensor,
    WIDTH: tl.constexpr,
    PARTS: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK_N: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    tiles = tl.cdiv(patches, TILE)
    tile_index = tl.program_id(0) // pairs_per_tile  # over the whole video
    frame = (tile_index // tiles).to(tl.int64)
    own = tile_index % tiles * TILE + tl.arange(0, TILE)
    shift = tl.program_id(0) % pairs_per_tile * TILE
    if tile_index % tiles * TILE + shift >= patches:
        return

    inside, other = own < patches, own + shift
    rows = video + frame * frame_stride + own.to(tl.int64) * patch_stride
    place = frame * patches + own
    block = tl.zeros((TILE, TILE), tl.float32)

    if shift > 0:
        other_rows = rows + shift.to(tl.int64) * patch_stride
        for start in range(0, WIDTH, BLOCK_D):
            columns = start + tl.arange(0, BLOCK_D)
            tile = load_tile(rows, inside, columns, stride, WIDTH)
            other_tile = load_tile(other_rows, other < patches, columns, stride, WIDTH)
            block = _add_products(tile, other_tile, block)
        mirror = gram + (place + shift)[:, None] * gram_stride + own[None, :]
        tl.store(mirror, tl.trans(block), (other < patches)[:, None])
    else:
        rows_before = rows - tl.minimum(frame, 1) * frame_stride
        query_count = tl.load(query_state)
        lanes = tl.arange(0, BLOCK_N)
        query_rows = query + lanes.to(tl.int64) * (PARTS * WIDTH)
        tile_sums = sums + tile_index.to(tl.int64) * WIDTH
        products = tl.zeros((TILE, BLOCK_N), tl.float32)
        squares = tl.zeros((TILE, BLOCK_D // 8), tl.float32)
        squares_before, gaps = squares, squares
        for start in tl.range(0, WIDTH, BLOCK_D, num_stages=STAGES):  # prefetches every load
            columns = start + tl.arange(0, BLOCK_D)
            tile = load_tile(rows, inside, columns, stride, WIDTH)
            before = load_tile(rows_before, inside, columns, stride, WIDTH).to(tl.float32)
            block = _add_products(tile, tile, block)
            products = _add_query_products(
                tile, query_rows, lanes < query_count, columns, products, WIDTH, PARTS
            )
            now = tile.to(tl.float32)
            squares += _sum_runs(now * now)
            squares_before += _sum_runs(before * before)
            gaps += _sum_runs((now - before) * (now - before))
            tl.store(tile_sums + columns, tl.sum(now, 0) / patches, columns < WIDTH)

        field = frames.to(tl.int64) * patches
        norms = norm_from_square(tl.sum(squares, 1))
        finite = norms >= 0
        tl.store(tokens + NORM * field + place, norms, inside)

        cosine_sum = tl.zeros((TILE,), tl.float32)
        best = tl.full((TILE,), MINUS_INFINITY, tl.float32)
        for first in range(0, query_count, BLOCK_N):
            in_use = first + lanes < query_count
            if first > 0:  # a long query takes the tile again
                query_rows += BLOCK_N * PARTS * WIDTH
                products = tl.zeros((TILE, BLOCK_N), tl.float32)
                for start in range(0, WIDTH, BLOCK_D):
                    columns = start + tl.arange(0, BLOCK_D)
                    again = load_tile(rows, inside, columns, stride, WIDTH)
                    products = _add_query_products(
                        again, query_rows, in_use, columns, products, WIDTH, PARTS
                    )
            scales = tl.load(query_scales + first + lanes, in_use, other=0.0)
            cosine = products * scales[None, :] / floored(norms)[:, None]
            cosine = tl.where(finite[:, None], cosine, 0.0)
            cosine_sum += tl.sum(cosine, 1)
            best = tl.maximum(best, tl.max(tl.where(in_use[None, :], cosine, MINUS_INFINITY), 1))
            targets = cosines + (frame * slots + first + lanes)[None, :] * patches + own[:, None]
            tl.store(targets, cosine, inside[:, None] & (in_use & (slots > 0))[None, :])
        tl.store(tokens + RELEVANCE * field + place, cosine_sum / query_count, inside)
        tl.store(tokens + BEST * field + place, best, inside)

        norms_before = norm_from_square(tl.sum(squares_before, 1))
        distances, accurate = _distances(norms, norms_before, tl.sum(gaps, 1), slots > 0)
        if tl.max((inside & ~accurate).to(tl.int32)) > 0:
            # Rare. Knowing the norms, sum without broken tokens and subtract with no cancellation.
            tl.debug_barrier()
            length = tl.where(slots > 0, 1.0, floored(norms))
            ratio = tl.where(slots > 0, 1.0, tl.div_rn(length, floored(norms_before)))
            gaps = tl.zeros((TILE, BLOCK_D // 8), tl.float32)
            for start in range(0, WIDTH, BLOCK_D):
                columns = start + tl.arange(0, BLOCK_D)
                a = load_tile(rows, inside & finite, columns, stride, WIDTH).to(tl.float32)
                b = load_tile(rows_before, inside & (norms_before >= 0), columns, stride, WIDTH)
                gap = a - ratio[:, None] * b.to(tl.float32)
                gaps += _sum_runs(gap * gap)
                tl.store(tile_sums + columns, tl.sum(a, 0) / patches, columns < WIDTH)
            distances = tl.where(accurate, distances, tl.sqrt_rn(tl.sum(gaps, 1)) / length)
        tl.store(steps + place, distances, inside)

    wanted = (inside & (keep_gram != 0))[:, None] & (other < gram_stride)[None, :]
    tl.store(gram + place[:, None] * gram_stride + other[None, :], block, wanted)


def scan_tokens(
    video: Tensor, query: Tensor, query_scales: Tensor, scores: Scores
) -> tuple[Tensor, Tensor]:
    """Fill in the norms, cosines and Gram of `scores`, and return the kernel's steps and sums."""
    frames, patches, width = video.shape
    slots, parts, _ = query.shape
    tiles = ceil_div(patches, TILE.value)
    steps = video.new_empty((frames, patches), dtype=torch.float32)
    sums = video.new_empty((frames, tiles, width), dtype=torch.float32)

    gram_stride = ceil_div(patches, 16) * 16  # for wide stores
    needed = frames * patches * (4 * gram_stride + OTHER_BYTES_PER_TOKEN)
    keep_gram = needed + sums.nbytes + scores.cosines.nbytes + query.nbytes <= scratch_limit(video)
    gram = video.new_empty((frames, patches * keep_gram, gram_stride), dtype=torch.float32)
    scores.gram = gram if keep_gram else None

    pairs_per_tile = tiles if keep_gram else 1
    narrow = video.element_size() == 2
    launch(
        _token_scan_kernel,
        frames * tiles * pairs_per_tile,
        *(video, query, query_scales, scores.query_state),
        *(scores.tokens, scores.cosines, steps, sums, gram),
        *(frames, patches, scores.cosines.shape[1], pairs_per_tile, int(keep_gram), gram_stride),
        *(*video.stride(), width, parts),
        BLOCK_D=64 if narrow else 16,
        BLOCK_N=16 if slots <= 16 else 64 if narrow and parts == 1 else 32,
        STAGES=4 if slots <= 16 else 3,
        num_warps=4 if narrow and slots <= 16 else 8,
        num_stages=4,
    )
    return steps, sums
