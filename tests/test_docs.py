"""The manual: its Python runs, its commands parse, and its links lead somewhere."""

import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
from markdown_it import MarkdownIt

from semvid_kernels.cli.main import build_parser
from semvid_kernels.models import registry
from tests.keyframes import tiny as encoders
from tests.models import tiny
from tests.video.clips import write_clip

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TINY_MODELS = {
    "HuggingFaceTB/SmolVLM2-500M-Video-Instruct": lambda folder: tiny.save("smolvlm", folder),
    "Qwen/Qwen3-VL-4B-Instruct": lambda folder: tiny.save("qwen3_vl", folder),
    "facebook/dinov2-small": encoders.save_vit_classifier,
    "microsoft/resnet-50": encoders.save_resnet,
    "openai/clip-vit-base-patch32": encoders.save_clip,
}


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def shell_lines(page):
    """The page's `semvid` commands, and the assignments that they may use."""
    script = "".join(block.content for block in blocks(page, "sh", "bash", "shell"))
    for line in script.replace("\\\n", " ").splitlines():
        if command := re.match(r"(?:[^#]*?[ /])??semvid (.*)|[^#]* -m semvid_kernels (.*)", line):
            yield f"semvid {command[1] or command[2]}"
        elif re.fullmatch(r'\w+="[^"]*"', line):
            yield line


def anchors(page):
    """As GitHub derives them from the headings."""
    parsed = tokens(page)
    headings = (parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def each_page(keep):
    pages = [page for page in PAGES if keep(page)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder named like a hub id is opened in its place, so the examples run as written."""
    folder = tmp_path_factory.mktemp("inputs")
    for name, save in TINY_MODELS.items():
        save(folder / name)
    write_clip(folder / "clip.mp4", list(tiny.random_frames(16)), fps=4)
    return folder


@each_page(lambda page: blocks(page, "python"))
def test_python_runs(page, inputs, tmp_path, monkeypatch):
    for entry in inputs.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "no-cache"))
    monkeypatch.setattr(registry, "_ADAPTERS", dict(registry._ADAPTERS))  # a page adds one
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        lines_above = "\n" * (block.map[0] + 1)  # so that a traceback points into the page
        exec(compile(lines_above + block.content, page, "exec"), namespace)


@each_page(lambda page: any(line.startswith("semvid ") for line in shell_lines(page)))
def test_commands_parse(page, tmp_path):
    lines = list(shell_lines(page))
    # The shell expands variables and braces; this `semvid` only records its arguments.
    record = """semvid() { printf '%s\\0' "$@" >>calls; echo >>calls; }"""
    subprocess.run(["bash", "-uec", "\n".join([record, *lines])], cwd=tmp_path, check=True)
    calls = (tmp_path / "calls").read_text(encoding="utf-8").split("\0\n")[:-1]
    assert len(calls) >= sum(line.startswith("semvid ") for line in lines)
    for call in calls:
        try:
            build_parser().parse_args(call.split("\0"))
        except SystemExit as stop:
            assert stop.code == 0, call.split("\0")  # 0 after --help


@each_page(lambda page: True)
def test_relative_links_resolve(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    addresses = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    broken = []
    for link in (urlsplit(address) for address in addresses if address):
        target = page.parent / unquote(link.path) if link.path else page
        if link.scheme:
            continue
        if not target.exists() or (link.fragment and unquote(link.fragment) not in anchors(target)):
            broken.append(link.geturl())
    assert not broken
