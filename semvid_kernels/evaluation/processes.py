"""The processes of one run: those that torchrun started, or this one alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from torch import cuda, distributed

Value = TypeVar("Value")

# Processes meet only at the start and the end, and may finish days apart.
_PATIENCE = timedelta(days=20)


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    local_rank: int = 0

    @classmethod
    def from_environment(cls) -> "Processes":
        if not distributed.is_torchelastic_launched():
            return cls()
        return cls(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))

    def device(self) -> str | None:
        """This process's own GPU, or None to take the usual default."""
        if self.count == 1 or not cuda.is_available():
            return None
        return f"cuda:{self.local_rank % cuda.device_count()}"

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Only rows travel, so gloo serves on GPUs too. A group that exists already is used."""
        if self.count == 1 or distributed.is_initialized():
            yield
            return
        distributed.init_process_group("gloo", timeout=_PATIENCE)
        try:
            yield
        finally:
            distributed.destroy_process_group()

    def exchange(self, value: Value) -> list[Value]:
        """Every process's value, once all have arrived."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value)
        return values
