import numpy as np
import pytest

from ..video.clips import write_clip
from . import tiny


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    return tiny.save_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    return tiny.save_resnet(tmp_path_factory.mktemp("resnet"))


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def scenes_clip(tmp_path_factory):
    """Six seconds at 4 frames a second: red, green, then blue, each growing a little brighter."""
    colours = [np.eye(3)[number // 8] * (215 + 5 * (number % 8)) for number in range(24)]
    frames = [np.full((64, 64, 3), colour, np.uint8) for colour in colours]
    return write_clip(tmp_path_factory.mktemp("clip") / "scenes.mp4", frames, fps=4)
