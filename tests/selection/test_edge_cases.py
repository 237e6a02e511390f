"""Ties, zeros, values that are not finite, and precision."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import semvid_kernels as sk
from semvid_kernels.backends.reference import vectors
from semvid_kernels.selection.samples import sample_inputs
from tests.selection.oracle import assert_matches_loop, assert_well_formed

RECIPES = pytest.mark.parametrize("method", ["semvid", "semvid-qwen2.5"])


@pytest.fixture
def inputs(backend_device):
    return sample_inputs((3, 20, 24), 4, device=backend_device)


@pytest.mark.parametrize("value", [0.0, 2.0])
def test_equal_tokens_go_to_the_lower_index(backend, backend_device, value):
    video = torch.full((3, 70, 16), value, device=backend_device)
    selection = sk.select(video, torch.ones_like(video[0, :2]), backend=backend, max_tokens=31)
    assert selection.budgets.tolist() == [11, 10, 10]
    assert selection.roles[0].tolist() == [1] * 3 + [2] * 7 + [3] + [0] * 59
    assert selection.roles[2].tolist() == [1] * 3 + [2] * 6 + [3] + [0] * 60


@pytest.mark.parametrize(("patches", "width"), [(130, 2560), (169, 100), (70, 17), (45, 33)])
def test_copies_of_one_token_tie_exactly(backend, backend_device, patches, width):
    token, query = sample_inputs((1, 1, width), 12, torch.bfloat16, backend_device)
    for method in ("semvid", "semvid-llava"):
        selection = sk.select(token.repeat(1, patches, 1), query, 0.2, method, backend=backend)
        assert selection.indices.tolist() == list(range(round(0.2 * patches)))


@RECIPES
def test_still_frames_have_no_motion_and_equal_budgets(backend, inputs, method):
    video, query = inputs[0][:1].expand(5, -1, -1), inputs[1]
    scores = sk.scan(video, query, method=method, backend=backend)
    assert not scores.motion.any()
    assert not scores.frame_change.any()
    selection, excused = assert_matches_loop(video, query, 32, method, backend, (4, 5))
    assert not excused
    if method == "semvid":
        assert selection.budgets.tolist() == [7, 7, 6, 6, 6]


@RECIPES
def test_all_negative_relevance(backend, inputs, method):
    _, excused = assert_matches_loop(inputs[0].abs(), -inputs[1].abs(), 24, method, backend, (4, 5))
    assert not excused


def test_motion_is_accurate_when_tiny_or_when_norms_differ_greatly(backend, inputs):
    video, query = inputs
    video = video[:2].clone()
    video[1, :5] = video[0, :5] + 1e-3 * video[1, :5]
    video[1, 5:10] *= 1e4
    video[1, 10:15] *= 1e-4
    video[1, 15] *= 1e-8  # under the floor of a norm
    video[1, 16] = 0
    units = video.double() / video.double().norm(dim=-1, keepdim=True).clamp_min(1e-6)
    expected = (units[1] - units[0]).norm(dim=-1).float().expand(2, -1)
    motion = sk.scan(video, query, backend=backend).motion
    torch.testing.assert_close(motion, expected, atol=1e-6, rtol=0)


def test_a_frame_whose_tokens_cancel_has_no_relevance(backend, inputs):
    half = (inputs[0] * 8).round()  # so that the sum is exactly 0
    scores = sk.scan(torch.cat([half, -half], 1), inputs[1], backend=backend)
    assert not scores.frame_relevance.any()


@RECIPES
@pytest.mark.parametrize("value", [torch.nan, -torch.inf, 1e30])
def test_a_broken_token_counts_as_zero_and_ranks_last(backend, inputs, method, value):
    video, query = inputs
    broken = torch.zeros_like(video[..., 0], dtype=torch.bool)
    broken[0, 0] = broken[1, 3] = broken[1, 19] = True
    zeroed = sk.scan(video * ~broken[..., None], query, method=method, backend="reference")
    video[..., 5][broken] = value

    scores = sk.scan(video, query, method=method, backend=backend)
    assert torch.equal(scores.finite, ~broken)
    for name in ("norm", "relevance", "best", "prototype", "motion", "frame_relevance"):
        torch.testing.assert_close(
            getattr(scores, name), getattr(zeroed, name), atol=2e-6, rtol=1e-6
        )
    torch.testing.assert_close(scores.frame_change, zeroed.frame_change, atol=2e-6, rtol=0)

    selection = sk.select(video, query, 0.9, method, (4, 5), backend)
    assert_well_formed(selection, 54)
    forced = (selection.budgets - (~broken).sum(1)).clamp_min(0)
    assert torch.equal((selection.roles.bool() & broken).sum(1), forced)
    assert torch.equal(
        selection.roles, sk.select(video, query, 0.9, method, (4, 5), "reference").roles
    )


@RECIPES
def test_nothing_finite_at_all(backend, inputs, method):
    video, query = (x.fill_(torch.nan) for x in inputs)
    selection = sk.select(video, query, 0.5, method, (4, 5), backend)
    assert_well_formed(selection, 30)
    first_tokens = torch.arange(20, device=video.device) < selection.budgets[:, None]
    assert torch.equal(selection.roles.bool(), first_tokens)


@pytest.mark.parametrize("method", ["semvid", sk.SemVID(recipe="released", pool_above=4)])
def test_a_broken_query_row_is_ignored_also_by_the_pool_limit(backend, inputs, method):
    video, query = inputs
    expected = sk.select(video, query, 0.5, method, backend="reference")
    spoiled = query[[0, 0, 1, 2, 2, 3]]
    spoiled[0, 3], spoiled[4, 0] = torch.nan, torch.inf
    assert torch.equal(
        sk.select(video, spoiled, 0.5, method, backend=backend).roles, expected.roles
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scale", [1e-4, 1e7])
def test_a_query_of_another_type_is_not_rounded(backend, inputs, dtype, scale):
    video, query = inputs[0].to(dtype), inputs[1] * scale
    expected = torch.cosine_similarity(video.double()[:, :, None], query.double(), dim=-1).amax(-1)
    best = sk.scan(video, query, backend=backend).best
    torch.testing.assert_close(best, expected.float(), atol=1e-6, rtol=0)


def test_the_object_count_is_rounded_in_float64(backend, backend_device):
    video, query = sample_inputs((1, 100, 8), 1, device=backend_device)
    method = sk.SemVID(object_ratio=0.3)
    roles = sk.select(video, query, method=method, backend=backend, max_tokens=95).roles
    assert (roles == 2).sum() == 28  # 0.3 * 95 is 28.5 in float64, and 28.500002 in float32


def test_autocast_fast_products_and_gradients_change_nothing(backend, backend_device):
    video, query = sample_inputs((2, 64, 64), 16, device=backend_device)
    expected = sk.scan(video, query, backend="reference").best
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(backend_device.type, torch.bfloat16):
            best = sk.scan(video.requires_grad_(), query.requires_grad_(), backend=backend).best
            assert_matches_loop(video, query, 40, "semvid", backend)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert not best.requires_grad
    torch.testing.assert_close(best, expected, atol=1e-6, rtol=0)


@RECIPES
def test_the_reference_gives_the_same_in_chunks(device, method, monkeypatch):
    video, query = sample_inputs((7, 20, 24), device=device)
    whole = sk.select(video, query, 0.4, method, (4, 5), "reference")
    for limit in (1, 30_000):  # chunks of one frame, and of a few
        monkeypatch.setattr(vectors, "scratch_limit", lambda video, limit=limit: limit)
        assert torch.equal(
            sk.select(video, query, 0.4, method, (4, 5), "reference").roles, whole.roles
        )


def test_calls_from_several_threads_do_not_mix(device):
    cases = [sample_inputs((20 + seed, 50, 256), device=device, seed=seed) for seed in range(4)]
    expected = [sk.select(*case).indices for case in cases]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda case: sk.select(*case).indices, cases * 5)
    assert all(map(torch.equal, results, expected * 5))
