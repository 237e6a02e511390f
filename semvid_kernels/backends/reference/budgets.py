"""Tokens per frame: Eqs. 3 and 4 of the paper, made whole and capped at a frame's size."""

import torch
from torch import Tensor

from ..interface import END_BOOST, MIN_WEIGHT, Plan
from .ranking import largest


def share(weights: Tensor, total: Tensor, among: Tensor | None = None) -> Tensor:
    """Split `total` [...] by `weights` [..., n] into integers, by largest remainder."""
    among = torch.ones_like(weights, dtype=torch.bool) if among is None else among
    weights = weights * among
    weights = torch.where(weights.sum(-1, keepdim=True) < MIN_WEIGHT, among, weights)
    weight_sum = weights.sum(-1, keepdim=True)
    scaled = total[..., None] * weights
    whole = (scaled / weight_sum).floor()
    # Not divided by the sum, so that integer weights tie exactly.
    remainders = (scaled - whole * weight_sum).clamp_min(0)
    return whole.long() + largest(remainders, total - whole.sum(-1), among)


def fill(weights: Tensor, total: Tensor, room: Tensor) -> Tensor:
    """Share `total` again and again among the entries that still have room."""
    given = torch.zeros_like(room)
    while (left := total - given.sum()) > 0:
        given = room.minimum(given + share(weights, left, given < room))
    return given


def allocate(frames: Tensor, patches: int, plan: Plan) -> tuple[Tensor, Tensor]:
    relevance, change = frames[0], frames[1]
    count = len(relevance)
    if plan.smoothing and count >= 3:
        padded = torch.cat([relevance[:1], relevance, relevance[-1:]])
        relevance = (padded[:-2] + padded[1:-1] + padded[2:]) / 3

    evidence = relevance.clamp_min(0) if plan.released else relevance
    weights = (plan.alpha * evidence + (1 - plan.alpha) * change).clamp_min(0)

    total = torch.tensor(plan.total, device=frames.device)
    budgets = (plan.context + share(weights, total - count * plan.context)).clamp_max(patches)
    room = patches - budgets
    budgets += fill(weights * room, total - budgets.sum(), room)

    if plan.end_boost and count > 1:
        anchors = torch.zeros_like(budgets, dtype=torch.bool)
        anchors[[0, count - 1, int(relevance.argmax())]] = True
        want = (patches - budgets).clamp_max(END_BOOST) * anchors
        spare = (budgets - plan.context) * ~anchors
        moved = want.sum().minimum(spare.sum())
        budgets += fill(want.double(), moved, want) - fill(spare.double(), moved, spare)
    return budgets, budgets.cumsum(0) - budgets
