"""The default rule on real footage, with ResNet-50 and DINOv2-small."""

from itertools import combinations

import numpy as np
import pytest
from PIL import Image

import semvid_kernels as sk
from semvid_kernels.keyframes import FrameEncoder, even_frames

from .literal import LoopEncoder, as_dict, literal_clusters
from .tiny import REAL_ENCODERS

pytestmark = pytest.mark.weights


@pytest.fixture(scope="module")
def encoder():
    return FrameEncoder(REAL_ENCODERS)


@pytest.fixture(scope="module")
def clips(shared_data):
    """Six frames of each of the five videos, at one size: [5, 6, H, W, 3]."""
    videos = [even_frames(path, 6, max_side=400) for path in sorted(shared_data.glob("videos/*"))]
    return np.array([[Image.fromarray(f).resize((400, 224)) for f in v.frames] for v in videos])


@pytest.fixture(scope="module")
def features(encoder, clips):
    return np.stack([encoder.encode(clip) for clip in clips])


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_every_splice_keeps_a_frame_of_each_clip(encoder, features, count):
    for chosen in combinations(features, count):
        splice = np.concatenate(chosen)
        for unrelated in (encoder.unrelated_distance(splice), None):
            found = sk.prune_frames(None, range(len(splice)), features=splice, unrelated=unrelated)
            assert set(found.indices // 6) == set(range(count))
            assert all(len({i // 6 for i in members}) == 1 for members in found.clusters)
            assert len(found) <= len(splice) // 2


def test_unrelated_frames_are_all_kept(encoder, clips):
    assert len(sk.prune_frames(clips[:, 3], range(5), encoders=encoder)) == 5


def test_one_odd_frame_in_a_still_clip_survives(encoder, clips):
    frames = clips[2, [0] * 9]
    frames[4] = clips[3, 0]
    found = sk.prune_frames(frames, range(9), encoders=encoder)
    assert found.clusters == [[0, 1, 2, 3, 5, 6, 7, 8], [4]]


def test_an_event_at_the_edge_of_a_wide_frame_survives(encoder, clips):
    frames = clips[3, [0] * 4]
    frames[2, :, :96] = clips[1, 3, :, 152:248]  # a person, where a centre crop does not look
    assert [2] in sk.prune_frames(frames, range(4), encoders=encoder).clusters


def test_the_bottle_clip_shrinks_to_at_most_four_frames(encoder, shared_data):
    video = even_frames(shared_data / "videos/bottle-detection.mp4", 32)
    assert len(video) == 32
    assert len(video.prune(encoders=encoder)) <= 4


def test_paper_rule_equals_the_literal_version(features):
    for rows in (*features, features[:2].reshape(12, -1), features.reshape(30, -1)):
        times = np.arange(len(rows), dtype=float)
        found = sk.prune_frames(None, times, features=rows, rule="paper")
        assert as_dict(found) == literal_clusters(rows, times)[0]


def test_features_match_a_float32_loop(clips, features):
    plain = LoopEncoder(REAL_ENCODERS).encode(clips[:, 0])
    cosines = (plain * features[:, 0]).sum(axis=1) / np.linalg.norm(plain, axis=1)
    assert cosines.min() > 0.99
