import functools

import pytest
import torch

from . import tiny
from .rig import Rig

# The mixture-of-experts variants share all code with their dense kin, and get the core tests.
DENSE = [family for family in tiny.FAMILIES if not family.endswith("moe")]


@pytest.fixture(scope="session")
def rigs(device):
    """A shared model for each family. Tests that change one build their own."""
    torch.backends.cudnn.allow_tf32 = False  # convolutions would differ with the chunk size

    @functools.cache
    def rig(family):
        if family == "smolvlm":
            pytest.importorskip("num2words")
        return Rig(family, *tiny.build(family, device=device))

    return rig


@pytest.fixture(params=DENSE)
def rig(request, rigs):
    return rigs(request.param)


@pytest.fixture(params=tiny.FAMILIES)
def any_rig(request, rigs):
    return rigs(request.param)


@pytest.fixture(params=["qwen3_vl"])  # in the test's name, where the GPU check looks for it
def qwen(request, rigs):
    return rigs(request.param)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield
