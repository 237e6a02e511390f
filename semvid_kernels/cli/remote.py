"""Questions put to an endpoint. It has the methods of `LocalModel`."""

from time import perf_counter

from ..keyframes import Endpoint, Frames
from .results import Run

_MAX_SIDE = 768
_SIGNS_PER_TOKEN = 4


class RemoteModel:
    merged_frames = 1
    max_frames = 512  # a request of tens of megabytes

    def __init__(self, endpoint: Endpoint, max_new_tokens: int) -> None:
        self.name = endpoint.model
        self.complete = endpoint.complete
        self._endpoint, self._max_new_tokens = endpoint, max_new_tokens

    def max_side(self, frames: int) -> int:
        return _MAX_SIDE

    def encode(self, frames: Frames) -> Frames:
        if len(frames) > self.max_frames:
            raise ValueError(f"{len(frames)} frames are too many to send: lower --frames")
        return frames

    def answer(
        self, frames: Frames, prompt: str, query: str, *, grounding: bool, pruned: bool
    ) -> Run:
        start = perf_counter()
        reply = self._endpoint.ask(frames.frames, frames.times, prompt, self._max_new_tokens)
        seconds = {"request": perf_counter() - start}
        return Run(reply.text, frames.times.tolist(), reply.prompt_tokens, "endpoint", seconds)

    def unpruned_tokens(self, frames: Frames, run: Run, prompt: str) -> tuple[int | None, bool]:
        """The prompt tokens for all of `frames`, and whether that is an estimate.

        The server counts only what it was sent. Each frame left out is taken to cost as much as
        one that was sent.
        """
        left_out = len(frames) - len(run.times)
        if run.tokens is None or not left_out:
            return run.tokens, False
        per_frame = max(0, run.tokens - len(prompt) / _SIGNS_PER_TOKEN) / len(run.times)
        return run.tokens + round(left_out * per_frame), True
