"""`select` as one operator, so that torch.compile keeps it whole in its graph."""

import torch
from torch import Tensor

from ..backends import choose_backend
from .api import run_checked
from .checks import token_total
from .method import Method, Selection
from .registry import resolve_method
from .semvid import SemVID


def select_in_graph(
    video: Tensor,
    query: Tensor,
    keep: float | None,
    max_tokens: int | None,
    method: str | SemVID,
    grid: tuple[int, int] | None,
    backend: str,
) -> Selection:
    name, fractions, integers = (method, [], []) if isinstance(method, str) else _flatten(method)
    backend = _backend_name(backend, video.device)
    arguments = (keep, max_tokens, name, fractions, integers, grid and list(grid), backend)
    indices, roles, budgets = _select(video.detach(), query.detach(), *arguments)
    return Selection(indices, roles, budgets, backend)


@torch.compiler.assume_constant_result
def _backend_name(name: str, device: torch.device) -> str:
    return choose_backend(name, device)[0]


def _flatten(method: SemVID) -> tuple[str, list[float], list[int]]:
    """An operator takes no objects. The name is the recipe's, and 0 stands for no `pool_above`."""
    ratio = method.alpha if method.object_ratio is None else method.object_ratio
    fractions = [float(value) for value in (method.alpha, ratio, method.mmr_lambda, method.beta)]
    switches = [int(method.smoothing), int(method.end_boost), int(method.corners)]
    return method.recipe, fractions, [method.context, method.pool_above or 0, *switches]


def _unflatten(name: str, fractions: list[float], integers: list[int]) -> Method:
    if not fractions:
        return resolve_method(name)
    alpha, ratio, mmr_lambda, beta = fractions
    context, pool_above, smoothing, end_boost, corners = integers
    return SemVID(
        recipe="released" if name == "released" else "paper",
        alpha=alpha,
        object_ratio=ratio,
        mmr_lambda=mmr_lambda,
        beta=beta,
        context=context,
        pool_above=pool_above or None,
        smoothing=bool(smoothing),
        end_boost=bool(end_boost),
        corners=bool(corners),
    )


@torch.library.custom_op("semvid_kernels::select", mutates_args=())
def _select(
    video: Tensor,
    query: Tensor,
    keep: float | None,
    max_tokens: int | None,
    name: str,
    fractions: list[float],
    integers: list[int],
    grid: list[int] | None,
    backend: str,
) -> tuple[Tensor, Tensor, Tensor]:
    method, sides = _unflatten(name, fractions, integers), (grid[0], grid[1]) if grid else None
    result = run_checked(video, query, keep, max_tokens, method, sides, backend)
    return result.indices.contiguous(), result.roles.contiguous(), result.budgets.contiguous()


@_select.register_fake
def _select_shapes(
    video: Tensor,
    query: Tensor,
    keep: float | None,
    max_tokens: int | None,
    name: str,
    fractions: list[float],
    integers: list[int],
    grid: list[int] | None,
    backend: str,
) -> tuple[Tensor, Tensor, Tensor]:
    frames, patches, _ = video.shape
    # Settings may be symbolic here, so no SemVID can be built from them.
    fills = integers[0] > 0 if fractions else resolve_method(name).fills_every_frame
    total = torch.sym_max(token_total(frames, patches, keep, max_tokens), frames if fills else 1)
    return (
        video.new_empty(total, dtype=torch.int64),
        video.new_empty((frames, patches), dtype=torch.uint8),
        video.new_empty(frames, dtype=torch.int64),
    )
