"""Build the extension with ninja: the CPU back end, and the CUDA top-k where there is nvcc.

A missing tool leaves its part out. An error from a tool that is present fails the build.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import ninja
import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("csrc")
# Contraction is off so that equal tokens get equal scores; the kernels fuse explicitly.
HOST_FLAGS = ["-std=c++20", "-O3", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-Wall"]
INSTRUCTION_SETS = {"portable": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mf16c"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mfma"]
GPU_ARCHITECTURES = ("80", "90", "100", "120")  # each also serves its later minor versions


def find_compiler() -> list[str] | None:
    if sys.platform == "win32":  # the kernels use the vector types of GCC and Clang
        return None
    if "CXX" in os.environ:
        command = shlex.split(os.environ["CXX"])
        return command if command and shutil.which(command[0]) else None
    return next(([name] for name in ("c++", "g++", "clang++") if shutil.which(name)), None)


def find_nvcc() -> str | None:
    if "CUDA_HOME" in os.environ:
        return shutil.which("nvcc", path=Path(os.environ["CUDA_HOME"], "bin"))
    return shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")


def openmp_flags(compiler: list[str]) -> list[str]:
    """Apple's Clang has no OpenMP; the extension then runs on one thread."""
    with tempfile.TemporaryDirectory() as folder:
        trial = [*compiler, "-fopenmp", "-x", "c++", "-", "-o", f"{folder}/trial"]
        result = subprocess.run(trial, input=b"int main() {}", capture_output=True)
    return ["-fopenmp"] if result.returncode == 0 else []


def nvcc_flags(nvcc: str) -> list[str]:
    known = subprocess.check_output([nvcc, "--list-gpu-code"], text=True).split()
    codes = [code for code in GPU_ARCHITECTURES if f"sm_{code}" in known]
    targets = [f"-gencode=arch=compute_{code},code=sm_{code}" for code in codes]
    future_cards = "-gencode=arch=compute_80,code=compute_80"
    return ["-std=c++17", "-O3", "-Xcompiler=-fPIC,-fvisibility=hidden", *targets, future_cards]


def cuda_runtime_flags(nvcc: str) -> list[str]:
    """Link the runtime statically, from the folders that nvcc itself would search."""
    steps = subprocess.run([nvcc, "--dryrun", "a.o"], capture_output=True, text=True, check=True)
    line = next(line for line in steps.stderr.splitlines() if line.startswith("#$ LIBRARIES="))
    folders = shlex.split(line.partition("=")[2])
    return [*folders, "-lcudart_static", "-ldl", "-lrt", "-pthread", "-Wl,--exclude-libs,ALL"]


class BuildWithNinja(build_ext):
    def build_extension(self, extension: Extension) -> None:
        folder = Path(self.build_temp).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        self.write_rules(folder / "build.ninja")
        subprocess.run([sys.executable, "-m", "ninja", "-C", folder], check=True)
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / "native.so", target)

    def write_rules(self, path: Path) -> None:
        compiler, nvcc = find_compiler(), find_nvcc()
        extra = shlex.split(os.environ.get("CXXFLAGS", ""))
        host = [*compiler, *HOST_FLAGS, *openmp_flags(compiler), *extra]
        binding = [
            *host,
            "-O1",
            f"-I{pybind11.get_include()}",
            f"-I{sysconfig.get_path('include')}",
        ]
        libraries = shlex.split(os.environ.get("LDFLAGS", ""))
        if sys.platform == "darwin":
            libraries += ["-undefined", "dynamic_lookup"]

        kernels = SOURCES / "cpu" / "kernels.cpp"
        objects = {
            name: (kernels, [*host, *flags, f"-DSEMVID_KERNELS={name}_kernels"])
            for name, flags in INSTRUCTION_SETS.items()
        }
        for source in sorted(set(SOURCES.glob("cpu/*.cpp")) - {kernels}):
            objects[source.stem] = (source, host)
        if nvcc:
            objects["cuda"] = (SOURCES / "cuda" / "top_k.cu", [nvcc, *nvcc_flags(nvcc)])
            binding.append("-DSEMVID_CUDA")
            libraries += cuda_runtime_flags(nvcc)
        objects["bindings"] = (SOURCES / "bindings.cpp", binding)

        def quoted(words: list[str]) -> str:
            return shlex.join(words).replace("$", "$$")

        with path.open("w") as file:
            rules = ninja.Writer(file)
            rules.rule("compile", "$tool -MD -MF $out.d -c $in -o $out", depfile="$out.d")
            rules.rule("link", f"{quoted(host)} -shared $in {quoted(libraries)} -o $out")
            for name, (source, tool) in objects.items():
                inputs = str(source.resolve()).replace("$", "$$")
                rules.build(f"{name}.o", "compile", inputs, variables={"tool": quoted(tool)})
            rules.build("native.so", "link", [f"{name}.o" for name in objects])


def extensions() -> list[Extension]:
    if not find_compiler() or not Path(sysconfig.get_path("include"), "Python.h").exists():
        print("no C++ compiler or no Python headers: installing without the cpu back end")
        return []
    files = sorted(str(path) for path in SOURCES.rglob("*.*"))
    return [Extension("semvid_kernels._native", sources=files)]  # which also fills the sdist


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildWithNinja})
