"""Questions put to a model on this machine."""

import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from ..keyframes import Frames
from ..models import EncodedVideo, ModelUnavailableError, VideoModel, default_model, load
from ..selection import resolve_method
from .console import counted, quiet_loading, stage
from .results import Run, View


@dataclass(frozen=True)
class _Encoding:
    video: EncodedVideo
    view: View | None
    times: list[float]


def load_model(name: str | None, device: str | None, dtype: str | None = None) -> VideoModel:
    try:
        with quiet_loading(reports=True):
            return load(name, device=device, dtype=dtype)
    except ModelUnavailableError as error:
        raise OSError(f"{str(error).rstrip('.')}. Name another with --model") from error


class LocalModel:
    def __init__(self, args: Namespace, selection: dict[str, Any]) -> None:
        self.name = args.model or default_model(args.device)
        self._args, self._selection = args, selection
        with stage(f"Loading {self.name}"):
            self._model = load_model(self.name, args.device)
        self.merged_frames = self._model.merged_frames
        self.max_frames = self._model.max_frames()
        self.complete = self._model.complete

    def max_side(self, frames: int) -> int:
        return self._model.max_side_for(frames)

    def encode(self, frames: Frames) -> _Encoding:
        _check_max_tokens(self._args, self._model, len(frames))
        label = f"Encoding {counted(len(np.unique(frames.times)), 'frame')}"
        with stage(label) as progress:
            video = self._model.encode(frames, progress=progress)
        view = None
        if self._args.overlay or self._args.report:  # each result holds on to its view
            view = View(frames.frames[video.frame_indices], video.times, video.grid)
        seen = frames.times if len(frames) <= self.max_frames else video.times
        return _Encoding(video, view, np.unique(seen).tolist())

    def answer(
        self, encoding: _Encoding, prompt: str, query: str, *, grounding: bool, pruned: bool
    ) -> Run:
        put = encoding.video.ground if grounding else encoding.video.ask
        selection = self._selection if pruned else {"keep": 1}
        answer = put(prompt, query=query, max_new_tokens=self._args.max_new_tokens, **selection)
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
        return self._model.count_tokens(*frames.frames.shape[:3]), False


def check_max_tokens(args: Namespace, frames: int) -> None:
    """Before the weights load: the model's settings tell how many frames it merges and takes."""
    if args.max_tokens is None or args.max_tokens >= frames:
        return
    name = args.model or default_model(args.device)
    try:
        with quiet_loading(), torch.device("meta"):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            shell = AutoModelForImageTextToText.from_config(config, trust_remote_code=False)
        model = VideoModel(shell, AutoProcessor.from_pretrained(name, trust_remote_code=False))
    except (OSError, ValueError):
        return  # loading the model will say why
    _check_max_tokens(args, model, frames)


def _check_max_tokens(args: Namespace, model: VideoModel, frames: int) -> None:
    needed = math.ceil(min(frames, model.max_frames()) / model.merged_frames)
    if (args.max_tokens or needed) < needed and resolve_method(args.method).fills_every_frame:
        raise ValueError(
            f"--max-tokens must be at least {needed} for {frames} frames, or one would be left "
            "with no token: raise it, or lower --frames"
        )
