"""Cluster a video's near-copy frames and keep one of each cluster."""

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import options, paths, values
from ..console import counted, plain_warnings, say

if TYPE_CHECKING:
    from ...keyframes import Frames, Keyframes
    from ...video import VideoInfo

JSON_VERSION = 1
_MAX_SIDE = 640  # enough for the encoders and the sheet
_LONGEST_STEM = 238  # bytes: with the time, a file's name may have 255


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path, metavar="VIDEO")
    parser.add_argument(
        "--query", type=values.text, help="the question, for --rank-with or --selector"
    )
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    options.add_partial_option(parser)
    options.add_frame_options(parser, frames=32, fps=None, row=True)
    options.add_frame_pruning_options(parser, optional=False)
    add = parser.add_argument_group("output").add_argument
    add("--sheet", type=Path, metavar="PNG", help="draw each cluster beside its kept frame")
    add("--save", type=Path, metavar="DIR", help="write the kept frames there, at full size")
    add("--json", action="store_true", help="print the result as JSON")


def run(args: Namespace) -> int:
    from ...keyframes.sheet import draw_sheet
    from ...video.drawing import with_notice
    from ..inputs import Inputs, offering_partial, protected_files

    if args.rank_with and not args.query:
        raise ValueError("--rank-with needs --query")
    if args.query and not (args.rank_with or args.selector):
        raise ValueError("--query has no effect without --rank-with or --selector")
    paths.check_folder("--save", args.save)
    paths.check_output("--sheet", args.sheet, paths.PICTURE, protected_files(args), args.save)

    seconds: dict[str, float] = {}
    with plain_warnings(), offering_partial():
        inputs = Inputs(args, [args.query])
        inputs.load_models()
        frames = inputs.read(args.query, inputs.rows[0], seconds, _MAX_SIDE)
        keyframes = inputs.prune(frames, seconds)

    print(_as_json(frames, keyframes, seconds) if args.json else _as_text(frames, keyframes))
    say(f"Kept {len(keyframes)} of {counted(len(frames), 'frame')}")
    if args.save:
        _save(inputs.info, args.save, keyframes.times.tolist())
    if args.sheet:
        sheet = draw_sheet(frames.frames, frames.times, keyframes)
        with_notice(sheet, frames.missing).save(args.sheet)
        say(f"Wrote {args.sheet}")
    return 0


def _as_json(frames: "Frames", keyframes: "Keyframes", seconds: dict[str, float]) -> str:
    from ..results import video_json

    result = {
        "version": JSON_VERSION,
        "times": keyframes.times.tolist(),
        "indices": keyframes.indices.tolist(),
        "clusters": keyframes.clusters,
        "threshold": keyframes.threshold,
        "input_times": frames.times.tolist(),
        **video_json(frames.duration, frames.missing),
        "seconds": seconds,
    }
    return json.dumps(result, indent=2)


def _as_text(frames: "Frames", keyframes: "Keyframes") -> str:
    lines = []
    for time, members in zip(keyframes.times, keyframes.clusters, strict=True):
        first, last = frames.times[[members[0], members[-1]]]
        span = f" from {first:.2f} to {last:.2f} s" if len(members) > 1 else ""
        lines.append(f"{time:.2f} s\tstands for {counted(len(members), 'frame')}{span}")
    return "\n".join(lines)


def _save(info: "VideoInfo", folder: Path, times: list[float]) -> None:
    from PIL import Image

    from ...video import read_video

    folder.mkdir(parents=True, exist_ok=True)
    stem = os.fsencode(info.path.stem)[:_LONGEST_STEM].decode(errors="ignore")
    for start in range(0, len(times), 16):  # a few at a time, since these are at full size
        video = read_video(info, times=times[start : start + 16])
        for time, frame in zip(video.times, video.frames, strict=True):
            path = folder / f"{stem}-{time:09.3f}s.png"
            paths.check_output("--save", path, paths.PICTURE, {"the input video": info.path})
            Image.fromarray(frame).save(path)
    say(f"Wrote {counted(len(times), 'frame')} to {folder}")
