"""The contract between `select` and a method."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor


class Request(NamedTuple):
    """One call of `select`, checked."""

    video: Tensor  # [T, P, D]
    query: Tensor  # [N, D]
    total: int  # tokens to keep
    grid: tuple[int, int] | None
    backend: str  # a back end that can run, never "auto"


class Selection(NamedTuple):
    """The tokens kept, on the video's device."""

    indices: Tensor  # int64 [K], ascending, t * P + p
    roles: Tensor  # uint8 [T, P]: 0 dropped, 1 context, 2 object, 3 motion
    budgets: Tensor  # int64 [T], tokens kept in each frame
    backend: str  # the back end that ran

    @staticmethod
    def from_roles(roles: Tensor, request: Request) -> "Selection":
        """From [T, P] roles, or a mask (all context), that keep `request.total` tokens."""
        indices = torch.nonzero_static(roles.flatten(), size=request.total)[:, 0]
        return Selection(indices, roles.to(torch.uint8), (roles != 0).sum(1), request.backend)


class Method(ABC):
    """A way to choose tokens. Subclasses are frozen dataclasses that hold its settings."""

    @property
    def fills_every_frame(self) -> bool:
        """Whether each frame keeps a token, so that the total is at least T."""
        return True

    @abstractmethod
    def run(self, request: Request) -> Selection: ...
