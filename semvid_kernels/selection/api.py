"""`select`: check the arguments, then run the method on a back end."""

import torch
from torch import Tensor

from ..backends import choose_backend
from . import checks
from .method import Method, Request, Selection
from .registry import resolve_method
from .semvid import SemVID


def select(
    video: Tensor,
    query: Tensor,
    keep: float | None = None,
    method: str | Method = "semvid",
    grid: tuple[int, int] | None = None,
    backend: str = "auto",
    *,
    max_tokens: int | None = None,
) -> Selection:
    """Choose the tokens of `video` that matter for `query`.

    Args:
        video: [T, P, D] tokens, in float32, float16 or bfloat16, with any strides.
        query: [N, D] or [D], in any of those types, on the same device.
        keep: the fraction of tokens to keep, 0.125 by default.
        method: a name in `METHODS`, or settings such as `SemVID(alpha=0.4)`.
        grid: (rows, columns) of a frame, for methods that look at places.
        backend: "auto", "triton", "cpu" or "reference". All pick the same tokens.
        max_tokens: a number of tokens to keep, in place of `keep`.
    """
    checks.check_video(video)
    query = checks.check_query(query, video)
    checks.check_budget(keep, max_tokens)
    checks.check_backend(backend)
    grid = checks.check_grid(grid, video.shape[1])
    settings = resolve_method(method)
    if torch.compiler.is_compiling() and isinstance(method, (str, SemVID)):
        # Only here, since dispatching an operator costs more than a small kernel.
        from .compiled import select_in_graph

        return select_in_graph(video, query, keep, max_tokens, method, grid, backend)
    return run_checked(video, query, keep, max_tokens, settings, grid, backend)


def run_checked(
    video: Tensor,
    query: Tensor,
    keep: float | None,
    max_tokens: int | None,
    method: Method,
    grid: tuple[int, int] | None,
    backend: str,
) -> Selection:
    frames, patches, _ = video.shape
    total = int(checks.token_total(frames, patches, keep, max_tokens))
    least = frames if method.fills_every_frame else 1
    total = checks.raise_to_least(total, least, keep, max_tokens)
    backend, _ = choose_backend(backend, video.device)
    return method.run(Request(video, query, total, grid, backend))
