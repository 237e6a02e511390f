"""Progress and warnings. They go to stderr, so that stdout holds only the result."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def stage(
    label: str, seconds: dict[str, float] | None = None, name: str = ""
) -> Iterator[Callable[[int, int], None]]:
    """Yields a `progress(done, total)` callback. The time taken goes into `seconds[name]`.

    A terminal shows the stage while it runs. A log gets one line once it has ended, so a failure
    is not buried under the stage that it ended.
    """
    live = sys.stderr.isatty()

    def show(text: str) -> None:
        if live:
            print(f"\r\x1b[K{text}\r", end="", file=sys.stderr, flush=True)

    show(f"{label} ...")
    start = perf_counter()
    try:
        yield lambda done, total: show(f"{label} ... {done * 100 // total}%")
    finally:
        show("")
    taken = perf_counter() - start
    if seconds is not None:
        seconds[name] = taken
    say(f"{label}: {taken:.1f} s")


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each warning as one line, without the source code that raised it."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        yield


@contextmanager
def quiet_loading(*, reports: bool = False) -> Iterator[None]:
    """Hide transformers' bars unless stderr is a terminal, and its load reports unless wanted."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    if not reports:
        logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
