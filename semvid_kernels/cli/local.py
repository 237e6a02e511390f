"""Questions put to a model on this machine."""

import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..keyframes import Frames
from ..models import EncodedVideo, ModelUnavailableError, default_model, load
from ..models.registry import make_adapter
from ..models.video_model import MAX_VIDEO_TOKENS
from ..selection import resolve_method
from .console import counted, quiet_loading, stage
from .results import Run, View


@dataclass(frozen=True)
class _Encoding:
    video: EncodedVideo
    view: View
    times: list[float]


class LocalModel:
    def __init__(self, args: Namespace, selection: dict[str, Any]) -> None:
        self.name = args.model or default_model(args.device)
        self._selection, self._max_new_tokens = selection, args.max_new_tokens
        try:
            with stage(f"Loading {self.name}"), quiet_loading(reports=True):
                self._model = load(self.name, device=args.device)
        except ModelUnavailableError as error:
            raise OSError(f"{str(error).rstrip('.')}. Name another with --model") from error
        self._adapter = make_adapter(self._model.model, self._model.processor)
        self.merged_frames = self._adapter.merged_frames
        self.max_frames = self._model.max_frames()
        self.complete = self._model.complete

    def max_side(self, frames: int) -> int:
        return self._model.max_side_for(frames)

    def encode(self, frames: Frames) -> _Encoding:
        limit, needed = self._selection["max_tokens"], self._token_frames(frames)
        if limit and limit < needed and resolve_method(self._selection["method"]).fills_every_frame:
            raise ValueError(f"--max-tokens must be at least {needed}, one for each frame")
        label = f"Encoding {counted(len(np.unique(frames.times)), 'frame')}"
        with stage(label) as progress:
            video = self._model.encode(frames, progress=progress)
        view = View(frames.frames[video.frame_indices], video.times, video.grid)
        seen = frames.times if len(frames) <= self.max_frames else video.times
        return _Encoding(video, view, np.unique(seen).tolist())

    def answer(
        self, encoding: _Encoding, prompt: str, query: str, *, grounding: bool, pruned: bool
    ) -> Run:
        put = encoding.video.ground if grounding else encoding.video.ask
        selection = self._selection if pruned else {"keep": 1}
        answer = put(prompt, query=query, max_new_tokens=self._max_new_tokens, **selection)
        return Run(
            answer.text,
            encoding.times,
            answer.tokens_kept,
            answer.backend,
            encoding.video.seconds | answer.seconds,
            answer.span,
            encoding.view,
            answer.selection.roles,
        )

    def unpruned_tokens(self, frames: Frames, run: Run, prompt: str) -> tuple[int | None, bool]:
        """The video tokens that all of `frames` would make, and that this is no estimate."""
        count = self._token_frames(frames)
        height, width = frames.frames.shape[1:3]
        grid = self._adapter.frame_grid(height, width, MAX_VIDEO_TOKENS // count, count)
        return count * math.prod(grid), False

    def _token_frames(self, frames: Frames) -> int:
        return math.ceil(min(len(frames), self.max_frames) / self.merged_frames)
