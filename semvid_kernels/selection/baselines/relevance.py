"""The tokens of the whole video with the largest mean cosine to the query."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..method import Request
from ..steps import scan
from .base import Ranking


@dataclass(frozen=True)
class Relevance(Ranking):
    def analyse(self, request: Request) -> Tensor:
        scores = scan(request.video, request.query, backend=request.backend)
        return scores.relevance.where(scores.finite, torch.nan)
