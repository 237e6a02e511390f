"""Imports point one way, and the light entry points stay light."""

import ast
import pkgutil
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import semvid_kernels

PACKAGE = Path(semvid_kernels.__file__).parent
LAYERS = ("lazy devices", "backends", "selection", "models keyframes video", "evaluation", "cli")
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts.split()}


def imported_names(path):
    """Absolute names, also of imports inside functions and of those for type checkers."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def parts_used_by(part):
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    names = (name.split(".") for path in paths for name in imported_names(path))
    members = {name[1] for name in names if name[0] == "semvid_kernels" and name[1:]}
    homes = {name: home for home, exported in semvid_kernels._MODULES.items() for name in exported}
    return {homes.get(name, name) for name in members} - {part, "__version__"}


def test_every_part_has_a_layer():
    parts = {module.name for module in pkgutil.iter_modules([PACKAGE])}
    assert parts - {"__main__", "_native"} == set(HEIGHT)


@pytest.mark.parametrize("part", HEIGHT)
def test_imports_point_one_way(part):
    for used in parts_used_by(part):
        assert HEIGHT[used] <= HEIGHT[part], f"{part} imports {used}"
        assert part not in parts_used_by(used), f"{part} and {used} import each other"


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from semvid_kernels.cli.main import build_parser; build_parser()", {"torch", "av"}),
        ("from semvid_kernels import read_video", {"torch"}),
        ("from semvid_kernels import select", {"transformers", "triton", "av"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, heavy):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    assert not heavy & set(subprocess.check_output(command, cwd=PACKAGE.parent, text=True).split())
