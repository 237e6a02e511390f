"""`VideoModel`: a model and its processor, for asking about videos without writing model code."""

import math
import warnings
import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..selection.checks import check_integer, check_size
from .adapter import Clip, Pixels
from .chat import Chat
from .encoded import EncodedVideo
from .host import on_host
from .query import check_text
from .registry import make_adapter
from .runner import Runner
from .stopwatch import Stopwatch
from .vision import Progress, encode_clip

MAX_VIDEO_TOKENS = 16384


class VideoModel:
    def __init__(self, model: Any, processor: Any) -> None:
        self.model = model
        self.processor = processor
        self._adapter = make_adapter(model, processor)
        config = self._adapter.model.config
        self.name: str = config.name_or_path or config.model_type
        self.merged_frames: int = self._adapter.merged_frames  # behind each frame of tokens
        self._runner = Runner(model, self._adapter)
        weakref.finalize(self._runner, self._runner.feeder.hook.remove)

    @property
    def max_side(self) -> int:
        """The largest frame side worth decoding."""
        return self.max_side_for(1)

    def max_side_for(self, frames: int, max_video_tokens: int = MAX_VIDEO_TOKENS) -> int:
        """The same for a video of `frames` frames, which is less if they must share the budget."""
        return self._adapter.max_side(max(1, max_video_tokens // self._token_frames(frames)))

    def max_frames(self, max_video_tokens: int = MAX_VIDEO_TOKENS) -> int:
        """The most frames that `encode` uses."""
        check_integer("max_video_tokens", max_video_tokens, 1)
        frames = self._adapter.max_frames(max_video_tokens)
        if frames < 1:
            raise ValueError(f"max_video_tokens is {max_video_tokens}, less than one frame takes")
        return frames * self._adapter.merged_frames

    def token_shape(
        self, frames: int, height: int, width: int, max_video_tokens: int = MAX_VIDEO_TOKENS
    ) -> tuple[int, int, int]:
        """The (token frames, rows, columns) that `encode` makes of such a video."""
        for name, size in (("frames", frames), ("height", height), ("width", width)):
            check_integer(name, size, 1)
        count = self._token_frames(min(frames, self.max_frames(max_video_tokens)))
        return count, *self._adapter.frame_grid(height, width, max_video_tokens // count, count)

    def count_tokens(
        self, frames: int, height: int, width: int, max_video_tokens: int = MAX_VIDEO_TOKENS
    ) -> int:
        """The tokens of such a video before pruning, without encoding it."""
        return math.prod(self.token_shape(frames, height, width, max_video_tokens))

    @on_host()
    def complete(self, prompt: str, max_new_tokens: int = 128) -> str:
        """The greedy reply to a message without a video."""
        chat = Chat.text_only(self._adapter, self._runner.queries)
        question = chat.question_ids(check_text("prompt", prompt), self._runner.queries)
        ids = torch.tensor([chat.head + question + chat.tail])
        positions = self._adapter.positions(ids, torch.ones_like(ids, dtype=torch.bool), {})
        return self._runner.generate(ids, positions, None, max_new_tokens)[0]

    @torch.no_grad()
    @on_host()
    def encode(
        self,
        frames: Any,
        times: Any = None,
        *,
        duration: float | None = None,
        max_video_tokens: int = MAX_VIDEO_TOKENS,
        progress: Progress | None = None,
    ) -> EncodedVideo:
        """Run the vision tower once, for any number of questions.

        Args:
            frames: uint8 [T, H, W, 3], or an object with `frames` and `times` such as a `Video`.
            times: each frame's time in seconds, ascending.
            duration: of the whole video. The default is the object's, or else the last time.
            max_video_tokens: Qwen's frames shrink to fit this; other models use fewer frames.
            progress: called with the token frames done and their total, after each chunk.
        """
        if times is None and hasattr(frames, "times"):
            duration = getattr(frames, "duration", None) if duration is None else duration
            frames, times = frames.frames, frames.times
        frames, times, duration = _check_video(frames, times, duration)
        adapter, stopwatch = self._adapter, Stopwatch(self._adapter.model.device)
        used = np.arange(len(frames))
        if len(used) > (most := self.max_frames(max_video_tokens)):
            warnings.warn(
                f"{len(used)} frames are more than the model or max_video_tokens allows; "
                f"using {most}, spread evenly",
                stacklevel=4,
            )
            used = np.linspace(0, len(used) - 1, most).round().astype(np.int64)
        _, height, width, _ = frames.shape
        count, rows, columns = self.token_shape(len(used), height, width, max_video_tokens)
        grid, merged = (rows, columns), self.merged_frames
        check_size("video", count, rows * columns)

        def pixels(start: int, stop: int) -> Pixels:
            chunk = torch.as_tensor(frames[used[start * merged : stop * merged]])
            return adapter.preprocess(chunk.permute(0, 3, 1, 2), grid)

        clip = Clip(count, grid, pixels)
        chat = Chat.with_video(adapter, self._runner.queries, clip, times[used].tolist(), duration)
        features = encode_clip(adapter, clip, progress, stopwatch)
        first = used[::merged]
        return EncodedVideo(
            self._runner, chat, clip, features, first, times[first], duration, stopwatch.seconds
        )

    def _token_frames(self, frames: int) -> int:
        return max(1, math.ceil(frames / self._adapter.merged_frames))


def _check_video(frames: Any, times: Any, duration: float | None) -> tuple[Any, np.ndarray, float]:
    frames = frames if isinstance(frames, Tensor) else np.asarray(frames)
    is_bytes = frames.dtype == (torch.uint8 if isinstance(frames, Tensor) else np.uint8)
    if not is_bytes or frames.ndim != 4 or frames.shape[-1] != 3 or 0 in frames.shape:
        raise ValueError(
            "frames must be uint8 [T, H, W, 3] with no empty axis, or a Video from read_video; "
            f"got {frames.dtype} {list(frames.shape)}"
        )
    if times is None:
        raise ValueError("times must be given with frames, in seconds")
    times = np.asarray(times.cpu() if isinstance(times, Tensor) else times, dtype=np.float64)
    if times.shape != (len(frames),):
        raise ValueError(f"times has shape {list(times.shape)} for {len(frames)} frames")
    if not np.isfinite(times).all() or (np.diff(times, prepend=0) < 0).any():
        raise ValueError("times must be finite, ascending and not negative")
    if duration is not None and not 0 <= duration < math.inf:
        raise ValueError(f"duration must be finite and not negative, got {duration}")
    return frames, times, float(times[-1] if duration is None else duration)
