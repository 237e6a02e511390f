"""How much of each video to keep, and what was kept."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..selection import Method, Selection, check_backend, check_budget, resolve_method, select
from .adapter import Grid


@dataclass(frozen=True)
class Pruning:
    """The arguments of `select`, checked before any video is encoded."""

    keep: float | None
    max_tokens: int | None
    method: str | Method
    backend: str

    def __post_init__(self) -> None:
        check_budget(self.keep, self.max_tokens)
        check_backend(self.backend)
        resolve_method(self.method)

    def choose(self, video: Tensor, query: Tensor, grid: Grid) -> Selection:
        frames, patches, _ = video.shape
        if self.keep == 1 or (self.max_tokens or 0) >= frames * patches:
            roles = torch.ones(frames, patches, dtype=torch.uint8, device=video.device)
            indices = torch.arange(frames * patches, device=video.device)
            return Selection(indices, roles, roles.sum(1), "none")
        if video.dtype == torch.float64:
            video, query = video.float(), query.float()
        return select(
            video.detach(),
            query,
            self.keep,
            max_tokens=self.max_tokens,
            method=self.method,
            grid=grid,
            backend=self.backend,
        )


@dataclass(frozen=True)
class PrunedVideo:
    """What became of one video."""

    selection: Selection
    grid: Grid
    query: str
    row: int  # of the batch

    @property
    def tokens_total(self) -> int:
        return self.selection.roles.numel()

    @property
    def tokens_kept(self) -> int:
        return len(self.selection.indices)
