"""The tokens within each frame: context (Eq. 10), objects (Eq. 6) and motion (Eq. 8)."""

import torch
from torch import Tensor

from ..interface import (
    CONTEXT,
    CORNER_POOL,
    DROPPED,
    LAST,
    MIN_NORM,
    OBJECT,
    PROTOTYPE,
    Plan,
    Scores,
)
from .budgets import share
from .ranking import largest
from .vectors import exact, frame_chunks, unit, widen


def pick(
    video: Tensor, scores: Scores, budgets: Tensor, plan: Plan, taken: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    budgets = budgets.to(video.device)
    roles = video.new_zeros(video.shape[:2], dtype=torch.uint8)
    if taken is not None:
        roles.masked_fill_(taken, CONTEXT)

    context = budgets.clamp_max(plan.context)
    prototype = scores.tokens[PROTOTYPE].where(scores.finite, LAST)
    roles.masked_fill_(largest(prototype, context.clamp_max(1), roles == DROPPED), CONTEXT)
    saliency = scores.norm.where(scores.finite, LAST)
    roles.masked_fill_(largest(saliency, context - 1, roles == DROPPED), CONTEXT)

    rest = budgets - context
    wanted = plan.object_ratio * exact(rest if plan.released else budgets)
    objects = wanted.round().long().to(rest.device).minimum(rest)
    motion_counts = rest - objects

    if plan.corner_columns:
        corners = _corners(scores, objects, roles == DROPPED, plan.corner_columns)
        roles.masked_fill_(corners, OBJECT)
        objects = objects - corners.sum(1)

    relevance = scores.cosines if plan.released else scores.relevance[:, None]  # [T, runs, P]
    runs = _run_of_each_pick(relevance, objects)
    for chunk in frame_chunks(video, 3 * video.shape[2]):
        parts = (video, scores.finite, relevance, runs, objects, roles)
        _mmr(plan, *(part[chunk] for part in parts))
    return roles, _motion_scores(scores, roles == DROPPED, plan), motion_counts


def _corners(scores: Scores, objects: Tensor, free: Tensor, columns: int) -> Tensor:
    """Of the best tokens, those nearest the corners of their bounding box."""
    best = scores.best
    patches = best.shape[1]
    pool = largest(best, torch.full_like(objects, CORNER_POOL), scores.finite)
    place = torch.arange(patches, device=best.device)
    squared_gaps = []  # for each axis, to the box's two sides
    for position in (place // columns, place % columns):
        low = position.where(pool, patches).amin(1, keepdim=True)
        high = position.where(pool, 0).amax(1, keepdim=True)
        squared_gaps.append([(position - low) ** 2, (position - high) ** 2])

    corners = torch.zeros_like(pool)
    for vertical in squared_gaps[0]:
        for horizontal in squared_gaps[1]:
            distance = (vertical + horizontal).where(pool, 2 * patches**2)
            nearest = pool & (distance == distance.amin(1, keepdim=True))
            corners |= largest(best, torch.ones_like(objects), nearest)
    return largest(best, objects * (best.amax(1) >= 0), corners & free)


def _run_of_each_pick(relevance: Tensor, objects: Tensor) -> Tensor:
    """[T, most objects]: the query vector that each pick serves, the most present first."""
    presence = relevance.amax(-1).clamp_min(0)  # [T, runs]
    counts = share(exact(presence), exact(objects)).to(objects.device)
    order = presence.argsort(dim=1, descending=True, stable=True)
    ends = counts.gather(1, order).cumsum(1)
    steps = torch.arange(int(objects.max()), device=objects.device).repeat(len(objects), 1)
    return order.gather(1, torch.searchsorted(ends, steps, right=True).clamp_max(ends.shape[1] - 1))


def _mmr(
    plan: Plan,
    video: Tensor,
    finite: Tensor,
    relevance: Tensor,
    runs: Tensor,
    objects: Tensor,
    roles: Tensor,
) -> None:
    """Algorithm 1, one pick in every frame at a time."""
    units = unit(widen(video)[0])
    frame = torch.arange(len(video), device=video.device)
    redundancy, terms = units.new_zeros(roles.shape), torch.empty_like(units)
    for step in range(int(objects.max())):
        gain = relevance[frame, runs[:, step]]
        # A released run starts afresh: by relevance alone, then with its first pick's similarities.
        fresh = (runs[:, step] != (runs[:, step - 1] if step else -1))[:, None] & plan.released
        score = gain.where(fresh, plan.mmr_lambda * gain - (1 - plan.mmr_lambda) * redundancy)
        picks = score.where(finite, LAST).where(roles == DROPPED, -torch.inf).argmax(1)
        roles[frame, picks] = roles[frame, picks].masked_fill(step < objects, OBJECT)
        # Not a matrix product, which gives equal tokens unequal last bits.
        similarity = torch.mul(units, units[frame, picks, None], out=terms).sum(-1)
        redundancy = similarity.where(fresh, redundancy.maximum(similarity))


def _motion_scores(scores: Scores, free: Tensor, plan: Plan) -> Tensor:
    motion, best = scores.motion, scores.best
    if plan.released:
        motion, best = (
            values / (values * free).amax(1, keepdim=True).clamp_min(MIN_NORM)
            for values in (motion, best.clamp_min(0))
        )
    pooled = scores.query_state[1]
    blend = scores.motion if pooled else (1 - plan.beta) * motion + plan.beta * best
    return blend.where(scores.finite, LAST)
