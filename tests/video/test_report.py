import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import ImageColor

from semvid_kernels.video.report import ReportEntry, write_report
from semvid_kernels.video.roles import DROPPED_BRIGHTNESS, ROLES

MARKUP = "</script><img src=x onerror=\"window.ran=1\"><!-- & {{ 7 * 7 }} 'é視'\nsecond line"

# Works the page as a user would, and leaves what it saw in the document.
DRIVER = """<script>
addEventListener("load", () => {
  const $ = query => document.querySelector(query);
  const texts = query => [...document.querySelectorAll(query)].map(node => node.textContent);
  const pen = $("canvas").getContext("2d");
  const pixel = (x, y) => [...pen.getImageData(x, y, 1, 1).data].slice(0, 3);
  const state = () => ({
    caption: $("#caption").textContent, edge: pixel(300, 1), first: pixel(300, 150),
    last: pixel(900, 450), charts: document.querySelectorAll(".budget:not([hidden]) .chart").length,
  });
  const seen = { opened: state() };
  $("#scrubber").value = 2;
  $("#scrubber").dispatchEvent(new Event("input", { bubbles: true }));
  seen.scrubbed = state();
  $("#show-tokens").click();
  seen.plain = state();
  $("#show-tokens").click();
  const box = $(".chart").getBoundingClientRect();
  const clientX = box.left + box.width / 2;
  $(".chart").dispatchEvent(new PointerEvent("pointerdown", { buttons: 1, clientX }));
  seen.chartClicked = state();
  document.querySelectorAll(".entry")[1].click();
  seen.unpruned = state();
  $("#play").click();
  setTimeout(() => {
    seen.played = state();
    $("#play").click();
    Object.assign(seen, {
      questions: texts(".question"), answers: texts(".answer"), timings: texts(".timings span"),
      title: [document.title, $("h1").textContent], ran: window.ran ?? false,
      images: document.images.length, fetched: performance.getEntriesByType("resource").length,
    });
    document.body.dataset.seen = JSON.stringify(seen);
  }, 450);
});
</script>"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    folder = tmp_path_factory.mktemp("report")
    page = folder / "report.html"
    frames = np.stack([np.full((32, 64, 3), level, np.uint8) for level in (80, 160, 240)])
    roles = np.array([[1, 0, 0, 0], [2, 2, 0, 0], [3, 1, 1, 0]])
    entries = [
        ReportEntry(MARKUP, MARKUP, roles, {"select": 0.0012, "prefill": 1.5}, MARKUP, (0.5, 1)),
        ReportEntry("Why?", "", None, {MARKUP: 2}),
    ]
    write_report(page, frames, [0, 0.5, 1], (2, 2), entries, title="<b>clip</b>.mp4")
    page.write_text(page.read_text("utf-8").replace("</body>", DRIVER + "</body>"), "utf-8")

    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={folder / 'profile'}",
        "--virtual-time-budget=5000",
        "--dump-dom",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root otherwise
    result = subprocess.run(
        [chromium, *flags, page.as_uri()], capture_output=True, check=True, timeout=180
    )
    return json.loads(html.unescape(re.search('data-seen="(.*?)"', result.stdout.decode())[1]))


@pytest.mark.parametrize(
    ("step", "caption", "level", "role"),
    [
        ("opened", "0.0 s · frame 1 of 3 · 1 kept", 80, ROLES[0]),
        ("scrubbed", "1.0 s · frame 3 of 3 · 3 kept", 240, ROLES[2]),
        ("chartClicked", "0.5 s · frame 2 of 3 · 2 kept", 160, ROLES[1]),
    ],
)
def test_scrubber_and_chart_show_a_frame_with_its_tokens(seen, step, caption, level, role):
    state = seen[step]
    assert (state["caption"], state["charts"]) == (caption, 1)
    assert tuple(state["edge"]) == ImageColor.getrgb(role.colour)
    assert state["first"] == pytest.approx([level] * 3, abs=2)
    assert state["last"] == pytest.approx([level * DROPPED_BRIGHTNESS] * 3, abs=2)


def test_tokens_can_be_hidden_and_an_unpruned_run_has_none(seen):
    assert seen["plain"]["edge"] == seen["plain"]["last"] == pytest.approx([240] * 3, abs=2)
    assert seen["unpruned"]["last"] == pytest.approx([160] * 3, abs=2)
    assert seen["unpruned"]["charts"] == 0


def test_play_advances(seen):
    assert seen["played"]["caption"] == "1.0 s · frame 3 of 3"


def test_text_stays_text_and_nothing_is_fetched(seen):
    assert (seen["questions"], seen["answers"]) == ([MARKUP, "Why?"], [MARKUP, ""])
    assert seen["timings"] == ["select 1.2 ms", "prefill 1.50 s", f"{MARKUP} 2.00 s"]
    assert seen["title"] == ["<b>clip</b>.mp4"] * 2
    assert (seen["ran"], seen["images"], seen["fetched"]) == (False, 0, 0)


def test_size_stops_growing_with_the_frames(tmp_path):
    frame = np.random.default_rng(0).integers(256, size=(36, 64, 3), dtype=np.uint8)
    sizes = {}
    for count in (1, 240, 5000):
        entry = ReportEntry("Q", "A", np.resize(np.arange(4), (count, 64)))
        write_report(tmp_path / "report.html", [frame] * count, range(count), (8, 8), [entry])
        page = (tmp_path / "report.html").read_text("utf-8")
        assert page.count("data:image/jpeg") == min(count, 240)
        sizes[count] = len(page)
    assert sizes[5000] < 1.05 * sizes[240]


def test_bad_input_leaves_an_earlier_report_alone(tmp_path):
    page, frames = tmp_path / "report.html", np.zeros((2, 8, 8, 3), np.uint8)
    page.write_text("earlier")
    with pytest.raises(ValueError, match="at least one"):
        write_report(page, frames, [0, 1], (2, 2), [])
    with pytest.raises(ValueError, match="roles has shape"):
        write_report(page, frames, [0, 1], (2, 2), [ReportEntry("Q", "A", np.zeros((3, 4), int))])
    assert page.read_text() == "earlier"
