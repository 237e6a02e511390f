"""A video after the vision tower: each question only selects and prefills."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..selection import Method, Selection
from .adapter import Clip
from .chat import Chat
from .feed import TEXT, Feed
from .host import on_host
from .prompts import grounding_prompt
from .pruning import Pruning
from .query import check_text
from .replies import parse_span
from .runner import Runner
from .stopwatch import Stopwatch
from .vision import frame_tokens


@dataclass(frozen=True)
class Answer:
    text: str
    token_ids: list[int]  # as generated, with any token that ended the reply
    tokens_total: int  # of the video
    tokens_kept: int
    backend: str  # "none" if all tokens were kept, so that nothing had to be selected
    selection: Selection
    seconds: dict[str, float]  # "select", "prefill" (to the first token) and "generate"
    span: tuple[float, float] | None = None  # from `ground`, if the reply names one


@dataclass(frozen=True)
class Trace:
    """One forward pass. Positions here are columns of the sequence that the model saw."""

    logits: Tensor  # [n + 1, V] for a continuation of n: row i predicts its token i
    selection: Selection
    video_positions: Tensor  # [K]: where token `selection.indices[k]` stands
    question_positions: Tensor
    prompt_length: int  # without the continuation
    output: Any  # all that the model returned


class _Prompt(NamedTuple):
    ids: Tensor  # [1, L]
    positions: Tensor  # [axes, 1, L]
    feed: Feed
    question: range  # its columns


class EncodedVideo:
    """Made by `VideoModel.encode`. Questions change nothing here, so threads may share one."""

    def __init__(
        self,
        runner: Runner,
        chat: Chat,
        clip: Clip,
        levels: Tensor,
        frame_indices: np.ndarray,
        times: np.ndarray,
        duration: float,
        seconds: dict[str, float],
    ) -> None:
        self.features = frame_tokens(levels, clip)  # [T, P, D]
        self.grid = clip.grid
        self.frame_indices = frame_indices  # [T]: the first input frame behind each token frame
        self.times = times  # [T], of those frames
        self.duration = duration
        self.seconds = seconds  # "preprocess" and "vision"
        self._runner, self._chat, self._levels = runner, chat, levels

        # One text token after the head shows where the question's positions start.
        ids = torch.tensor([chat.head + chat.tail[:1]])
        self._positions = runner.adapter.timed_positions(ids, clip, times.tolist())
        self._ids = ids[0, :-1]
        placeholders = (self._ids == runner.adapter.video_token_id).nonzero()[:, 0]
        if len(placeholders) != levels.shape[1]:
            raise ValueError(
                f"the processor wrote {len(placeholders)} video placeholders, but the model gave "
                f"{levels.shape[1]} tokens; is it this model's processor?"
            )
        self._source = torch.full_like(self._ids, TEXT)
        self._source[placeholders] = torch.arange(len(placeholders))
        self._video_columns = placeholders[: clip.tokens]
        self._always_kept = (self._source == TEXT) | (self._source >= clip.tokens)

    @on_host()
    def ask(
        self,
        question: str,
        *,
        query: str | None = None,
        keep: float | None = None,
        max_tokens: int | None = None,
        method: str | Method = "semvid",
        backend: str = "auto",
        max_new_tokens: int = 128,
    ) -> Answer:
        """Answer greedily from the tokens chosen for `query`, which defaults to the question.

        `keep`, `max_tokens`, `method` and `backend` are those of `select`. `keep=1` is the
        unpruned model.
        """
        pruning = Pruning(keep, max_tokens, method, backend)
        stopwatch = Stopwatch(self.features.device)
        selection = self._select(question, query, pruning)
        stopwatch.lap("select")
        ids, positions, feed, _ = self._prompt(question, selection, [])
        text, token_ids = self._runner.generate(ids, positions, feed, max_new_tokens, stopwatch)
        stopwatch.lap("generate")
        total, kept = selection.roles.numel(), len(selection.indices)
        return Answer(text, token_ids, total, kept, selection.backend, selection, stopwatch.seconds)

    def ground(self, event: str, *, query: str | None = None, **options: Any) -> Answer:
        """Ask when `event` happens, with the bare event as the query. Options are `ask`'s."""
        prompt = grounding_prompt(check_text("event", event), self.duration)
        answer = self.ask(prompt, query=event if query is None else query, **options)
        return replace(answer, span=parse_span(answer.text))

    @torch.no_grad()
    @on_host()
    def forward(
        self,
        question: str,
        continuation: Sequence[int] = (),
        *,
        query: str | None = None,
        keep: float | None = None,
        max_tokens: int | None = None,
        method: str | Method = "semvid",
        backend: str = "auto",
        **model_options: Any,
    ) -> Trace:
        """One pass over `ask`'s prompt and then `continuation`, such as an `Answer.token_ids`.

        `model_options`, such as `output_attentions=True`, go to the model.
        """
        selection = self._select(question, query, Pruning(keep, max_tokens, method, backend))
        continuation = [int(token) for token in continuation]
        ids, positions, feed, asked = self._prompt(question, selection, continuation)
        rows = len(continuation) + 1
        options = {"use_cache": False, "logits_to_keep": rows} | model_options
        output = self._runner.forward(ids, positions, feed, **options)
        video_positions = (feed.source[0] != TEXT).nonzero()[: len(selection.indices), 0]
        return Trace(
            output.logits[0, -rows:],
            selection,
            video_positions.to(self.features.device),
            torch.arange(asked.start, asked.stop, device=self.features.device),
            ids.shape[1] - len(continuation),
            output,
        )

    def _select(self, question: str, query: str | None, pruning: Pruning) -> Selection:
        check_text("question", question)
        query = question if query is None else check_text("query", query)
        vectors = self._runner.queries.embed(query, self.features)
        return pruning.choose(self.features, vectors, self.grid)

    def _prompt(self, question: str, selection: Selection, continuation: list[int]) -> _Prompt:
        asked = self._chat.question_ids(question.strip(), self._runner.queries)
        text = torch.tensor(asked + self._chat.tail + continuation)
        stays = self._always_kept.index_fill(0, self._video_columns[selection.indices.cpu()], True)
        columns = stays.nonzero()[:, 0]
        ids = torch.cat([self._ids[columns], text])
        source = torch.cat([self._source[columns], torch.full_like(text, TEXT)])
        text_positions = self._positions[..., -1:] + torch.arange(len(text))
        positions = torch.cat([self._positions[..., columns], text_positions], -1)
        feed = Feed(self._levels, source[None])
        return _Prompt(ids[None], positions, feed, range(len(columns), len(columns) + len(asked)))
