"""The selection in pure torch, batched over frames, to be read beside the paper."""

import torch

from .budgets import allocate
from .picking import pick
from .ranking import top_k
from .scoring import scan

__all__ = ["allocate", "details", "pick", "scan", "top_k", "why_unavailable"]


def why_unavailable(device: torch.device) -> str | None:
    return "tensors on the meta device hold no values" if device.type == "meta" else None


def details(device: torch.device) -> str:
    return "pure torch"
