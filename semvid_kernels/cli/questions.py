"""The run behind `ask`, `ground` and `demo`: check, load, read, prune, encode once, answer."""

import json
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ..keyframes import Endpoint, Frames, SelectorRow, SemanticGraph, request_graph
from . import options, paths
from .console import plain_warnings, say, stage
from .inputs import Inputs, offering_partial, protected_files
from .pictures import write_pictures
from .remote import RemoteModel
from .results import Result

if TYPE_CHECKING:
    from .local import LocalModel

_LOCAL_DEFAULTS = {
    "keep": None,
    "max_tokens": None,
    "method": "semvid",
    "backend": "auto",
    "overlay": None,
    "report": None,
}


@dataclass
class _Prepared:
    """Frames that are ready for questions."""

    frames: Frames  # before frame pruning
    pruned: Any  # the model's encoding of the kept frames
    whole: Any  # and of all of them, for --compare
    seconds: dict[str, float]


def run_questions(args: Namespace, questions: Sequence[str], grounding: bool = False) -> int:
    with plain_warnings(), offering_partial():
        _check_options(args, questions)
        endpoint = options.endpoint(args)
        inputs = Inputs(args, questions, args.option)
        if (
            args.report
            and len(questions) > 1
            and (args.rank_with or len(set(inputs.frame_rows)) > 1)
        ):
            raise ValueError("--report shows one set of frames, but each question has its own")
        model = _load_models(args, inputs, endpoint)

        results = []
        for result in _answers(args, inputs, model, questions, grounding):
            results.append(result)
            if not args.json:
                _print(result, heading=len(questions) > 1 or args.compare, first=len(results) == 1)
            say(result.summary())
        if args.json:
            objects = [result.as_json() for result in results]
            print(json.dumps(objects[0] if len(objects) == 1 else objects, indent=2))
        write_pictures(results, args.overlay, args.report, title=args.video.name)
    return 0


def _check_options(args: Namespace, questions: Sequence[str]) -> None:
    if args.option and len(questions) > 1:
        raise ValueError("--option belongs to one question, but there are several")
    if args.option and not 2 <= len(args.option) <= 26:
        raise ValueError("give --option from 2 to 26 times, once for each choice")
    for name, default in _LOCAL_DEFAULTS.items():
        if args.endpoint is not None and getattr(args, name) != default:
            option = "--" + name.replace("_", "-")
            raise ValueError(f"{option} needs a local model: an endpoint's tokens cannot be pruned")
    paths.check_output("--overlay", args.overlay, paths.PICTURE, protected_files(args))
    paths.check_output("--report", args.report, paths.PAGE, protected_files(args))


def _load_models(
    args: Namespace, inputs: Inputs, endpoint: Endpoint | None
) -> "LocalModel | RemoteModel":
    if endpoint is not None:
        inputs.load_models()
        return RemoteModel(endpoint, args.max_new_tokens)
    selection = options.token_settings(args)
    from .local import LocalModel, check_max_tokens

    if not inputs.prunes:  # or the number of frames is not known yet
        check_max_tokens(args, inputs.most_frames)
    inputs.load_models()
    return LocalModel(args, selection)


def _answers(
    args: Namespace,
    inputs: Inputs,
    model: "LocalModel | RemoteModel",
    questions: Sequence[str],
    grounding: bool,
) -> Iterator[Result]:
    prepared, prepared_for = None, None
    for question, row, frame_row in zip(questions, inputs.rows, inputs.frame_rows, strict=True):
        source = question if args.rank_with else frame_row
        if prepared is None or source != prepared_for:
            prepared, prepared_for = _prepare(args, inputs, model, question, frame_row), source

        seconds = dict(prepared.seconds)
        graph = _graph(model, question, args.option, row, seconds) if args.graph else None
        plain = question
        if args.option:
            from ..models.prompts import choice_prompt

            plain = choice_prompt(question, args.option)
        prompt = graph.before(plain) if graph else plain

        with stage("Answering"):
            run = model.answer(prepared.pruned, prompt, question, grounding=grounding, pruned=True)
        run = replace(run, seconds=seconds | run.seconds)
        if run.span and run.span[0] > (end := prepared.frames.duration):
            warnings.warn(f"the span starts after the video's end at {end:.1f} s", stacklevel=1)
        total, estimated = model.unpruned_tokens(prepared.frames, run, prompt)
        whole = None
        if args.compare:
            with stage("Answering with nothing pruned"):
                whole = model.answer(
                    prepared.whole, plain, question, grounding=grounding, pruned=False
                )
            whole = replace(whole, seconds={"decode": seconds["decode"]} | whole.seconds)
            total, estimated = whole.tokens, False
        yield Result(
            question,
            model.name,
            grounding,
            args.option,
            graph,
            len(prepared.frames),
            prepared.frames.duration,
            prepared.frames.missing,
            total,
            estimated,
            run,
            whole,
        )


def _prepare(
    args: Namespace,
    inputs: Inputs,
    model: "LocalModel | RemoteModel",
    question: str,
    row: SelectorRow | None,
) -> _Prepared:
    count, limit = inputs.frame_count(row), None
    if count > model.max_frames and not inputs.prunes:
        warnings.warn(f"the model takes {model.max_frames} frames, not {count}", stacklevel=1)
        count = limit = model.max_frames
    seconds: dict[str, float] = {}
    frames = kept = inputs.read(question, row, seconds, model.max_side(count), limit)
    if inputs.prunes:
        kept = frames.kept(inputs.prune(frames, seconds), model.merged_frames)
    pruned = model.encode(kept)
    whole = model.encode(frames) if args.compare and kept is not frames else pruned
    return _Prepared(frames, pruned, whole, seconds)


def _graph(
    model: "LocalModel | RemoteModel",
    question: str,
    choices: Sequence[str],
    row: SelectorRow | None,
    seconds: dict[str, float],
) -> SemanticGraph | None:
    if row is not None and row.graph:
        return row.graph
    with stage("Asking for the semantic graph", seconds, "graph"):
        return request_graph(model.complete, question, choices)


def _print(result: Result, heading: bool, first: bool) -> None:
    if heading:
        print(f"{result.question}" if first else f"\n{result.question}")
    print(result.side_by_side() if result.unpruned else result.reply(result.pruned), flush=True)
