"""The back ends, and which of them can run where."""

from functools import cache
from importlib import import_module
from typing import cast

import torch

from .interface import Backend

BACKENDS = ("triton", "cpu", "reference")  # fastest first


@cache
def why_unavailable(name: str, device: torch.device) -> str | None:
    """None if the back end can run on tensors of `device`, else the reason."""
    try:
        module = import_module(f"{__name__}.{name}")
    except ImportError as error:
        return f"Triton is missing or does not load ({error})" if name == "triton" else str(error)
    return module.why_unavailable(device)


@cache
def choose_backend(name: str, device: torch.device) -> tuple[str, Backend]:
    """The named back end, or for "auto" the fastest that can run."""
    if name == "auto":
        # Triton's interpreter accepts CPU tensors, but is never the fastest.
        fast = "triton" if device.type == "cuda" else "cpu"
        name = "reference" if why_unavailable(fast, device) else fast
    elif reason := why_unavailable(name, device):
        raise RuntimeError(f"backend={name!r} cannot run: {reason}")
    return name, cast(Backend, import_module(f"{__name__}.{name}"))
