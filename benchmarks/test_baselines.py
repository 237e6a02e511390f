"""What each baseline costs, in seconds and in reads of the video, beside SemVID."""

import statistics
import timeit

import pytest
import torch

import semvid_kernels as sk
from semvid_kernels.selection.baselines import BASELINES

SHAPES = {"activitynet": (94, 112, 2560), "long": (1024, 64, 2560)}


@pytest.fixture(scope="module", params=SHAPES)
def inputs(request):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    random = torch.Generator(device).manual_seed(0)
    shape = SHAPES[request.param]
    video, query = (
        torch.randn(size, generator=random, device=device, dtype=torch.bfloat16)
        for size in (shape, (12, shape[2]))
    )
    return request.param, video, query


@pytest.mark.parametrize("method", ["semvid", *BASELINES])
def test_method(benchmark, inputs, method):
    name, video, query = inputs
    wait = torch.cuda.synchronize if video.is_cuda else torch.cpu.synchronize

    def read():
        torch.linalg.vector_norm(video, dim=-1)
        wait()

    def select():
        selection = sk.select(video, query, 0.125, method)
        wait()
        return selection

    benchmark.group = f"baselines: {name}, {' x '.join(map(str, video.shape))}, bfloat16"
    selection = benchmark.pedantic(select, rounds=5, warmup_rounds=1)
    read_seconds = statistics.median(timeit.repeat(read, number=1, repeat=7))
    reads = round(benchmark.stats.stats.median / read_seconds, 1)
    benchmark.extra_info.update(in_reads=reads, backend=selection.backend, device=str(video.device))
    assert len(selection.indices) == video.shape[0] * video.shape[1] // 8
