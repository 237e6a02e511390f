import json
from types import SimpleNamespace

import pytest

from semvid_kernels.cli.main import main

from ..keyframes.conftest import no_proxy, scenes_clip, tiny_clip, tiny_resnet  # noqa: F401
from ..models import tiny


@pytest.fixture(scope="session")
def smolvlm_folder(tmp_path_factory):
    return tiny.save("smolvlm", tmp_path_factory.mktemp("smolvlm"))


@pytest.fixture(scope="session")
def qwen_folder(tmp_path_factory):
    return tiny.save("qwen3_vl", tmp_path_factory.mktemp("qwen"))


@pytest.fixture
def semvid(capsys):
    """Run a command in this process. With `--json`, `.json` is all of stdout, parsed."""

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in arguments and status == 0 else None
        return SimpleNamespace(status=status, out=out, err=err, json=parsed)

    return run
