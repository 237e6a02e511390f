"""Tokens drawn at random from the whole video."""

from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from ..checks import check_integer
from ..method import Request
from .base import Ranking, measure

_Bits = TypeVar("_Bits", int, Tensor)


@dataclass(frozen=True, kw_only=True)
class Random(Ranking):
    seed: int = 0
    """A seed draws the same tokens on every device, and leaves torch's own generators alone."""

    def __post_init__(self) -> None:
        check_integer("seed", self.seed, 0, 2**32 - 1)

    def analyse(self, request: Request) -> Tensor:
        finite = measure(request).finite
        places = torch.arange(finite.numel(), device=finite.device).view(finite.shape)
        draws = _scramble(_scramble(places + 1) ^ _scramble(int(self.seed)))
        return (draws >> 8).float().where(finite, torch.nan)  # float32 holds 24 bits exactly


def _scramble(bits: _Bits) -> _Bits:
    """A 32-bit xorshift-multiply hash, whose products fit in int64."""
    for _ in range(2):
        bits = (bits ^ (bits >> 16)) * 0x45D9F3B & 0xFFFFFFFF
    return bits ^ (bits >> 16)
