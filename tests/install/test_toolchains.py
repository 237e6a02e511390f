"""A missing tool leaves its part out; an error from one that is present fails the install."""

import shutil

import pytest

pytestmark = pytest.mark.install


def fake_cuda(folder, script):
    nvcc = folder / "cuda" / "bin" / "nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text(f"#!/bin/sh\n{script}\n")
    nvcc.chmod(0o755)
    return str(nvcc.parents[1])


def failed_install(environment, source, **variables):
    result = environment.pip("install", source, check=False, **variables)
    assert result.returncode
    assert not list(environment.packages.glob("semvid*"))
    assert "CUDA_HOME=none" in result.stderr  # the way out
    return result.stderr


def test_no_compiler(source, environment, ask):
    environment.pip("install", source, PATH=str(environment.bin))
    assert ask(environment) == "reference"
    _, backends = environment.doctor()
    assert backends["cpu"]["status"] == "unavailable"
    assert "C++ compiler" in backends["cpu"]["detail"]


@pytest.mark.parametrize("file", ["cpu/kernels.cpp", "cuda/top_k.cu"])
def test_a_compile_error_fails_the_install(source, environment, file):
    if file.endswith(".cu") and not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    (source / "csrc" / file).write_text('#include "a planted fault"\n')
    assert "a planted fault" in failed_install(environment, source, CXXFLAGS="-O0")


def test_a_broken_nvcc_fails_the_install(source, environment, tmp_path):
    home = fake_cuda(tmp_path, "echo unsupported GNU version >&2; exit 1")
    assert "unsupported GNU version" in failed_install(environment, source, CUDA_HOME=home)


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs Clang")
def test_clang_with_an_old_nvcc_and_conflicting_flags(source, environment, tmp_path):
    home = fake_cuda(tmp_path, "echo Cuda compilation tools, release 10.1, V10.1.243")
    flags = "-std=c++17 -ffast-math"
    environment.pip("install", source, CXX="clang++", CXXFLAGS=flags, CUDA_HOME=home)
    versions, backends = environment.doctor()
    assert "without nvcc" in versions["cuda top-k"]
    assert backends["cpu"]["status"] == "ok"
