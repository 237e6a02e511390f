import json
import re
from functools import partial

import pytest
from PIL import Image

import semvid_kernels as sk
from semvid_kernels.keyframes import FrameRanker, top_frames
from semvid_kernels.models.chat import Chat

from ..keyframes.test_graph import TEXT as GRAPH_TEXT

STAGES = {"decode", "vision", "select", "prefill", "generate"}


@pytest.fixture
def ask(semvid, scenes_clip, smolvlm_folder):
    return partial(semvid, "ask", "--model", smolvlm_folder, "--max-new-tokens", 6, scenes_clip)


@pytest.fixture
def calls(monkeypatch):
    """`calls(owner, name)` is the list of the (args, kwargs) that the real method then gets."""

    def watch(owner, name):
        seen, real = [], getattr(owner, name)

        def spy(*args, **kwargs):
            seen.append((args, kwargs))
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, spy)
        return seen

    return watch


def test_the_answers_are_those_of_the_python_calls(ask, scenes_clip, smolvlm_folder):
    encoded = sk.load(smolvlm_folder).encode(sk.read_video(scenes_clip, None, 4))
    pruned = encoded.ask("Why?", keep=0.25, method="stride", max_new_tokens=6)
    unpruned = encoded.ask("Why?", keep=1, max_new_tokens=6)
    assert pruned.text != unpruned.text

    settings = ("--keep", 0.25, "--method", "stride", "--backend", "reference")
    found = ask("Why?", "--frames", 4, *settings, "--compare", "--json").json
    assert (found["answer"], found["unpruned"]["answer"]) == (pruned.text, unpruned.text)
    assert (found["tokens_kept"], found["tokens_total"], found["tokens_saved"]) == (16, 64, 48)
    assert found["backend"] == "reference"
    assert set(found["seconds"]) >= STAGES

    plain = ask("Why?", "--frames", 4, *settings)
    assert plain.out == f"{pruned.text}\n"
    assert "16 of 64 tokens" in plain.err


def test_several_questions_share_one_encoding(ask, calls, tmp_path):
    encodings = calls(sk.VideoModel, "encode")
    one, two, page = (tmp_path / name for name in ("one.png", "two.png", "page.html"))
    pictures = ("--overlay", two, "--report", page)
    found = ask("Who?", "Is <b>this</b> bold?", "--compare", "--json", *pictures).json
    assert len(encodings) == 1
    assert [result["question"] for result in found] == ["Who?", "Is <b>this</b> bold?"]
    assert found[0]["answer"] == ask("Who?", "--json", "--overlay", one).json["answer"]
    assert Image.open(two).height == 2 * Image.open(one).height
    assert "Is &lt;b&gt;this&lt;/b&gt; bold?" in page.read_text()


@pytest.mark.parametrize(
    ("options", "frames", "tokens"),
    [
        ((), 12, 24),
        (("--frames", 16), 16, 32),
        (("--fps", 1), 6, 12),
        (("--fps", 4, "--frames", 5, "--max-tokens", 33), 5, 33),
    ],
)
def test_frame_and_token_options(ask, options, frames, tokens):
    found = ask("Why?", "--json", *options).json
    assert (found["frames_total"], found["tokens_kept"]) == (frames, tokens)


def test_frames_past_the_models_limit_are_thinned_with_a_warning(ask, monkeypatch):
    monkeypatch.setattr(sk.VideoModel, "max_frames", lambda *_: 3)
    run = ask("Why?", "--json")
    assert run.json["frames_total"] == 3
    assert "warning: the model takes 3 frames, not 12" in run.err


def test_too_few_tokens_are_refused_before_the_vision_tower(ask, calls):
    encodings = calls(sk.VideoModel, "encode")
    assert "--max-tokens must be at least 12" in ask("Why?", "--max-tokens", 5).err
    assert encodings == []


