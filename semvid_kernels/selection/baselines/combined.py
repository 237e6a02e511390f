"""One method's frame budgets with another's picks, as in the paper's Table 3."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..method import Method, Request, Selection
from ..semvid import PRESETS, SemVID
from ..steps import scan
from .base import Baseline
from .evs import EVS
from .fastvid import FastVID
from .random import Random
from .relevance import Relevance
from .stride import Stride
from .vidcom2 import VidCom2

SINGLE_BASELINES: dict[str, Baseline] = {
    "random": Random(),
    "stride": Stride(),
    "relevance": Relevance(),
    "evs": EVS(),
    "vidcom2": VidCom2(),
    "fastvid": FastVID(),
}


@dataclass(frozen=True)
class Uniform:
    """A budget rule only: the same for each frame, with the remainder on the first ones."""

    @property
    def fills_every_frame(self) -> bool:
        return True

    def analyse(self, request: Request) -> None:
        return None

    def budgets(self, request: Request, analysis: None) -> Tensor:
        frames = len(request.video)
        each, remainder = divmod(request.total, frames)
        return each + (torch.arange(frames, device=request.video.device) < remainder).long()


_PICKING_RULES = {**PRESETS, **SINGLE_BASELINES}
_BUDGET_RULES = {"uniform": Uniform(), **_PICKING_RULES}


@dataclass(frozen=True, init=False)
class Combined(Method):
    """Each rule is a method's name or its settings; `budgets` may also be "uniform"."""

    budgets: SemVID | Baseline | Uniform
    picks: SemVID | Baseline

    def __init__(
        self, budgets: str | SemVID | Baseline | Uniform, picks: str | SemVID | Baseline
    ) -> None:
        object.__setattr__(self, "budgets", _resolve("budgets", budgets, _BUDGET_RULES))
        object.__setattr__(self, "picks", _resolve("picks", picks, _PICKING_RULES))

    @property
    def fills_every_frame(self) -> bool:
        return self.budgets.fills_every_frame

    def run(self, request: Request) -> Selection:
        budgets = self.budgets.budgets(request, _analyse(self.budgets, request))
        return self.picks.pick(request, _analyse(self.picks, request), budgets)


def _resolve(name: str, rule: Any, known: dict[str, Any]) -> Any:
    if isinstance(rule, str) and rule in known:
        return known[rule]
    if isinstance(rule, (Baseline, *map(type, known.values()))):
        return rule
    raise ValueError(
        f"{name} must be one of {', '.join(known)}, or the settings of one; got {rule!r}"
    )


def _analyse(rule: SemVID | Baseline | Uniform, request: Request) -> Any:
    if isinstance(rule, SemVID):
        return scan(request.video, request.query, method=rule, backend=request.backend)
    return rule.analyse(request)
