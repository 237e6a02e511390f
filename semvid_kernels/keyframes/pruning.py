"""`prune_frames`: check the input, get features, cluster."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .clustering import RULES, Keyframes, cluster_frames

if TYPE_CHECKING:
    from .encoders import FrameEncoder

DEFAULT_ENCODERS = ("microsoft/resnet-50", "openai/clip-vit-base-patch32")
MAX_FRAMES = 4096  # clustering holds a few T x T arrays


def prune_frames(
    frames: Any,
    times: Any,
    scores: Any = None,
    *,
    encoders: "str | Sequence[str] | FrameEncoder" = DEFAULT_ENCODERS,
    rule: str = "guarded",
    features: Any = None,
    beta: float = 0.9,
    unrelated: float | None = None,
    duration: float | None = None,
) -> Keyframes:
    """Adaptive Frame-Pruning: cluster near-copy frames and keep one of each cluster.

    Args:
        frames: uint8 RGB frames [T, H, W, 3], or a list of such images. None with `features`.
        times: each frame's time in seconds, in any order.
        scores: each frame's relevance. A cluster keeps its best frame, or without them its medoid.
        encoders: one or two vision models (hub ids or folders), or a loaded `FrameEncoder`.
        rule: "guarded" keeps every scene and every odd frame; "paper" is the printed rule.
        features: [T, D], used in place of running the encoders.
        beta: the weight of looks, against time, in the distance between two frames.
        unrelated: the cosine distance between unrelated pictures, which scales the guard.
            By default it is measured on the encoders, or estimated from `features`.
        duration: the video's length in seconds. If given, later times are refused.
    """
    if rule not in RULES:
        raise ValueError(f"unknown rule {rule!r}: choose {' or '.join(RULES)}")
    if not 0 <= beta <= 1:
        raise ValueError(f"beta must be from 0 to 1, not {beta}")
    if unrelated is not None and not 0 < unrelated <= 2:
        raise ValueError(f"unrelated is a cosine distance, above 0 and at most 2, not {unrelated}")
    if frames is None and features is None:
        raise ValueError("give frames or features")

    times = _numbers("times", times, dimensions=1)
    check_frame_count(len(times))
    _check_times(times, duration)
    if scores is not None:
        scores = _numbers("scores", scores, dimensions=1)
    if features is not None:
        features = _numbers("features", features, dimensions=2)
    for name, values in (("frames", frames), ("scores", scores), ("features", features)):
        if values is not None and len(values) != len(times):
            raise ValueError(
                f"{len(values)} {name} but {len(times)} times: give one for each frame"
            )

    if features is None:
        from .encoders import as_encoder

        frames = check_frames(frames)
        encoder = as_encoder(encoders)
        features = encoder.encode(frames)
        if rule == "guarded" and unrelated is None:
            unrelated = encoder.unrelated_distance(features)
    elif not features.any(axis=1).all():
        raise ValueError(f"the features of frame {features.any(axis=1).argmin()} are all zero")
    return cluster_frames(features, times, scores, rule, beta, unrelated)


def check_frame_count(count: int) -> None:
    if not 1 <= count <= MAX_FRAMES:
        raise ValueError(f"frame pruning takes 1 to {MAX_FRAMES} frames, not {count}")


def check_frames(frames: Any) -> np.ndarray:
    """Take an array, a tensor, or a list of arrays or PIL images."""
    if hasattr(frames, "detach"):
        frames = frames.detach().cpu().numpy()
    try:
        array = np.asarray(frames)
    except ValueError:
        raise ValueError("frames must all have the same size") from None
    if array.dtype != np.uint8 or array.ndim != 4 or array.shape[3] != 3 or not array.size:
        raise ValueError(
            f"frames must be uint8 RGB of shape [T, H, W, 3], not {array.dtype} {list(array.shape)}"
        )
    return array


def _check_times(times: np.ndarray, duration: float | None) -> None:
    if times.min() < 0:
        raise ValueError(f"time {times.min():g} s is before the start of the video")
    if duration is not None and times.max() > duration:
        raise ValueError(f"time {times.max():g} s is after the end of the video ({duration:g} s)")


def _numbers(name: str, values: Any, dimensions: int) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor, on any device and of any type
        values = values.detach().cpu().double().numpy()
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != dimensions:
        shape = "[T]" if dimensions == 1 else "[T, D]"
        raise ValueError(f"{name} must have the shape {shape}, not {list(array.shape)}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but there is a NaN or an infinity")
    return array
