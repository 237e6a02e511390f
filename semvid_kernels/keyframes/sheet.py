"""A contact sheet: each cluster's kept frame, large, beside the frames that it stands for."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .clustering import Keyframes

_COLUMNS = 8
_MOST_SHOWN = 32  # members of one cluster; more are thinned evenly
_MOST_CLUSTERS = 128
_GAP = 8
_LINE = 22  # height of a line of text
_KEPT = "#0a7d4f"


def draw_sheet(frames: np.ndarray, times: np.ndarray, keyframes: Keyframes) -> Image.Image:
    """`frames` and `times` are what `prune_frames` was given."""
    height, width = frames[0].shape[:2]
    small = (128, round(np.clip(128 * height / width, 32, 228)))
    large = (2 * small[0], 2 * small[1])
    cell = (small[0] + _GAP, small[1] + _LINE + _GAP)
    clusters = keyframes.clusters[:_MOST_CLUSTERS]
    shown = [_thinned(sorted(members, key=lambda i: times[i])) for members in clusters]
    heights = [
        _LINE + max(large[1] + _LINE + _GAP, math.ceil(len(row) / _COLUMNS) * cell[1])
        for row in shown
    ]
    left = large[0] + 3 * _GAP
    columns = min(_COLUMNS, max(2, *map(len, shown)))

    sheet = Image.new("RGB", (left + columns * cell[0], 2 * _LINE + sum(heights)), "white")
    draw = ImageDraw.Draw(sheet)
    draw.font = ImageFont.load_default(14)

    def place(index: int, x: int, y: int, size: tuple[int, int], kept: bool) -> None:
        tile = ImageOps.pad(Image.fromarray(np.asarray(frames[index])), size, color="#eeeeee")
        sheet.paste(tile, (x, y))
        if kept:
            draw.rectangle((x, y, x + size[0] - 1, y + size[1] - 1), outline=_KEPT, width=3)
        draw.text((x, y + size[1] + 2), f"{times[index]:.1f} s", _KEPT if kept else "#555555")

    title = f"Frames kept: {len(keyframes)} of {len(times)}. Threshold: {keyframes.threshold:.2f}."
    if len(clusters) < len(keyframes):
        title += f" The first {len(clusters)} are shown."
    draw.text((_GAP, _GAP), title, "black")
    top = 2 * _LINE
    for number, (kept, row) in enumerate(zip(keyframes.indices, shown, strict=False)):
        size = len(keyframes.clusters[number])
        draw.line((0, top - 4, sheet.width, top - 4), "#cccccc")
        draw.text((_GAP, top), f"Cluster {number + 1}", "black")
        thinned = f", {len(row)} shown" if len(row) < size else ""
        draw.text((left, top), f"{size} frame{'s' * (size > 1)}{thinned}", "#555555")
        place(kept, _GAP, top + _LINE, large, kept=True)
        for slot, member in enumerate(row):
            line, column = divmod(slot, _COLUMNS)
            x, y = left + column * cell[0], top + _LINE + line * cell[1]
            place(member, x, y, small, kept=member == kept)
        top += heights[number]
    return sheet


def _thinned(members: list[int]) -> list[int]:
    slots = np.linspace(0, len(members) - 1, min(len(members), _MOST_SHOWN)).round()
    return [members[int(slot)] for slot in slots]
