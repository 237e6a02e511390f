"""The vectorised, threaded back end in csrc/cpu."""

import os
from functools import cache

import torch
from torch import Tensor

from .interface import Plan, Scores, empty_picks, empty_scores
from .native import address, describe_scores, describe_tokens, describe_top_k, extension

_native = extension()


def why_unavailable(device: torch.device) -> str | None:
    return None if device.type == "cpu" else f"it takes CPU tensors, and these are on {device}"


@cache
def instruction_set() -> str:
    """The fastest that this CPU runs, unless SEMVID_INSTRUCTION_SET names another."""
    available = _native.instruction_sets()
    chosen = os.environ.get("SEMVID_INSTRUCTION_SET") or available[0]
    if chosen not in available:
        raise ValueError(
            f"SEMVID_INSTRUCTION_SET is {chosen!r}; this CPU runs {', '.join(available)}"
        )
    return chosen


def details(device: torch.device) -> str:
    threads = torch.get_num_threads() if _native.threaded else "1 (built without OpenMP)"
    return f"{instruction_set()}, threads: {threads}"


def scan(video: Tensor, query: Tensor, plan: Plan) -> Scores:
    scores = empty_scores(video, len(query), plan)
    video, query = _dense_rows(video), _dense_rows(query)[None]
    _native.scan(
        describe_tokens(video),
        describe_tokens(query),
        plan,
        describe_scores(scores),
        instruction_set(),
        torch.get_num_threads(),
    )
    return scores


def allocate(frames: Tensor, patches: int, plan: Plan) -> tuple[Tensor, Tensor]:
    count = frames.shape[1]
    budgets, starts = (frames.new_empty(count, dtype=torch.int64) for _ in range(2))
    _native.allocate(address(frames), count, patches, plan, address(budgets), address(starts))
    return budgets, starts


def pick(
    video: Tensor, scores: Scores, budgets: Tensor, plan: Plan, taken: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    roles, motion_scores, motion_counts = empty_picks(video)
    if taken is None:
        roles.zero_()
    else:
        roles.copy_(taken)
    video = _dense_rows(video)
    _native.pick(
        describe_tokens(video),
        describe_scores(scores),
        address(budgets),
        plan,
        address(roles),
        address(motion_scores),
        address(motion_counts),
        instruction_set(),
        torch.get_num_threads(),
    )
    return roles, motion_scores, motion_counts


def top_k(scores: Tensor, counts: Tensor, roles: Tensor, starts: Tensor, indices: Tensor) -> None:
    _native.top_k(describe_top_k(scores, counts, roles, starts, indices), torch.get_num_threads())


def _dense_rows(tokens: Tensor) -> Tensor:
    return tokens if tokens.stride(-1) == 1 else tokens.detach().contiguous()
