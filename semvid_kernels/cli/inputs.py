"""A command's video and selector file, checked before any model loads."""

import math
import warnings
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..keyframes import FramePlan, SelectorRow, read_selector_file
from ..keyframes.plan import DEFAULT_TOP_FRAMES
from ..keyframes.pruning import check_frame_count
from ..keyframes.sources import check_row
from ..video import probe_video
from . import options
from .console import quiet_loading, stage


class Inputs:
    """`rows` has each question's selector row, or None for each if there is no selector."""

    def __init__(
        self, args: Namespace, questions: Sequence[str | None], choices: Sequence[str] = ()
    ) -> None:
        self.video: Path = args.video
        self.plan: FramePlan = options.frame_plan(args)
        self.prunes: bool = args.prune_frames
        self.info = probe_video(self.video)
        self.rows = _selector_rows(args, questions, choices)

        wants_graph = getattr(args, "graph", False)
        for row in filter(None, self.rows):
            if not row.has_frames and wants_graph:  # a file may hold graphs alone
                warnings.warn(f"row {row.number} lists no frames: sampling evenly", stacklevel=1)
                if args.frames is None and args.fps is None:
                    count, fps = args.default_sampling
                    self.plan = replace(self.plan, count=count, fps=fps)
                continue
            check_row(self.video, row)
            if args.representative == "score" and row.scores is None:
                raise ValueError(f"--representative score: row {row.number} has no scores")
        if self.prunes:
            check_frame_count(max(map(self.frame_count, self.rows)))

    def frame_count(self, row: SelectorRow | None) -> int:
        """The most frames that will be read for a question with this row."""
        if row is not None and row.has_frames:
            available = len(row.times or row.frame_indices)
        elif self.plan.rank_with:
            available = self.plan.count or DEFAULT_TOP_FRAMES
        elif self.plan.fps:
            available = math.ceil(min(self.info.duration * self.plan.fps, self.info.frame_count))
        else:
            available = self.info.frame_count
        return min(available, self.plan.count or available, self.info.frame_count)

    def load_models(self) -> None:
        """Ahead of their use, so that a failure comes first and no stage's time includes them."""
        if self.prunes or self.plan.rank_with:
            with stage("Loading the frame encoders"), quiet_loading():
                _ = self.plan.ranker, self.prunes and self.plan.encoder


def protected_files(args: Namespace) -> dict[str, Path | None]:
    return {"the input video": args.video, "the selector's file": args.selector}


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
