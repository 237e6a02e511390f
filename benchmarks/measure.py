"""Timing and memory, the same way in every benchmark."""

import ctypes
import statistics
import time
from pathlib import Path

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def seconds(call):
    """One call, with the wait for the GPU."""
    start = time.perf_counter()
    call()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def record(benchmark, **figures):
    benchmark.extra_info.update(figures)
    print(f"\n{benchmark.name}: {figures}")


def compare(benchmark, ours, baseline, rounds):
    """Time the two in turn, so that both meet the same load. Returns their last results."""
    expected, baseline_seconds = [], []

    def time_baseline():
        expected.clear()
        baseline_seconds.append(seconds(lambda: expected.append(baseline())))

    found = benchmark.pedantic(ours, setup=time_baseline, rounds=rounds)
    own, other = benchmark.stats.stats.median, statistics.median(baseline_seconds)
    record(
        benchmark,
        seconds=round(own, 5),
        baseline_seconds=round(other, 5),
        speedup=round(other / own, 2),
    )
    return found, expected[0]


def peak_bytes(call, device=DEVICE):
    """The most memory that `call` holds beyond what was held before. On a CPU, needs Linux."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - before
    ctypes.CDLL(None).malloc_trim(0)  # or freed pages would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _resident("VmRSS")
    call()
    return max(0, _resident("VmHWM") - before)


def _resident(field):
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024
