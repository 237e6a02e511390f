import sys

import pytest

from .environment import Environment, copy_checkout, run

AWKWARD = "Zoë's two  spaces"


def pytest_collection_modifyitems(config, items):
    """These run only when -m asks for them; `-m "not weights"` does not."""
    if "install" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("install")])
        items[:] = [item for item in items if not item.get_closest_marker("install")]


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "new environment")


@pytest.fixture
def source(tmp_path):
    return copy_checkout(tmp_path / AWKWARD)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    source = copy_checkout(tmp_path_factory.mktemp("wheel") / AWKWARD)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ".", folder=source)
    (built,) = source.glob("*.whl")
    return built


@pytest.fixture(scope="session")
def from_wheel(wheel, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("from-wheel"))
    environment.pip("install", wheel)
    return environment


@pytest.fixture(scope="session")
def ask(tmp_path_factory):
    """Runs `semvid ask` in an environment, and returns the back end that it used."""
    from ..models import tiny
    from ..video.clips import write_clip

    folder = tmp_path_factory.mktemp("inputs")
    clip, model = write_clip(folder / "clip.mp4"), tiny.save("smolvlm", folder / "model")

    def ask(environment, **variables):
        options = ("--model", model, "--frames", "4", "--max-new-tokens", "4")
        result = environment.semvid(
            "ask", clip, "What moves?", *options, CUDA_VISIBLE_DEVICES="", **variables
        )
        assert result["answer"]
        assert (result["tokens_total"], result["tokens_kept"]) == (64, 8)
        return result["backend"]

    return ask
