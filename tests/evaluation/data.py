"""A small data set on disk, and ways to look at a run's rows."""

import json

import numpy as np

from tests.models import tiny
from tests.video.clips import write_clip

ROWS = [
    {"video": "a", "event": "a door opens", "start": 0, "end": 2},
    {"video": "b.1", "question": "Who?", "options": ["x", "y"], "answer": "A", "length": "short"},
    {"video": "a", "question": "What happens?"},
    {"video": "c.mp4", "event": "a dog barks", "start": 1, "end": 3},
    {"video": "b.1", "event": "it rains", "start": 1, "end": 2},
]


def write_data(folder, rows=ROWS):
    """Three clips of two still scenes each, four seconds long. Returns the annotation file."""
    for seed, name in enumerate(["a.mp4", "b.1.mkv", "c.mp4"]):
        frames = np.repeat(tiny.random_frames(2, seed=seed), 8, axis=0)
        write_clip(folder / name, list(frames), fps=4, size=(128, 96))
    path = folder / "rows.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def saved_rows(out):
    return [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]


def without_times(rows):
    return [row | {"seconds": None} for row in rows]
