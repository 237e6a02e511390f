"""Compares a selection with the float64 loop, allowing a difference only at a shown near-tie."""

import math
from collections import defaultdict

import torch

import semvid_kernels as sk
from benchmarks.frame_loop import Ranker, select_by_loop
from semvid_kernels.selection import resolve_method

NEAR_TIE = 4e-6  # about 30 float32 roundings of a score near 1


class MarginRanker(Ranker):
    """Notes the narrowest decision among the budgets (key None) and within each frame."""

    def __init__(self):
        self.frame, self.margins = None, defaultdict(lambda: math.inf)

    def start_frame(self, frame):
        self.frame = frame

    def note(self, margin):
        self.margins[self.frame] = min(self.margins[self.frame], margin)

    def largest(self, scores, count, excluded=()):
        rivals = sorted(
            (s for i, s in enumerate(scores.tolist()) if i not in excluded), reverse=True
        )
        if 0 < count < len(rivals):
            last_in, first_out = rivals[count - 1 : count + 1]
            if last_in or first_out:  # exact zeros tie in any precision, and leave no excuse
                self.note((last_in - first_out) / max(1, abs(last_in)))
        return super().largest(scores, count, excluded)

    def share(self, weights, total):
        shares = super().share(weights, total)
        if total and isinstance(weights[0], float) and sum(weights) >= 1e-8:
            # Moving a token from i to j is as good when their roundings differ by a whole token.
            rounding = [s - total * w / sum(weights) for s, w in zip(shares, weights, strict=True)]
            self.note((1 - max(rounding) + min(rounding)) * min(1, sum(weights)) / total)
        return shares


def assert_well_formed(selection, total):
    indices, roles, budgets, _ = selection
    assert (indices.dtype, roles.dtype, budgets.dtype) == (torch.int64, torch.uint8, torch.int64)
    assert len(indices) == total
    assert roles.max() <= 3
    assert torch.equal(indices, roles.flatten().nonzero()[:, 0])
    assert torch.equal(budgets, (roles != 0).sum(1))


def assert_matches_loop(video, query, total, method, backend, grid=None):
    """Returns the selection, and how many frames a near-tie excused."""
    selection = sk.select(video, query, None, method, grid, backend, max_tokens=total)
    assert_well_formed(selection, total)
    ranker, roles = MarginRanker(), selection.roles.cpu()
    video, query = video.detach().cpu(), query.detach().cpu()
    expected = select_by_loop(
        video, query, total, resolve_method(method), grid, ranker, torch.float64
    )
    differing = (roles != expected).any(1).nonzero()[:, 0].tolist()
    for frame in differing:
        same_budget = roles[frame].count_nonzero() == expected[frame].count_nonzero()
        margin = ranker.margins[frame if same_budget else None]
        assert margin < NEAR_TIE, (
            f"frame {frame} differs, though its closest decision has a margin of {margin:.1e}:\n"
            f"{roles[frame].tolist()}\n{expected[frame].tolist()}"
        )
    return selection, len(differing)
