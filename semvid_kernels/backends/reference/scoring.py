"""Token and frame scores: Eqs. 1, 2, 5, 7 and 9 of the paper."""

import torch
from torch import Tensor
from torch.linalg import vector_norm

from ..interface import BEST, MOVEMENT, NORM, PROTOTYPE, RELEVANCE, Plan, Scores, empty_scores
from .vectors import frame_chunks, products, unit, widen


def scan(video: Tensor, query: Tensor, plan: Plan) -> Scores:
    query, pooled = _unit_query(query, plan)
    scores = empty_scores(video, len(query), plan)
    scores.query_state.copy_(torch.tensor([len(query), pooled]))
    previous = None
    for chunk in frame_chunks(video, 5 * video.shape[2] + 3 * len(query)):
        previous = _score(video, chunk, previous, query, plan, scores)

    # So far both are distances to the frame before. An end frame takes its only neighbour for both.
    if len(video) > 1:
        steps, change = scores.motion[1:], scores.frame_change
        scores.motion.copy_((torch.cat([steps[:1], steps]) + torch.cat([steps, steps[-1:]])) / 2)
        change[0] = change[1]
    return scores


def _unit_query(query: Tensor, plan: Plan) -> tuple[Tensor, bool]:
    query, finite = widen(query)
    query = query[finite] if finite.any() else query[:1]
    pooled = 0 < plan.pool_above < len(query)
    return unit(query.mean(0, keepdim=True) if pooled else query), pooled


def _score(
    video: Tensor,
    chunk: slice,
    previous: tuple[Tensor, Tensor] | None,
    query: Tensor,
    plan: Plan,
    scores: Scores,
) -> tuple[Tensor, Tensor]:
    """Fills in one chunk of frames, and returns what the next one is compared with."""
    tokens, finite = widen(video[chunk])
    units = unit(tokens)
    means = tokens.mean(1)  # [T, D]
    unit_means = unit(means)

    cosines = products(units, query)  # [T, P, N]
    frame_cosines = products(unit_means, query)  # [T, N]
    if plan.released:
        scores.cosines[chunk] = cosines.mT
        frame_cosines = frame_cosines.topk(min(2, len(query))).values

    moving = tokens if plan.released else units
    frame_before, mean_before = previous or (moving[:1], unit_means[:1])
    scores.tokens[NORM, chunk] = vector_norm(tokens, dim=-1).where(finite, -1)
    scores.tokens[RELEVANCE, chunk] = cosines.mean(-1)
    scores.tokens[BEST, chunk] = cosines.amax(-1)
    scores.tokens[PROTOTYPE, chunk] = (units * means[:, None]).sum(-1)
    scores.tokens[MOVEMENT, chunk] = _distances(frame_before, moving)
    change = _distances(mean_before, unit_means)
    scores.frames[:, chunk] = torch.stack(
        [frame_cosines.mean(-1), change, vector_norm(means, dim=-1)]
    )
    return moving[-1:].clone(), unit_means[-1:]


def _distances(before: Tensor, vectors: Tensor) -> Tensor:
    """From each frame to the one before it."""
    return vector_norm(torch.cat([before, vectors[:-1]]).sub_(vectors), dim=-1)
