"""Answer questions about a video from a share of its tokens.

Several questions share one pass through the vision tower.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import options, values


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path, metavar="VIDEO")
    parser.add_argument("questions", type=values.text, nargs="+", metavar="QUESTION")
    parser.add_argument(
        "--option",
        type=values.text,
        nargs="+",
        action="extend",
        default=[],
        metavar="TEXT",
        help="the choices of a multiple-choice question; may be repeated",
    )
    options.add_partial_option(parser)
    options.add_model_options(parser)
    options.add_token_options(parser)
    options.add_frame_options(parser, frames=32, row=True)
    options.add_frame_pruning_options(parser)
    options.add_graph_options(parser)
    options.add_endpoint_options(parser)
    options.add_output_options(parser)


def run(args: Namespace) -> int:
    from ..questions import run_questions

    return run_questions(args, args.questions)
