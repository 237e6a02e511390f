"""What `ask` and `ground` found, and its form as JSON and as text."""

import itertools
import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..keyframes import SemanticGraph
from .console import counted

JSON_VERSION = 1
_COLUMN = 38


class View(NamedTuple):
    """The frames that a local model saw: one for each row of a selection's roles."""

    frames: np.ndarray
    times: np.ndarray
    grid: tuple[int, int]


@dataclass(frozen=True)
class Run:
    """One reply."""

    answer: str
    times: list[float]  # of the frames that the model saw
    tokens: int | None  # a local model's video tokens, or an endpoint's prompt tokens
    backend: str
    seconds: dict[str, float]
    span: tuple[float, float] | None = None
    view: View | None = None
    roles: Any = None


@dataclass(frozen=True)
class Result:
    """One question, with its pruned run and perhaps the unpruned one."""

    question: str
    model: str
    grounding: bool
    options: list[str]
    graph: SemanticGraph | None
    frames_total: int
    duration: float  # of the video, or of the part that can be read
    missing: str | None  # says how much was read, if --partial let a fault through
    tokens_total: int | None  # with nothing pruned
    estimated: bool  # whether `tokens_total` is an estimate
    pruned: Run
    unpruned: Run | None

    @property
    def runs(self) -> dict[str, Run]:
        return {"pruned": self.pruned} | ({"unpruned": self.unpruned} if self.unpruned else {})

    def as_json(self) -> dict[str, Any]:
        kept, total = self.pruned.tokens, self.tokens_total
        result = {
            "version": JSON_VERSION,
            "model": self.model,
            "event" if self.grounding else "question": self.question,
            **self._run_json(self.pruned),
            **video_json(self.duration, self.missing),
            "frames_total": self.frames_total,
            "frames_saved": self.frames_total - len(self.pruned.times),
            "tokens_total": total,
            "tokens_saved": None if kept is None or total is None else total - kept,
            "tokens_estimated": self.estimated,
            "graph": None if self.graph is None else str(self.graph),
        }
        return result | ({"unpruned": self._run_json(self.unpruned)} if self.unpruned else {})

    def _run_json(self, run: Run) -> dict[str, Any]:
        fields: dict[str, Any] = {"answer": run.answer}
        if self.grounding:
            fields["start"], fields["end"] = run.span or (None, None)
        if self.options:
            from ..models.replies import parse_choice

            choice = parse_choice(run.answer, self.options)
            fields["choice"] = None if choice is None else chr(ord("A") + choice)
        return fields | {
            "frames_kept": len(run.times),
            "times": run.times,
            "tokens_kept": run.tokens,
            "backend": run.backend,
            "seconds": {stage: round(taken, 6) for stage, taken in run.seconds.items()},
        }

    def reply(self, run: Run) -> str:
        if not self.grounding:
            return run.answer
        found = "no time span" if run.span is None else f"{run.span[0]:g} to {run.span[1]:g} s"
        return f"{found} (reply: {run.answer!r})"

    def summary(self) -> str:
        kept, total, used = self.pruned.tokens, self.tokens_total, len(self.pruned.times)
        parts = [counted(self.frames_total, "frame")]
        if used < self.frames_total:
            parts = [f"{used} of {parts[0]} ({self.frames_total - used} saved)"]
        if self.missing:
            parts[0] += " from part of the video"
        if kept is not None and total is not None:
            about = "about " * self.estimated
            parts.append(f"{kept:,} of {about}{total:,} tokens ({about}{total - kept:,} saved)")
        return ", ".join([*parts, f"back end: {self.pruned.backend}"])

    def side_by_side(self) -> str:
        runs = self.runs.values()
        rows = {
            "": list(self.runs),
            "answer": [self.reply(run) for run in runs],
            "frames": [str(len(run.times)) for run in runs],
            "tokens": ["-" if run.tokens is None else f"{run.tokens:,}" for run in runs],
        }
        for stage in self.pruned.seconds:
            rows[stage] = [_duration(run.seconds.get(stage)) for run in runs]
        rows["total"] = [_duration(sum(run.seconds.values())) for run in runs]

        lines = []
        for label, cells in rows.items():
            columns = [[label], *(textwrap.wrap(cell, _COLUMN - 3) for cell in cells)]
            for first, *rest in itertools.zip_longest(*columns, fillvalue=""):
                lines.append((f"{first:14}" + "".join(c.ljust(_COLUMN) for c in rest)).rstrip())
        return "\n".join(lines)


def video_json(duration: float, missing: str | None) -> dict[str, Any]:
    return {"duration": duration, "complete": missing is None, "missing": missing}


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"
