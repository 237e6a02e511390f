"""Run the vision tower over a video in chunks, so that its peak memory is that of one chunk."""

from collections.abc import Callable

import torch
from torch import Tensor

from .adapter import Adapter, Clip
from .stopwatch import Stopwatch

# The tower's tokens in one chunk: enough to fill an accelerator, or few enough for a CPU's cache.
ACCELERATOR_CHUNK = 16384
CPU_CHUNK = 2048

Progress = Callable[[int, int], object]  # token frames done, and their total


def encode_clip(
    adapter: Adapter,
    clip: Clip,
    progress: Progress | None = None,
    stopwatch: Stopwatch | None = None,
) -> Tensor:
    """[levels, T * P + n, D]: the features of all frames, then of the adapter's trailer."""
    chunk = CPU_CHUNK if adapter.model.device.type == "cpu" else ACCELERATOR_CHUNK
    step = max(1, chunk // (clip.patches * adapter.patches_per_token))
    trailer = adapter.trailer()
    features = torch.empty(0)
    for start in range(0, clip.frames, step):
        stop = min(start + step, clip.frames)
        pixels = adapter.on_device(clip.pixels(start, stop))
        if stopwatch:
            stopwatch.lap("preprocess")
        part = adapter.embed_video(pixels)
        if start == 0:
            features = part.new_empty(len(part), clip.tokens + len(trailer), part.shape[-1])
            features[:, clip.tokens :] = trailer
        features[:, start * clip.patches : stop * clip.patches] = part
        if stopwatch:
            stopwatch.lap("vision")
        if progress:
            progress(stop, clip.frames)
    return features


def frame_tokens(features: Tensor, clip: Clip) -> Tensor:
    """The [T, P, D] view of `encode_clip`'s result that selection looks at."""
    return features[0, : clip.tokens].unflatten(0, (clip.frames, clip.patches))