@pytest.mark.parametrize(("model", "repeats"), [("smolvlm_folder", 1), ("qwen_folder", 2)])
def test_frame_pruning_chains_with_token_pruning(ask, calls, request, tiny_resnet, model, repeats):
    prompts = calls(Chat, "with_video")
    options = ("--model", request.getfixturevalue(model), "--keep", 0.5, "--json")
    pruning = ("--prune-frames", "--encoders", tiny_resnet)
    found = ask("Why?", *options, *pruning).json
    assert [time // 2 for time in found["times"]] == [0, 1, 2]
    assert prompts[0][0][3] == [time for time in found["times"] for _ in range(repeats)]
    assert (found["frames_total"], found["frames_kept"], found["frames_saved"]) == (12, 3, 9)
    assert found["tokens_kept"] == round(0.5 * prompts[0][0][2].tokens)
    assert "prune_frames" in found["seconds"]

    unpruned = ask("Why?", *options, *pruning, "--compare").json["unpruned"]
    assert (unpruned["frames_kept"], unpruned["tokens_kept"]) == (12, found["tokens_total"])


def test_the_graph_comes_before_the_choices_and_is_not_the_query(ask, calls, monkeypatch):
    monkeypatch.setattr(sk.VideoModel, "complete", lambda *_, **__: GRAPH_TEXT)
    asked = calls(sk.EncodedVideo, "ask")
    found = ask("Who?", "--graph", "--option", "a cook", "--option", "a cat", "--json").json
    (((_, prompt), settings),) = asked
    assert prompt.startswith(f"{GRAPH_TEXT}\n\nWho?\nA. a cook\nB. a cat\n")
    assert settings["query"] == "Who?"
    assert found["graph"] == GRAPH_TEXT


def test_a_reply_that_is_no_graph_is_reported_and_the_question_still_answered(ask):
    run = ask("Who?", "--graph", "--json")
    assert "warning: no semantic graph" in run.err
    assert (run.json["graph"], run.json["answer"]) == (None, ask("Who?", "--json").json["answer"])


def test_each_question_gets_its_selector_row(ask, calls, tmp_path):
    completions = calls(sk.VideoModel, "complete")
    rows = [
        {"question": "When?", "keyframe_timestamps": [5, 1]},
        {"question": "Where?"},
    ]
    shared = {"video_path": "/data/scenes.mp4", "grounding_objects": {"target_objects": ["wall"]}}
    (tmp_path / "vsls.json").write_text(json.dumps([row | shared for row in rows]))
    run = ask("Where?", "When?", "--selector", tmp_path / "vsls.json", "--graph", "--json")
    assert (run.json[0]["frames_total"], run.json[1]["times"]) == (12, [1, 5])
    assert "row 1 lists no frames" in run.err
    assert run.json[0]["graph"] == "Key objects: wall"
    assert completions == []


def test_ranked_frames(ask, scenes_clip, tiny_clip):
    found = ask("red", "sky", "--rank-with", tiny_clip, "--frames", 2, "--json").json
    for result in found:
        best = top_frames(scenes_clip, result["question"], 2, FrameRanker(tiny_clip))
        assert result["times"] == best.times.tolist()


def test_ground_prints_the_span_with_the_raw_reply(
    semvid, scenes_clip, qwen_folder, calls, monkeypatch
):
    ground = partial(semvid, "ground", scenes_clip, "it turns green", "--model", qwen_folder)
    assert ground("--max-new-tokens", 1).out.startswith("no time span (reply: ")

    asked = calls(sk.EncodedVideo, "ask")
    monkeypatch.setattr("semvid_kernels.models.runner.Runner.generate", lambda *_: ("2-3.5s", [0]))
    assert ground().out == "2 to 3.5 s (reply: '2-3.5s')\n"
    found = ground("--json").json
    assert (found["event"], found["start"], found["end"]) == ("it turns green", 2, 3.5)
    assert asked[0][1]["query"] == "it turns green"

    monkeypatch.setattr("semvid_kernels.models.runner.Runner.generate", lambda *_: ("7-9s", [0]))
    assert "warning: the span starts after the video's end at 6.0 s" in ground().err


@pytest.mark.parametrize("own_video", [False, True])
def test_demo(semvid, smolvlm_folder, scenes_clip, tmp_path, monkeypatch, own_video):
    monkeypatch.chdir(tmp_path)
    given = (scenes_clip, "Why red?") if own_video else ("", "")
    run = semvid("demo", *given, "--model", smolvlm_folder)
    assert run.out.startswith("Why red?" if own_video else "What drives")
    assert re.search(r"pruned +unpruned\n(.*\n)*tokens +24 +192\n(.*\n)*prefill +\d.* +\d", run.out)
    written = {path.name for path in tmp_path.glob("demo-output/*")}
    assert written == {"overlay.png", "report.html", *([] if own_video else ["demo-clip.mp4"])}


@pytest.mark.weights
def test_real_weights_name_the_bottle_from_an_eighth_of_the_tokens(semvid, shared_data):
    video = shared_data / "videos/bottle-detection.mp4"
    model = ("--model", "HuggingFaceTB/SmolVLM2-500M-Video-Instruct", "--max-new-tokens", 12)
    found = semvid("ask", video, "What does the hand pick up?", "--frames", 12, *model, "--json")
    assert "bottle" in found.json["answer"]
    assert (found.json["tokens_kept"], found.json["tokens_total"]) == (96, 768)
