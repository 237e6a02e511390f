"""Evaluation: the time of `evaluate` against a plain loop, and the memory of ER and CS."""

import json
import multiprocessing
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import semvid_kernels as sk
from semvid_kernels import evaluation
from semvid_kernels.evaluation import Example, Protocol, Variant
from semvid_kernels.keyframes import FramePlan
from semvid_kernels.video.demo_clip import write_demo_clip
from tests.models import tiny

MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
FRAMES, KEEP, NEW_TOKENS = 32, 0.125, 8
QUESTIONS = ["What moves?", "What colours are there?", "What happens first?", "Where is this?"]

# Qwen3-VL-4B's language model, with random weights.
QWEN3_VL_4B = {
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "initializer_range": 0.02,
    "dtype": torch.bfloat16,
}
# A CPU would take a quarter of an hour for that. This keeps what sets the peak, the heads and the
# MLP's width, and doubles their size with float32, so that 6 layers overflow the recording budget.
ON_A_CPU = {"hidden_size": 256, "num_hidden_layers": 6, "dtype": torch.float32}


def record(benchmark, **figures):
    benchmark.extra_info.update(figures)
    print(f"\n{benchmark.name}: {figures}")


@pytest.mark.weights
@pytest.mark.benchmark(group="evaluation: 4 queries a video, against encoding for each")
def test_eval_against_encoding_again(benchmark, tmp_path):
    model, path = sk.load(MODEL), write_demo_clip(tmp_path / "clip.mp4")
    examples = [Example(str(n), path.name, "open", text) for n, text in enumerate(QUESTIONS)]
    protocol = Protocol(frames=FramePlan(FRAMES), max_new_tokens=NEW_TOKENS)
    evaluate, out = evaluation.evaluate, tmp_path / "out"

    def answer(question, frames):
        video = sk.read_video(path, None, frames, max_side=model.max_side)
        return model.encode(video).ask(question, keep=KEEP, max_new_tokens=NEW_TOKENS).text

    answer(QUESTIONS[0], 1)  # neither side pays for the first call
    started = time.perf_counter()
    replies = [answer(question, FRAMES) for question in QUESTIONS]
    baseline = time.perf_counter() - started
    arguments = (model, examples, tmp_path, out, [Variant("semvid", KEEP)], protocol)
    summary = benchmark.pedantic(evaluate, arguments, rounds=1)

    rows = map(json.loads, (out / "results.jsonl").read_text().splitlines())
    assert [row["reply"] for row in rows] == replies and summary["frames"] == FRAMES
    seconds = benchmark.stats.stats.min
    record(
        benchmark,
        seconds=round(seconds, 2),
        baseline_seconds=round(baseline, 2),
        speedup=round(baseline / seconds, 2),
    )


def resident_bytes(field):
    """From /proc, since getrusage's peak carries over from the parent process."""
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def measure_evidence(convention, shape, device):
    """Bytes above the model at the peak of ER and CS. Run it in a process of its own."""
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}
    model = sk.VideoModel(*tiny.build("qwen3_vl", device=device, rope_parameters=rope, **shape))
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated() if device == "cuda" else resident_bytes("VmRSS")

    video = model.encode(tiny.random_frames(200, 320, 320), np.arange(200) / 2)
    whole, pruned = (
        evaluation.trace_evidence(video, "a door opens", convention=convention, keep=keep)
        for keep in (1, KEEP)
    )
    assert evaluation.evidence_retention(whole, pruned) > 0 and pruned.connectivity > 0

    peak = torch.cuda.max_memory_allocated() if device == "cuda" else resident_bytes("VmHWM")
    return len(whole.landing), peak - before


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory from /proc")
@pytest.mark.benchmark(group="evaluation: ER and CS at 10,000 video tokens")
@pytest.mark.parametrize("convention", ["paper", "released"])
def test_evidence_peak_memory(benchmark, convention):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    shape = QWEN3_VL_4B | (ON_A_CPU if device == "cpu" else {})
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        arguments = (measure_evidence, (convention, shape, device))
        tokens, peak = benchmark.pedantic(pool.apply, arguments, rounds=1)
    assert tokens == 10_000
    dense = shape["num_hidden_layers"] * shape["num_attention_heads"] * tokens**2 * 4
    record(
        benchmark,
        device=device,
        layers=shape["num_hidden_layers"],
        peak_gb_above_model=round(peak / 1e9, 2),
        size_of_all_attention_gb=round(dense / 1e9),
    )
