"""Turn decoded frames into upright RGB arrays with square pixels, all of one size."""

from dataclasses import dataclass

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from av.video.stream import VideoStream


@dataclass(frozen=True)
class Geometry:
    """How stored frames are shown: stretched, then transposed, then flipped."""

    pixel_aspect: float
    transpose: bool
    flip_rows: bool
    flip_columns: bool

    @classmethod
    def of(cls, stream: VideoStream, frame: av.VideoFrame) -> "Geometry":
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls(pixel_aspect, False, False, False)
        # A stored point (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            return cls(pixel_aspect, True, b < 0, c < 0)
        return cls(pixel_aspect, False, d < 0, a < 0)

    def shown_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        """(width, height)"""
        width = max(1, round(frame.width * self.pixel_aspect))
        return (frame.height, width) if self.transpose else (width, frame.height)


def fit(size: tuple[int, int], box: tuple[int, int]) -> tuple[int, int]:
    """The largest size of the same shape inside `box`."""
    scale = min(box[0] / size[0], box[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


class Painter:
    """Paints frames onto black canvases. One of another shape is centred, never stretched."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self._reformatter = VideoReformatter()  # keeps its tables from frame to frame

    def paint(self, frame: av.VideoFrame, canvas: np.ndarray) -> None:
        geometry = self.geometry
        box = canvas.shape[1], canvas.shape[0]
        width, height = fit(geometry.shown_size(frame), box)
        if box[0] - width <= 1 and box[1] - height <= 1:
            width, height = box  # the same shape but for rounding
        stored = (height, width) if geometry.transpose else (width, height)
        pixels = self._reformatter.reformat(
            frame, *stored, "rgb24", interpolation=Interpolation.BICUBIC, threads=1
        ).to_ndarray()
        if geometry.transpose:
            pixels = pixels.transpose(1, 0, 2)
        left, top = (box[0] - width) // 2, (box[1] - height) // 2
        canvas[top : top + height, left : left + width] = pixels[
            :: -1 if geometry.flip_rows else 1, :: -1 if geometry.flip_columns else 1
        ]
