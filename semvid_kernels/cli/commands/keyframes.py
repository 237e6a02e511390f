"""Cluster a video's near-copy frames and keep one of each cluster."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import options, paths, values
from ..console import counted, plain_warnings, say, stage

if TYPE_CHECKING:
    from ...keyframes import Frames, Keyframes

JSON_VERSION = 1
_MAX_SIDE = 640  # enough for the encoders and the sheet


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path, metavar="VIDEO")
    parser.add_argument(
        "--query", type=values.text, help="the question, for --rank-with or --selector"
    )
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    options.add_frame_options(parser, frames=32, fps=None, row=True)
    options.add_frame_pruning_options(parser, optional=False)
    add = parser.add_argument_group("output").add_argument
    add("--sheet", type=Path, metavar="PNG", help="draw each cluster beside its kept frame")
    add("--save", type=Path, metavar="DIR", help="write the kept frames there, at full size")
    add("--json", action="store_true", help="print the result as JSON")


def run(args: Namespace) -> int:
    from ...keyframes.sheet import draw_sheet
    from ..inputs import Inputs, protected_files

    if args.rank_with and not args.query:
        raise ValueError("--rank-with needs --query")
    if args.query and not (args.rank_with or args.selector):
        raise ValueError("--query has no effect without --rank-with or --selector")
    paths.check_folder("--save", args.save)
    paths.check_output("--sheet", args.sheet, paths.PICTURE, protected_files(args), args.save)

    seconds: dict[str, float] = {}
    with plain_warnings():
        inputs = Inputs(args, [args.query])
        inputs.load_models()
        with stage(f"Reading {args.video.name}", seconds, "decode"):
            frames = inputs.plan.read(args.video, args.query, inputs.rows[0], max_side=_MAX_SIDE)
        with stage(f"Pruning {counted(len(frames), 'frame')}", seconds, "prune_frames"):
            keyframes = inputs.plan.prune(frames)

    print(_as_json(frames, keyframes, seconds) if args.json else _as_text(frames, keyframes))
    say(f"Kept {len(keyframes)} of {counted(len(frames), 'frame')}")
    if args.save:
        _save(args, keyframes.times.tolist())
    if args.sheet:
        draw_sheet(frames.frames, frames.times, keyframes).save(args.sheet)
        say(f"Wrote {args.sheet}")
    return 0


def _as_json(frames: "Frames", keyframes: "Keyframes", seconds: dict[str, float]) -> str:
    result = {
        "version": JSON_VERSION,
        "times": keyframes.times.tolist(),
        "indices": keyframes.indices.tolist(),
        "clusters": keyframes.clusters,
        "threshold": keyframes.threshold,
        "input_times": frames.times.tolist(),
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


def _save(args: Namespace, times: list[float]) -> None:
    from PIL import Image

    from ...video import read_video

    args.save.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(times), 16):  # a few at a time, since these are at full size
        video = read_video(args.video, times=times[start : start + 16])
        for time, frame in zip(video.times, video.frames, strict=True):
            path = args.save / f"{args.video.stem[:60]}-{time:09.3f}s.png"
            paths.check_output("--save", path, paths.PICTURE, {"the input video": args.video})
            Image.fromarray(frame).save(path)
    say(f"Wrote {counted(len(times), 'frame')} to {args.save}")
