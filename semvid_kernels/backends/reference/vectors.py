"""Precision, normalisation and chunking, shared by the steps that read the video."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.linalg import vector_norm

from ..interface import MAX_NORM, MIN_NORM, scratch_limit


def working_dtype(device: torch.device) -> torch.dtype:
    """float32, unless the program has let torch round its float32 products (TF32, bfloat16)."""
    library = {"cuda": torch.backends.cuda, "cpu": torch.backends.mkldnn}.get(device.type)
    exact = library is None or library.matmul.fp32_precision in ("none", "ieee")
    return torch.float32 if exact else torch.float64


def widen(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """A working copy of [..., D] with vectors that are not finite zeroed, and which are finite."""
    dtype = working_dtype(vectors.device)
    wide = vectors.detach().to(dtype, copy=True, memory_format=torch.contiguous_format)
    finite = vector_norm(wide, dim=-1) < MAX_NORM
    wide[(~finite).nonzero(as_tuple=True)] = 0
    return wide, finite


def unit(vectors: Tensor) -> Tensor:
    return vectors / vector_norm(vectors, dim=-1, keepdim=True).clamp_min(MIN_NORM)


def frame_chunks(video: Tensor, values_per_token: int) -> Iterator[slice]:
    """Runs of frames whose working values take at most half of the scratch limit."""
    frames, patches, _ = video.shape
    frame_bytes = patches * values_per_token * working_dtype(video.device).itemsize
    step = max(1, scratch_limit(video) // (2 * frame_bytes))
    return (slice(start, min(start + step, frames)) for start in range(0, frames, step))
