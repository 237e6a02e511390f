"""`--overlay` and `--report`."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from ..video.drawing import stack, with_notice
from ..video.overlay import draw_overlay
from ..video.report import ReportEntry, write_report
from .console import say
from .results import Result


def write_pictures(
    results: Sequence[Result], overlay: Path | None, report: Path | None, title: str
) -> None:
    if overlay is not None:
        _overlay(results).save(overlay)
        say(f"Wrote {overlay}")
    if report is not None:
        view = results[0].pruned.view
        assert view is not None
        # An unpruned run on other frames than the page's has no place on it.
        entries = [
            ReportEntry(
                result.question,
                run.answer,
                run.roles if label == "pruned" else None,
                run.seconds,
                label,
                run.span,
            )
            for result in results
            for label, run in result.runs.items()
            if run.view is view
        ]
        title = results[0].missing or title
        write_report(report, view.frames, view.times, view.grid, entries, title=title)
        say(f"Wrote {report}")


def _overlay(results: Sequence[Result]) -> Image.Image:
    """One panel for each question, top to bottom."""
    panels = []
    for result in results:
        run = result.pruned
        assert run.view is not None
        frames, times, grid = run.view
        panel = draw_overlay(
            frames,
            times,
            run.roles,
            grid,
            title=result.question,
            subtitle=result.reply(run),
            span=run.span,
        )
        panels.append(with_notice(panel, result.missing))
    return stack(panels, gap=0, margin=0)
