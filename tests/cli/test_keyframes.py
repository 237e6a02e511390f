import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

import semvid_kernels as sk

from ..video.clips import write_clip


@pytest.fixture
def keyframes(semvid, scenes_clip, tiny_resnet, tiny_clip):
    return partial(semvid, "keyframes", scenes_clip, "--encoders", f"{tiny_resnet},{tiny_clip}")


def test_json_has_the_times_and_clusters(keyframes):
    found = keyframes("--frames", 6, "--json").json
    assert found["clusters"] == [[0, 1], [2, 3], [4, 5]]
    assert found["times"] == [found["input_times"][index] for index in found["indices"]]
    assert [time // 2 for time in found["times"]] == [0, 1, 2]


def test_text_has_a_line_for_each_kept_frame(keyframes):
    run = keyframes()
    assert [line.partition("\t")[2] for line in run.out.splitlines()] == [
        f"stands for 8 frames from {start}.00 to {start + 1}.75 s" for start in (0, 2, 4)
    ]
    assert "Kept 3 of 24 frames" in run.err


def test_frames_are_saved_at_full_size_beside_the_sheet(semvid, tiny_resnet, tmp_path):
    video, folder = write_clip(tmp_path / "wide.mp4", 3, size=(800, 96)), tmp_path / "new/kept"
    outputs = ("--save", folder, "--sheet", folder / "sheet.png")
    found = semvid("keyframes", video, "--encoders", tiny_resnet, *outputs, "--json").json
    saved = [Image.open(path) for path in sorted(folder.glob("wide-*.png"))]
    np.testing.assert_array_equal(saved, sk.read_video(video, times=found["times"]).frames)
    assert Image.open(folder / "sheet.png").format == "PNG"


def test_an_aks_rows_odd_frame_survives_unless_the_rule_is_the_papers(keyframes, tmp_path):
    (tmp_path / "aks.json").write_text("[[0], [1, 2, 20]]")
    found = keyframes("--selector", tmp_path / "aks.json", "--row", 1, "--json").json
    assert (found["input_times"], found["clusters"]) == ([0.25, 0.5, 5], [[0, 1], [2]])
    printed = keyframes(
        "--selector", tmp_path / "aks.json", "--row", 1, "--rule", "paper", "--json"
    )
    assert printed.json["clusters"] == [[0, 1, 2]]


def test_videos_with_long_and_like_names_keep_their_own_frames(
    semvid, scenes_clip, tiny_resnet, tmp_path
):
    for stem in ("a" * 100 + "1", "a" * 100 + "2", "b" + "é" * 125):
        video = shutil.copy(scenes_clip, tmp_path / f"{stem}.mp4")
        semvid("keyframes", video, "--encoders", tiny_resnet, "--save", tmp_path / "kept")
    assert len(list((tmp_path / "kept").iterdir())) == 3 * 3


def test_a_language_model_is_refused_as_an_encoder(semvid, scenes_clip, qwen_folder):
    assert "--encoders" in semvid("keyframes", scenes_clip, "--encoders", qwen_folder).err
