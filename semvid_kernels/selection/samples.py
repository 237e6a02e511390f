"""Seeded inputs that behave like a vision tower's output, for self-checks and benchmarks."""

import torch
from torch import Tensor


def sample_inputs(
    shape: tuple[int, int, int],
    query_length: int = 12,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
    seed: int = 0,
) -> tuple[Tensor, Tensor]:
    """A [T, P, D] video and an [N, D] query.

    Tokens share a common direction, fall into regions, vary in length and drift over time. Plain
    noise has none of this, and so spares MMR most of its work.
    """
    frames, patches, width = shape
    generator = torch.Generator().manual_seed(seed)

    def noise(*size: int) -> Tensor:
        return torch.randn(size, generator=generator).to(device)

    regions = noise(patches // 8 + 1, width) + 0.7 * noise(width)
    layout = regions[noise(patches).argsort() // 8]
    lengths = (0.25 * noise(patches, 1)).exp()
    fresh = noise(2 * patches + frames, width)  # each frame takes its own mix of these rows
    detail = noise(patches, width)
    video = torch.empty(shape, dtype=dtype, device=device)
    for frame in video:
        moved = (2 * noise(patches, 1) + noise(1) - 1).sigmoid()
        detail = (1 - moved**2).sqrt() * detail + moved * fresh[
            noise(len(fresh)).argsort()[:patches]
        ]
        frame.copy_(lengths * (layout + 0.7 * detail))
    return video, (noise(query_length, width) + 0.3 * noise(width)).to(dtype)


def squarest_grid(patches: int) -> tuple[int, int]:
    rows = max(rows for rows in range(1, int(patches**0.5) + 1) if patches % rows == 0)
    return rows, patches // rows
