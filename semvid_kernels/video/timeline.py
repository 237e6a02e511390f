"""When each frame is shown and where decoding can start, from the packets alone."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

MISSING = -(2**62)  # stands for a timestamp that a packet lacks
_NO_PRESENTATION_TIMES = {"avi", "asf"}  # these store the decoding order only
_DRAWN_OVER_THE_LAST_FRAME = {"gif", "apng"}


@dataclass(frozen=True)
class Timeline:
    """N frames in the order shown. A position counts packets in the order stored."""

    times: np.ndarray  # [N] seconds from the first frame
    duration: float
    stamps: np.ndarray | None  # [N] each frame's pts; None if frames can only be counted off
    positions: np.ndarray  # [N] the packet that holds each frame
    keyframes: np.ndarray  # the frames where decoding can start, ascending; the first is 0


def packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """The stream's packets, up to the end of the file or the first that cannot be read."""
    with suppress(av.InvalidDataError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def is_shown(packet: av.Packet, codec: str) -> bool:
    """False for frames that an edit list trims and for VP8's hidden reference frames."""
    return not packet.is_discard and (codec != "vp8" or bool(memoryview(packet)[0] & 0x10))


def scan_timeline(container: InputContainer, stream: VideoStream) -> Timeline | None:
    """Read every packet's header, decoding nothing. None if there is no frame."""
    codec = stream.codec_context.name
    rows = array("q")
    for packet in packets(container, stream):
        if not rows and not packet.is_keyframe:
            continue  # a recording that starts between keyframes
        pts, dts = packet.pts, packet.dts
        rows.extend(
            (
                MISSING if pts is None else pts,
                MISSING if dts is None else dts,
                packet.duration or 0,
                packet.is_keyframe,
                is_shown(packet, codec),
            )
        )
    table = np.frombuffer(rows, np.int64).reshape(-1, 5)
    positions = np.flatnonzero(table[:, 4])
    if not len(positions):
        return None
    return _build(container, stream, table[positions, :4], positions, int(table[0, 0]))


def _build(
    container: InputContainer,
    stream: VideoStream,
    table: np.ndarray,
    positions: np.ndarray,
    first_key_stamp: int,
) -> Timeline:
    pts, dts, lengths, is_key = table.T
    tick = float(stream.time_base or 1)
    nominal_length = 1 / float(stream.guessed_rate or stream.average_rate or 25)
    known_dts = dts[dts != MISSING]
    clock_restarts = bool((np.diff(known_dts) < 0).any())
    unordered = (
        container.format.name in _NO_PRESENTATION_TIMES and stream.codec_context.has_b_frames
    )

    if clock_restarts or unordered or pts.min() == MISSING or len(np.unique(pts)) < len(pts):
        stamps, keyframes = None, np.zeros(1, np.int64)
        clock = dts if unordered else np.sort(pts)
        if clock_restarts or clock.min() == MISSING or clock[0] == clock[-1]:
            seconds = np.where(lengths > 0, lengths * tick, nominal_length)
            times = np.cumsum(seconds) - seconds
        else:
            times = (clock - clock[0]) * tick
    else:
        order = np.argsort(pts)
        order = order[pts[order] >= first_key_stamp]  # earlier ones refer to frames now cut away
        stamps, positions, lengths = pts[order], positions[order], lengths[order]
        times = (stamps - stamps[0]) * stream.time_base.numerator / stream.time_base.denominator
        can_seek = stream.codec_context.name not in _DRAWN_OVER_THE_LAST_FRAME
        keyframes = np.union1d([0], np.flatnonzero(is_key[order] * can_seek))

    usual_length = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    duration = float(times[-1]) + (float(lengths[-1]) * tick or usual_length or nominal_length)
    return Timeline(times, duration, stamps, positions, keyframes)
