"""Run a model on one prompt that is short already."""

from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from ..selection.checks import check_integer
from .adapter import Adapter
from .feed import Feed, Feeder, as_position_ids
from .query import Queries
from .stopwatch import Stopwatch


class Runner:
    def __init__(self, model: Any, adapter: Adapter) -> None:
        self.model = model  # perhaps a wrapper around the adapter's
        self.adapter = adapter
        self.queries = Queries(adapter)
        self.feeder = Feeder(adapter)

    def forward(self, ids: Tensor, positions: Tensor, feed: Feed, **options: Any) -> Any:
        with self.feeder.feeding(feed):
            return self.model(**self._inputs(ids, positions), **options)

    def generate(
        self,
        ids: Tensor,
        positions: Tensor,
        feed: Feed | None,
        max_new_tokens: int,
        stopwatch: Stopwatch | None = None,
    ) -> tuple[str, list[int]]:
        """The greedy reply, and its tokens with any that ended it."""
        check_integer("max_new_tokens", max_new_tokens, 1)
        tokenizer = self.adapter.processor.tokenizer
        with self.feeder.feeding(feed):
            output = self.model.generate(
                **self._inputs(ids, positions),
                max_new_tokens=max_new_tokens,
                max_length=None,
                do_sample=False,
                num_beams=1,
                num_return_sequences=1,
                **self._endings(),
                use_cache=True,
                return_dict_in_generate=False,
                logits_processor=LogitsProcessorList([_PrefillLap(stopwatch)] if stopwatch else []),
            )
        reply = output[0, ids.shape[1] :].tolist()
        return tokenizer.decode(reply, skip_special_tokens=True).strip(), reply

    def _endings(self) -> dict[str, Any]:
        """Some checkpoints name only the end of a document, and would talk on past their turn."""
        named = self.adapter.model.generation_config.eos_token_id
        ends = list(named) if isinstance(named, list | tuple) else [named]
        ends = [
            end for end in (*ends, self.adapter.processor.tokenizer.eos_token_id) if end is not None
        ]
        # One row needs no padding, but `generate` warns on every call that has no id for it.
        return {"eos_token_id": ends, "pad_token_id": ends[0]} if ends else {}

    def _inputs(self, ids: Tensor, positions: Tensor) -> dict[str, Any]:
        return self.adapter.on_device(
            {
                "input_ids": ids,
                "attention_mask": torch.ones_like(ids),
                "position_ids": as_position_ids(positions),
            }
        )


class _PrefillLap(LogitsProcessor):
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        if "prefill" not in self._stopwatch.seconds:
            self._stopwatch.lap("prefill")
        return scores
