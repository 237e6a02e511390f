"""A command's video and selector file: checked before any model loads, and then read."""

import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from ..keyframes import FramePlan, Frames, Keyframes, SelectorRow, read_selector_file
from ..keyframes.pruning import check_frame_count
from ..keyframes.sources import check_row
from ..video import IncompleteVideoError, VideoError, probe_video
from . import options
from .console import counted, quiet_loading, say, stage


class Inputs:
    """`rows` has each question's selector row, or None for each if there is no selector.

    `frame_rows` is the same without the rows that hold a graph alone.
    """

    def __init__(
        self, args: Namespace, questions: Sequence[str | None], choices: Sequence[str] = ()
    ) -> None:
        self._plan = self._plan_without_row = options.frame_plan(args)
        self.prunes: bool = args.prune_frames
        start = perf_counter()
        self.info = probe_video(args.video, partial=args.partial)
        self._probe_seconds = perf_counter() - start
        self.rows = _selector_rows(args, questions, choices)
        self.frame_rows = [_frame_row(args, row) for row in self.rows]

        for row in filter(None, self.frame_rows):
            check_row(self.info, row)
            if args.representative == "score" and row.scores is None:
                raise ValueError(f"--representative score: row {row.number} has no scores")
        if args.fps and all(self.frame_rows):
            raise ValueError("--fps has no effect with --selector, which names the frames")
        self._samples_by_default = not (args.frames or args.fps or args.rank_with)
        if self._samples_by_default:
            count, fps = args.default_sampling
            self._plan_without_row = replace(self._plan, count=count, fps=fps)
        self.most_frames = max(map(self.frame_count, set(self.frame_rows)))
        if self.prunes:
            check_frame_count(self.most_frames)

    def frame_count(self, row: SelectorRow | None) -> int:
        return self._plan_for(row).frame_count(self.info, row)

    def load_models(self) -> None:
        """Ahead of their use, so that a failure comes first and no stage's time includes them."""
        if self.prunes or self._plan.rank_with:
            with stage("Loading the frame encoders"), quiet_loading():
                _ = self._plan.ranker, self.prunes and self._plan.encoder

    def read(
        self,
        query: str,
        row: SelectorRow | None,
        seconds: dict[str, float],
        max_side: int,
        limit: int | None = None,
    ) -> Frames:
        plan = self._plan_for(row)
        with stage(f"Reading {self.info.path.name}", seconds, "decode"):
            frames = plan.read(self.info, query, row, count=limit, max_side=max_side)
        seconds["decode"] += self._probe_seconds
        if frames.missing:
            # It goes into pictures and pages, which get shared: leave the folders out.
            missing = frames.missing.replace(str(self.info.path), self.info.path.name)
            warnings.warn(f"using part of the video: {missing}", stacklevel=1)
            frames = replace(frames, missing=missing)
        gap = frames.duration / len(frames)
        if self._samples_by_default and row is None and len(frames) == plan.count and gap > 1:
            say(f"Took one frame every {gap:.1f} s; --frames or --fps takes more")
        return frames

    def prune(self, frames: Frames, seconds: dict[str, float]) -> Keyframes:
        with stage(f"Pruning {counted(len(frames), 'frame')}", seconds, "prune_frames"):
            return self._plan.prune(frames)

    def _plan_for(self, row: SelectorRow | None) -> FramePlan:
        return self._plan_without_row if row is None else self._plan


@contextmanager
def offering_partial() -> Iterator[None]:
    try:
        yield
    except IncompleteVideoError as error:
        raise VideoError(f"{error}. Add --partial to use that part") from error


def protected_files(args: Namespace) -> dict[str, Path | None]:
    return {"the input video": args.video, "the selector's file": args.selector}


def _frame_row(args: Namespace, row: SelectorRow | None) -> SelectorRow | None:
    if row is None or row.has_frames or not getattr(args, "graph", False):
        return row
    if args.representative == "score":
        raise ValueError(f"--representative score: row {row.number} has no scores")
    warnings.warn(f"row {row.number} lists no frames: sampling evenly", stacklevel=1)
    return None


def _selector_rows(
    args: Namespace, questions: Sequence[str | None], choices: Sequence[str]
) -> list[SelectorRow | None]:
    if args.selector is None:
        if args.row is not None:
            raise ValueError("--row has no effect without --selector")
        return [None] * len(questions)
    file = read_selector_file(args.selector)
    if args.row is not None:
        if args.row >= len(file):
            raise ValueError(f"--row {args.row}: {file.path} has rows 0 to {len(file) - 1}")
        return [file[args.row]] * len(questions)
    if file.positional:
        if len(file) > 1:
            raise ValueError(f"{file.path} has {len(file)} rows and names no videos: give --row")
        return [file[0]] * len(questions)

    rows: list[SelectorRow | None] = []
    for question in questions:
        try:
            row = file.find(args.video, question, choices)
        except ValueError as error:
            raise ValueError(f"{error}, with --row") from None
        if row is None:
            asked = "" if question is None else f" and the question {question!r}"
            raise ValueError(f"{file.path} has no row for {args.video.name}{asked}: give --row")
        rows.append(row)
    return rows
