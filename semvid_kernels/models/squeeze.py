"""Take dropped tokens out of a batch. Rows close up to the right, so their ends stay in place."""

from typing import Any

import torch
from torch import Tensor

from .adapter import Inputs

IGNORED_LABEL = -100


class Squeeze:
    def __init__(self, mask: Tensor, dropped: Tensor) -> None:
        """Both are bool [B, L] on the CPU."""
        stays = ~dropped
        if dropped.any():
            stays &= mask.cumsum(-1) > 0  # left padding is laid anew
        width = int(stays.sum(-1).max())
        # New padding reuses ids that the row had anyway, so repetition penalties see no change.
        self.columns = stays.to(torch.uint8).argsort(stable=True)[:, -width:]
        self.removed = mask.shape[1] - width
        self._stays = stays.gather(1, self.columns)
        was_real = mask.gather(1, self.columns)
        self.mask = was_real & self._stays
        self.adds_padding = bool((was_real != self.mask).any())

    def take(self, values: Tensor, padding: int | None = None) -> Tensor:
        """[..., B, L] to [..., B, width]."""
        columns = self.columns.to(values.device).expand(*values.shape[:-1], -1)
        values = values.gather(-1, columns)
        if padding is None:
            return values
        return values.masked_fill(~self._stays.to(values.device), padding)

    def inputs(self, inputs: Inputs) -> dict[str, Any]:
        """The short form of those arguments that go by token."""
        short = {"input_ids": self.take(inputs["input_ids"])}
        if inputs.get("labels") is not None:
            labels = short["labels"] = self.take(inputs["labels"], IGNORED_LABEL)
            after_padding = ~self._stays[:, :-1].to(labels.device)
            # Nothing predicts a row's start.
            labels[:, 1:].masked_fill_(after_padding, IGNORED_LABEL)
        if inputs.get("shift_labels") is not None:
            short["shift_labels"] = self.take(inputs["shift_labels"], IGNORED_LABEL)
        if isinstance(wanted := inputs.get("logits_to_keep"), Tensor):
            short["logits_to_keep"] = self._find(wanted.cpu()).to(wanted.device)
        return short

    def _find(self, wanted: Tensor) -> Tensor:
        batch, width = self.columns.shape
        wanted = wanted % (width + self.removed)
        places = torch.full((batch, width + self.removed), -1)
        places.scatter_(1, self.columns, torch.where(self._stays, torch.arange(width), -1))
        places = places[:, wanted]
        if (places < 0).any() or (places != places[0]).any():
            raise ValueError(
                "logits_to_keep names tokens that were dropped, or that pruning moved to "
                "different columns in different rows"
            )
        return places[0]
