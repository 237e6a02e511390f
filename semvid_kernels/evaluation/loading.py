"""Group queries by the frames that they need, and decode one group ahead of the model."""

from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from time import perf_counter

from ..keyframes import Frames, SelectorRow
from ..models import VideoModel
from ..video import VideoInfo, probe_video
from .datasets import Example
from .protocol import FPS, MAX_FRAMES, Protocol
from .video_folder import VideoFolder, digest_video


@dataclass(frozen=True)
class Decoded:
    frames: Frames
    info: VideoInfo
    digest: str
    row: SelectorRow | None  # that the frames came from
    max_side: int
    seconds: float


class FrameLoader:
    def __init__(
        self,
        model: VideoModel,
        examples: Sequence[Example],
        folder: VideoFolder,
        protocol: Protocol,
        prunes_frames: bool,
    ) -> None:
        self._model, self._folder, self._protocol = model, folder, protocol
        self.plan, selector = protocol.frames, protocol.selector
        self._numbers = {example.id: number for number, example in enumerate(examples)}
        # A selector's file may hold graphs alone.
        self._selects_frames = any(row.has_frames for row in selector or ())
        if selector and selector.positional and len(selector) != len(examples):
            raise ValueError(
                f"{selector.path} has {len(selector)} rows for {len(examples)} annotations; "
                "it names no videos, so it needs one row for each"
            )
        if not (self._selects_frames or self.plan.rank_with):
            count, fps = self.plan.count or MAX_FRAMES, self.plan.fps
            if not prunes_frames:  # more would be decoded only to be dropped
                count = min(count, model.max_frames(protocol.max_video_tokens))
            self.plan = replace(self.plan, count=count, fps=fps if self.plan.count else fps or FPS)
        # What would fail every row fails here, once.
        _ = self.plan.ranker, prunes_frames and self.plan.encoder

    def selector_row(self, example: Example) -> SelectorRow | None:
        if (selector := self._protocol.selector) is None:
            return None
        if selector.positional:
            return selector[self._numbers[example.id]]
        return selector.find(example.video, example.query, example.options)

    def load(self, examples: Sequence[Example]) -> Iterator[tuple[list[Example], Future[Decoded]]]:
        """Each group with its frames, which raise when asked for if they could not be read."""
        groups: dict[str, dict[Hashable, list[Example]]] = {}
        for example in examples:
            of_video = groups.setdefault(example.video, {})
            of_video.setdefault(self._frames_key(example), []).append(example)
        with ThreadPoolExecutor(1) as thread:
            ahead = None
            for group in (group for of_video in groups.values() for group in of_video.values()):
                current, ahead = ahead, (group, thread.submit(self._decode, group[0]))
                if current:
                    yield current
            if ahead:
                yield ahead

    def _frames_key(self, example: Example) -> Hashable:
        """Equal for queries on one video that see the same frames."""
        if not self._selects_frames:
            return example.query if self.plan.rank_with else None
        try:
            row = self.selector_row(example)
        except ValueError:
            row = None
        return (row.times, row.frame_indices, row.scores) if row else example.id

    def _decode(self, example: Example) -> Decoded:
        started = perf_counter()
        path, row = self._folder.find(example.video), None
        if self._selects_frames and (row := self.selector_row(example)) is None:
            raise ValueError("the selector's file has no row for this video and question")
        info = probe_video(path)
        max_side = self._max_side(info, row)
        frames = self.plan.read(info, example.query, row, max_side=max_side)
        return Decoded(frames, info, digest_video(path), row, max_side, perf_counter() - started)

    def _max_side(self, info: VideoInfo, row: SelectorRow | None) -> int:
        """The largest side that the protocol allows and the model can use."""
        plan, protocol = self.plan, self._protocol
        if row is not None:
            available = len(row.times or row.frame_indices)
        else:
            available = int(info.duration * (plan.fps or info.fps))
        count = 1 if plan.rank_with else min(available, plan.count or available, info.frame_count)
        side = self._model.max_side_for(count, protocol.max_video_tokens)
        if protocol.short_side is None:
            return side
        shorter, longer = sorted((info.width, info.height))
        return min(side, round(protocol.short_side * longer / shorter))
