"""Measure queries on one set of decoded frames. Whatever two rows share is computed once."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import asdict
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from ..keyframes import Frames, SemanticGraph, even_frames, request_graph, selector_frames
from ..models import EncodedVideo, VideoModel
from ..models.prompts import choice_prompt, grounding_prompt
from ..models.replies import parse_choice, parse_span
from .datasets import Example
from .evidence import evidence_retention, trace_evidence
from .fidelity import Unpruned, compare_logits
from .flops import estimate_tflops
from .loading import Decoded, FrameLoader
from .protocol import Protocol
from .store import Row
from .variants import Variant

# What a bad video, a bad row or a full device raises. These fail rows, and not the run.
ROW_FAILURES = (ValueError, OSError, RuntimeError, MemoryError)

_SLACK_SECONDS = 5  # published spans overrun their videos a little

Value = TypeVar("Value")


class _Memo:
    """Results, how long they took, and failures, which are not worth repeating either."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._failures: dict[Hashable, str] = {}
        self.seconds: dict[Hashable, float] = {}

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key in self._failures:
            raise RuntimeError(self._failures[key])
        if key not in self._results:
            started = perf_counter()
            try:
                self._results[key] = compute()
            except ROW_FAILURES as error:
                self._failures[key] = str(error)  # the error itself would hold on to tensors
                raise
            self.seconds[key] = perf_counter() - started
        return self._results[key]


class Measurer:
    def __init__(
        self, model: VideoModel, protocol: Protocol, loader: FrameLoader, decoded: Future[Decoded]
    ) -> None:
        self._model, self._protocol, self._loader, self._decoded = model, protocol, loader, decoded
        self._of_video, self._of_query = _Memo(), _Memo()
        self._example: Example | None = None

    def measure(self, example: Example, variant: Variant) -> Row:
        """The measured part of a row. Ask for one example's variants one after another."""
        if example is not self._example:
            self._example, self._of_query = example, _Memo()
        decoded = self._decoded.result()
        _check_labels(example, decoded.frames.duration)
        frames, video = self._frames(variant.frames), self._encoded(variant.frames)
        most = self._model.max_frames(self._protocol.max_video_tokens)
        row: Row = {"video_digest": decoded.digest, "frames": min(len(set(frames.times)), most)}
        row["seconds"] = {"decode": decoded.seconds}
        if variant.frames == "pruned":
            row["seconds"]["prune frames"] = self._of_video.seconds["pruned"]
        row["seconds"] |= video.seconds
        prompt = _prompt(example, frames.duration)
        if variant.graph:
            graph = self._of_query.get("graph", lambda: self._graph(example))
            prompt, row["graph"] = graph.before(prompt), str(graph)
            row["seconds"]["graph"] = self._of_query.seconds["graph"]

        self._run_model(row, example, variant, video, prompt)
        row["tflops"] = estimate_tflops(self._model.model.config, row["tokens"])
        if "reply" in row and example.task == "grounding":
            span = parse_span(row["reply"])
            row["span"] = span and list(span)
        elif "reply" in row and example.task == "choice":
            row["choice"] = parse_choice(row["reply"], example.options)
        return row | self._evidence(example, variant, video)

    def _run_model(
        self, row: Row, example: Example, variant: Variant, video: EncodedVideo, prompt: str
    ) -> None:
        protocol, answer = self._protocol, None
        options = {"query": example.query, "backend": protocol.backend, **variant.pruning()}
        if protocol.fidelity:
            unpruned = self._of_query.get("unpruned", lambda: self._unpruned(example))
            if variant == Variant():
                answer, logits = unpruned.answer, unpruned.logits
            else:
                trace = unpruned.force(video, prompt, **options)
                selection, logits = trace.selection, trace.logits
            row |= asdict(compare_logits(unpruned.logits, logits))
        if protocol.replies and answer is None:
            answer = video.ask(prompt, max_new_tokens=protocol.max_new_tokens, **options)
        if answer is not None:
            selection, row["reply"] = answer.selection, answer.text
            row["seconds"] |= answer.seconds
        row["tokens"], row["tokens_total"] = len(selection.indices), selection.roles.numel()
        row["backend"] = selection.backend

    def _evidence(self, example: Example, variant: Variant, video: EncodedVideo) -> Row:
        if (convention := self._protocol.evidence) is None:
            return {}
        options: dict[str, Any] = {"convention": convention, "backend": self._protocol.backend}
        pruned = whole = self._of_query.get(
            video, lambda: trace_evidence(video, example.query, keep=1, **options)
        )
        if variant.method is not None:
            pruned = trace_evidence(video, example.query, **variant.pruning(), **options)
        return {"er": evidence_retention(whole, pruned), "cs": pruned.connectivity}

    def _unpruned(self, example: Example) -> Unpruned:
        video = self._encoded("all")
        prompt = _prompt(example, video.duration)
        return Unpruned(video, prompt, max_new_tokens=self._protocol.max_new_tokens)

    def _graph(self, example: Example) -> SemanticGraph:
        if (row := self._loader.selector_row(example)) and row.graph:
            return row.graph
        graph = request_graph(self._model.complete, example.query, example.options)
        return graph or SemanticGraph()

    def _encoded(self, choice: str) -> EncodedVideo:
        frames, budget = self._frames(choice), self._protocol.max_video_tokens
        return self._of_video.get(
            tuple(frames.times), lambda: self._model.encode(frames, max_video_tokens=budget)
        )

    def _frames(self, choice: str) -> Frames:
        return self._of_video.get(choice, lambda: self._choose_frames(choice))

    def _choose_frames(self, choice: str) -> Frames:
        decoded = self._decoded.result()
        frames = decoded.frames
        if choice == "all":
            return frames
        if choice == "pruned":
            return frames.kept(self._loader.plan.prune(frames), self._model.merged_frames)
        pruned = self._frames("pruned")
        count = len(set(pruned.times))
        if choice == "even":
            matched = even_frames(decoded.info, count, max_side=decoded.max_side)
        elif decoded.row is not None:
            matched = selector_frames(decoded.info, decoded.row, count, max_side=decoded.max_side)
        elif frames.scores is not None:
            matched = frames.take(np.sort(np.argsort(-frames.scores, kind="stable")[:count]))
        else:
            raise ValueError("the best frames need a selector or a ranking model to score them")
        # Repeated as the pruned frames are, so that they cost as many tokens.
        return matched.take(np.arange(len(matched)).repeat(len(pruned) // count))


def _check_labels(example: Example, duration: float) -> None:
    """A span that lies wholly past the video's end would score 0 and look like the model's miss."""
    first = min((start for start, _ in example.windows), default=0)
    if first > duration + _SLACK_SECONDS:
        raise ValueError(
            f"the true span of {example.id!r} starts at {first:g} s, but the video ends at "
            f"{duration:.1f} s; times must be seconds (a spreadsheet may save 1:02 as 1:02:00)"
        )


def _prompt(example: Example, duration: float) -> str:
    if example.task == "grounding":
        return grounding_prompt(example.query, duration)
    return choice_prompt(example.query, example.options) if example.options else example.query
