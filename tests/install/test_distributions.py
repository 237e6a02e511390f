"""Plain `pip install` of each kind of distribution, and one wheel on other machines."""

import os
import platform
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import torch

from .environment import CHECKOUT, run

pytestmark = pytest.mark.install

SELF_CHECK = """
import torch, semvid_kernels as sk
from semvid_kernels.backends.cpu import instruction_set
from semvid_kernels.selection.samples import sample_inputs
for method in ("semvid", "semvid-qwen2.5"):
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        arguments = (*sample_inputs((3, 70, 96), 5, dtype), 0.2, method, (7, 10))
        assert torch.equal(*(sk.select(*arguments, name).roles for name in ("cpu", "reference")))
print(instruction_set())
"""


def files_under(folder, root):
    files = (path for path in (root / folder).rglob("*") if path.is_file())
    built = (".pyc", ".so")
    return {path.relative_to(root).as_posix() for path in files if path.suffix not in built}


def test_wheel(wheel, from_wheel, ask):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    (extension,) = names - files_under("semvid_kernels", CHECKOUT)
    assert extension.startswith("semvid_kernels/_native.")
    assert names == {extension, *files_under("semvid_kernels", CHECKOUT)}
    assert ask(from_wheel) == "cpu"
    if shutil.which("nvcc"):
        assert from_wheel.doctor()[0]["cuda top-k"] == "built"


def test_sdist_made_without_a_compiler(source, environment, ask):
    folders = ("benchmarks", "csrc", "docs", "scripts", "semvid_kernels", "tests")
    expected = {"LICENSE", "Makefile"}.union(*(files_under(name, source) for name in folders))
    (source / "semvid_kernels" / "_native.so").write_text("left by an earlier build")
    run(sys.executable, "-m", "build", "--sdist", folder=source, CXX="none")
    (sdist,) = source.glob("dist/*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert expected <= names
    assert not [name for name in names if name.endswith(".so")]
    environment.pip("install", sdist)
    assert ask(environment) == "cpu"


def test_git_url_with_no_nvcc_and_no_triton(source, environment, ask):
    repository = source.rename(source.with_name("repository"))
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), (*author, "commit", "--no-gpg-sign", "-m", "All")):
        run("git", *command, folder=repository)
    environment.pip("install", f"git+{repository.as_uri()}", CUDA_HOME="none")
    environment.remove("triton")
    assert ask(environment) == "cpu"
    versions, backends = environment.doctor()
    assert "without nvcc" in versions["cuda top-k"]
    assert versions["triton"] == "not installed"
    assert "Triton is missing" in backends["triton"]["detail"]
    assert backends["cpu"]["status"] == "ok"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates older x86 CPUs")
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
@pytest.mark.parametrize(("cpu", "expected"), [("Haswell", "avx2"), ("Nehalem", "portable")])
def test_wheel_on_a_cpu_without_avx512(from_wheel, cpu, expected):
    result = from_wheel.run("qemu-x86_64", "-cpu", cpu, from_wheel.python, "-c", SELF_CHECK)
    assert result.stdout.strip() == expected


@pytest.mark.skipif("OTHER_TORCH" not in os.environ, reason="OTHER_TORCH names its folder")
def test_wheel_under_another_torch(from_wheel, ask):
    libraries = str(Path(os.environ["OTHER_TORCH"]).resolve())
    versions, backends = from_wheel.doctor(PYTHONPATH=libraries)
    assert not torch.__version__.startswith(versions["torch"])
    assert backends["cpu"]["status"] == "ok"
    assert ask(from_wheel, PYTHONPATH=libraries) == "cpu"
