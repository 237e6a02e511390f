"""A run's folder: every row is on disk as soon as it is done, so that a killed run resumes.

Each process appends to its own journal. A finished run merges them into `results.jsonl`.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .fields import is_number
from .records import Record, blame, json_records

FORMAT = 1
RESULTS = "results.jsonl"
_JOURNALS = "journal-*.jsonl"
_NUMBERS = ("frames", "tokens", "tokens_total", "tflops", "kl", "top1", "er", "cs")

Row = dict[str, Any]


def row_key(row: Row) -> tuple[str, str]:
    return row["id"], row["variant"]["name"]


def merge_rows(rows: Iterable[Row]) -> dict[tuple[str, str], Row]:
    """One row for each query and variant: the first that succeeded, or else the last failure."""
    merged: dict[tuple[str, str], Row] = {}
    for row in rows:
        if (key := row_key(row)) not in merged or merged[key]["error"]:
            merged[key] = row
    return merged


def check_row(row: Row) -> Row:
    if row["format"] != FORMAT:
        raise ValueError(f"the row has format {row['format']!r}; this version reads {FORMAT}")
    parts = (row["variant"], row["settings"], row.get("seconds", {}))
    if not all(isinstance(part, dict) for part in parts):
        raise ValueError("variant, settings and seconds must be objects")
    for name, value in ({name: row.get(name, 0) for name in _NUMBERS} | parts[2]).items():
        if not is_number(value):
            raise ValueError(f"{name} must be a number, got {value!r:.60}")
    if not all(isinstance(part, str) for part in (*row_key(row), row["error"] or "")):
        raise ValueError("id, error and the variant's name must be text")
    return row


def saved_records(folder: Path) -> list[Record]:
    """Everything saved in a run's folder, finished or not."""
    records = []
    for path in (*folder.glob(RESULTS), *sorted(folder.glob(_JOURNALS))):
        data = path.read_bytes()
        whole = data if path.name == RESULTS else _whole_lines(data)
        records += json_records(path, whole.decode("utf-8-sig"))
    for record in records:
        with blame(record.place):
            check_row(record.fields)
    return records


class Journal:
    """The file that one process appends its rows to."""

    def __init__(self, folder: Path, rank: int) -> None:
        self._path = folder / _JOURNALS.replace("*", str(rank))
        if self._path.exists():
            os.truncate(self._path, len(_whole_lines(self._path.read_bytes())))

    def append(self, row: Row) -> None:
        _write_rows(self._path, "a", [row])


@contextmanager
def open_journal(folder: Path, rank: int) -> Iterator[Journal]:
    """Claim the folder for this process. The claim ends with the process, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f".lock-{rank}")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RuntimeError(f"another evaluation is writing to {folder}") from None
    try:
        yield Journal(folder, rank)
    finally:
        lock.release()


def write_results(folder: Path, rows: Iterable[Row]) -> None:
    draft = folder / f".{RESULTS}"
    _write_rows(draft, "w", rows)
    draft.replace(folder / RESULTS)


def remove_journals(folder: Path) -> None:
    for path in folder.glob(_JOURNALS):
        path.unlink(missing_ok=True)  # processes on one machine remove the same files


def _write_rows(path: Path, mode: str, rows: Iterable[Row]) -> None:
    with path.open(mode, encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
        file.flush()
        os.fsync(file.fileno())


def _whole_lines(data: bytes) -> bytes:
    """Without the part of a row that a kill left behind."""
    return data[: data.rfind(b"\n") + 1]
