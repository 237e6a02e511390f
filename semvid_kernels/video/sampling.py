"""Choose frames by their times. Every function returns frame numbers."""

import numpy as np

_EARLY_SECONDS = 0.02  # a time this little before a frame means that frame: times get rounded


def frames_at(frame_times: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The frame on screen at each time."""
    shown = np.maximum(np.searchsorted(frame_times, times, side="right") - 1, 0)
    following = np.minimum(shown + 1, len(frame_times) - 1)
    wait = frame_times[following] - times
    return np.where(wait < np.minimum(_EARLY_SECONDS, times - frame_times[shown]), following, shown)


def spread(times: np.ndarray, count: int) -> np.ndarray:
    """`count` distinct frames, evenly spaced in time from the first to the last."""
    if count >= len(times):
        return np.arange(len(times))
    marks = np.linspace(times[0], times[-1], count) if count > 1 else times[[0, -1]].mean()[None]
    steps = np.arange(count)
    # Where a pause puts several marks on one frame, move them on to its neighbours.
    slack = np.maximum.accumulate(frames_at(times, marks) - steps)
    return np.minimum(slack, len(times) - count) + steps


def sample(
    frame_times: np.ndarray, start: float, end: float, fps: float | None, max_frames: int | None
) -> np.ndarray:
    """Distinct frames of [start, end): `fps` a second (None: all), `max_frames` at most."""
    first = int(frames_at(frame_times, np.array([start]))[0])
    times = frame_times[first : max(first + 1, int(np.searchsorted(frame_times, end)))]
    chosen = np.arange(len(times))
    if fps is not None:
        # Only the ticks on either side of a frame can choose it, however high the rate.
        near = np.floor((times - start) * fps)
        ticks = start + np.unique(np.maximum(np.r_[0, near, near + 1], 0)) / fps
        chosen = np.unique(frames_at(times, ticks[(ticks < end - 1e-9) | (ticks == start)]))
    if max_frames is not None and len(chosen) > max_frames:
        chosen = spread(times, max_frames)
    return first + chosen
