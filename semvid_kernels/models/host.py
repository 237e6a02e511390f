"""Ids, masks and positions are worked out on the CPU, whatever torch's default device is."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch


@contextmanager
def on_host() -> Iterator[None]:
    # Setting a device slows every torch call, so the usual case does without.
    with nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu"):
        yield
