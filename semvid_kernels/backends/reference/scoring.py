"""Token and frame scores: Eqs. 1, 2, 5, 7 and 9 of the paper."""

import torch
from torch import Tensor
from torch.linalg import vector_norm

from ..interface import Plan, Scores
from .vectors import exact, frame_chunks, products, unit, widen


def scan(video: Tensor, query: Tensor, plan: Plan) -> Scores:
    query, pooled = _unit_query(query, plan)
    parts = []
    for chunk in frame_chunks(video, 4 * video.shape[2] + 3 * len(query)):
        # Differences need one more frame on each side.
        first = max(chunk.start - 1, 0)
        own = slice(chunk.start - first, chunk.stop - first)
        tokens, frames, cosines = _score(video[first : chunk.stop + 1], query, plan)
        parts.append((tokens[:, own], frames[:, own], cosines[own]))
    all_tokens, all_frames, all_cosines = zip(*parts, strict=True)
    return Scores(
        tokens=torch.cat(all_tokens, dim=1),
        frames=exact(torch.cat(all_frames, dim=1)),
        query_state=torch.tensor([len(query), pooled], dtype=torch.int32),
        cosines=torch.cat(all_cosines),
    )


def _unit_query(query: Tensor, plan: Plan) -> tuple[Tensor, bool]:
    query, finite = widen(query)
    query = query[finite] if finite.any() else query[:1]
    pooled = 0 < plan.pool_above < len(query)
    return unit(query.mean(0, keepdim=True) if pooled else query), pooled


def _score(video: Tensor, query: Tensor, plan: Plan) -> tuple[Tensor, Tensor, Tensor]:
    video, finite = widen(video)
    units = unit(video)
    means = video.mean(1)  # [T, D]
    unit_means = unit(means)

    cosines = products(units, query)  # [T, P, N]
    frame_cosines = products(unit_means, query)  # [T, N]
    if plan.released:
        frame_cosines = frame_cosines.topk(min(2, len(query))).values

    before, after = _neighbour_distances(video if plan.released else units)
    tokens = [
        vector_norm(video, dim=-1).where(finite, -1),
        cosines.mean(-1),
        cosines.amax(-1),
        (units * means[:, None]).sum(-1),
        (before + after) / 2,
    ]
    change, _ = _neighbour_distances(unit_means)
    frames = [frame_cosines.mean(-1), change, vector_norm(means, dim=-1)]
    kept_cosines = cosines[..., : len(query) if plan.released else 0].mT.clone()
    return torch.stack(tokens), torch.stack(frames), kept_cosines


def _neighbour_distances(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Distances to the frame before and after; an end frame takes its only one for both."""
    if len(vectors) == 1:
        still = vectors.new_zeros(vectors.shape[:-1])
        return still, still
    steps = vector_norm(vectors[1:] - vectors[:-1], dim=-1)
    return torch.cat([steps[:1], steps]), torch.cat([steps, steps[-1:]])
