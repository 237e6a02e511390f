"""Find when events happen in a video.

Prints each event's start and end in seconds, with the model's raw reply. Several events share one
pass through the vision tower.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import options, values


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path, metavar="VIDEO")
    parser.add_argument("events", type=values.text, nargs="+", metavar="EVENT")
    options.add_partial_option(parser)
    options.add_model_options(parser)
    options.add_token_options(parser)
    options.add_frame_options(parser, frames=64, row=True)
    options.add_frame_pruning_options(parser)
    options.add_output_options(parser)
    parser.set_defaults(option=[], graph=False, endpoint=None)


def run(args: Namespace) -> int:
    from ..questions import run_questions

    return run_questions(args, args.events, grounding=True)
