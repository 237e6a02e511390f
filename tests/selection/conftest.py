import pytest
import torch


@pytest.fixture(autouse=True)
def poisoned_buffers(monkeypatch):
    """Fills each fresh buffer, so that a kernel cannot pass on what the memory held before."""
    new_empty = torch.Tensor.new_empty

    def poisoned(self, *args, **kwargs):
        buffer = new_empty(self, *args, **kwargs)
        return buffer.fill_(torch.nan if buffer.is_floating_point() else 111)

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)
