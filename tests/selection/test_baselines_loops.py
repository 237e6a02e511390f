"""Each baseline against its rules written out as loops, in float64."""

import math
from fractions import Fraction
from itertools import groupby, product

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import semvid_kernels as sk
from semvid_kernels.selection.baselines import Combined, FastVID, VidCom2


def unit(x):
    return x / max(np.linalg.norm(x), 1e-6)


def best(scores, count, finite):
    """The keys of the largest scores: finite tokens first, and ties to the lower key."""
    return sorted(scores, key=lambda i: (-scores[i] if finite[i] else math.inf, i))[:count]


def share(weights, total):
    parts = [Fraction(w) * total / sum(map(Fraction, weights)) for w in weights]
    given = [math.floor(part) for part in parts]
    for i in sorted(range(len(parts)), key=lambda i: given[i] - parts[i])[: total - sum(given)]:
        given[i] += 1
    return given


def spaced(finite, count):
    good, bad = np.flatnonzero(finite).tolist(), np.flatnonzero(~finite).tolist()
    if count >= len(good):
        return good + bad[: count - len(good)]
    return [good[i * (len(good) - 1) // max(1, count - 1)] for i in range(count)]


class Loops:
    """`name(total)` gives a method's flat indices; `name_frame(t, k)` its picks in one frame."""

    def __init__(self, video, query):
        video, query = video.double().numpy(), query.double().numpy()
        self.finite = np.isfinite(video).all(-1)
        self.video = np.where(self.finite[..., None], video, 0)
        self.query = [unit(row) for row in query if np.isfinite(row).all()]
        self.T, self.P, self.D = video.shape

    def by_frame(self, name, budgets):
        pick = getattr(self, f"{name}_frame")
        return [t * self.P + p for t, k in enumerate(budgets) for p in pick(t, k)]

    def of_whole_video(self, score, total):
        scores = {t * self.P + p: score(t, p) for t in range(self.T) for p in range(self.P)}
        return best(scores, total, self.finite.ravel())

    def of_frame(self, score, t, k):
        return best({p: score(t, p) for p in range(self.P)}, k, self.finite[t])

    def stride(self, total):
        return spaced(self.finite.ravel(), total)

    def stride_frame(self, t, k):
        return spaced(self.finite[t], k)

    def _relevance(self, t, p):
        return np.mean([unit(self.video[t, p]) @ row for row in self.query])

    def relevance(self, total):
        return self.of_whole_video(self._relevance, total)

    def relevance_frame(self, t, k):
        return self.of_frame(self._relevance, t, k)

    def _change(self, t, p):
        if t == 0:
            return math.inf
        return round(1 - unit(self.video[t, p]) @ unit(self.video[t - 1, p]), 12)

    def evs(self, total):
        if total < self.finite[0].sum():
            return spaced(self.finite[0], total)
        return self.of_whole_video(self._change, total)

    def evs_frame(self, t, k):
        return self.of_frame(self._change, t, k) if t else spaced(self.finite[0], k)

    def _likeness(self, ratio=0.5):
        variances = self.video.reshape(-1, self.D).var(0)
        channels = np.argsort(variances, kind="stable")[: max(1, int(self.D * ratio))]
        units = np.array([[unit(token[channels]) for token in frame] for frame in self.video])

        def sim(x, centre):
            squared = ((x - centre) ** 2).sum()
            return sum(math.exp(-squared / (2 * a)) for a in (1 / 8, 1 / 4, 1 / 2, 1, 2))

        video_mean = units.mean((0, 1))
        v = np.array([[sim(x, video_mean) for x in frame] for frame in units])
        f = np.array([[sim(x, frame.mean(0)) for x in frame] for frame in units])
        return v, f

    def vidcom2(self, total, channel_ratio=0.5, temperature=0.01):
        v, f = self._likeness(channel_ratio)
        p = np.exp(-v.mean(1) / temperature)
        p /= p.sum()
        weights = 1 + p - p.mean()
        k = np.minimum(self.P, 1 + np.array(share(weights, total - self.T)))
        weights = weights * (self.P - k)
        while k.sum() < total:
            k = np.minimum(self.P, k + share(weights * (k < self.P), total - int(k.sum())))
        scores = -(v + f)
        picks = [self.of_frame(lambda t, p: scores[t, p], t, k[t]) for t in range(self.T)]
        return [t * self.P + p for t in range(self.T) for p in picks[t]]

    def vidcom2_frame(self, t, k):
        v, f = self._likeness()
        return self.of_frame(lambda t, p: -v[t, p] - f[t, p], t, k)

    def fastvid(self, total, segments=64, cut_below=0.9, copy_above=0.95, **picking):
        means = [unit(frame.mean(0)) for frame in self.video]
        cos = [round(means[t] @ means[t + 1], 12) for t in range(self.T - 1)]
        cuts = set(sorted(range(self.T - 1), key=lambda t: cos[t])[: segments - 1])
        cuts |= {t for t in range(self.T - 1) if cos[t] < cut_below}
        groups = [list(g) for _, g in groupby(range(self.T), lambda t: sum(c < t for c in cuts))]

        budgets = [0] * self.T
        for group, left in zip(groups, share([len(g) for g in groups], total), strict=True):
            anchors = [t for t in group if t == group[-1] or cos[t] < copy_above]
            for frames in (anchors, [t for t in group if t not in anchors]):
                for _, t in product(range(self.P), frames):  # deal the tokens out one at a time
                    budgets[t] += left > 0
                    left -= left > 0
        picks = [self.fastvid_frame(t, k, **picking) for t, k in enumerate(budgets)]
        return [t * self.P + p for t in range(self.T) for p in picks[t]]

    def fastvid_frame(self, t, k, salient_ratio=0.6, neighbours=4):
        frame = self.video[t]
        salient = self.of_frame(lambda t, p: np.linalg.norm(frame[p]), t, round(salient_ratio * k))
        rest = [p for p in range(self.P) if p not in salient]
        e = np.linalg.norm(frame[:, None] - frame[None], axis=-1) / math.sqrt(self.D)
        rho = {i: math.exp(-np.mean(np.sort(e[i, rest])[:neighbours] ** 2)) for i in rest}
        scores = {}
        for i in rest:
            denser = [e[i, j] for j in rest if (rho[j], -j) > (rho[i], -i)]
            scores[i] = rho[i] * (min(denser) if denser else e[np.ix_(rest, rest)].max())
        return salient + best(scores, k - len(salient), self.finite[t])


def scenes(frames, patches, width=24, seed=0):
    """Shots that drift at different speeds, so that neighbours' cosines fall on all sides."""
    random = torch.Generator().manual_seed(seed)
    video = torch.randn(frames, patches, width, generator=random)
    speeds = torch.tensor([0.05, 0.1, 0.2, 0.4, 0.9])[torch.randint(5, (frames,), generator=random)]
    for t in range(1, frames):
        video[t] = (1 - speeds[t] ** 2).sqrt() * video[t - 1] + speeds[t] * video[t]
    return video * torch.linspace(0.5, 2, width), torch.randn(3, width, generator=random)


def spoiled():
    video, query = scenes(6, 12, seed=1)
    video[0, 0, 3], video[0, 5, 0], video[2, 7, 1] = math.nan, math.inf, -math.inf
    video[4], video[1, 2], query[1, 0] = math.nan, 0, math.nan
    return video, query


def still_with_repeats():
    video, query = scenes(1, 7, seed=2)
    return video.repeat(5, 2, 1), query


CASES = {
    "typical": scenes(9, 20),
    "one frame": scenes(1, 15),
    "one token a frame": scenes(11, 1),
    "more frames than segments": scenes(150, 5, width=48),
    "bfloat16": tuple(tensor.bfloat16() for tensor in scenes(7, 16, seed=3)),
    "float16, large values": tuple((4 * tensor).half() for tensor in scenes(7, 16, seed=4)),
    "not finite": spoiled(),
    "ties": still_with_repeats(),
    "zeros": (torch.zeros(4, 6, 8), torch.ones(1, 8)),
}
NAMES = ["stride", "relevance", "evs", "vidcom2", "fastvid"]


@pytest.fixture(params=["auto", "reference"])
def select(request, device):
    def run(video, query, total, method):
        video, query = video.to(device), query.to(device)
        return sk.select(video, query, max_tokens=total, method=method, backend=request.param)

    return run


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", NAMES)
def test_baseline(select, name, case):
    video, query = CASES[case]
    loops = Loops(video, query)
    size = loops.T * loops.P
    for total in {1, 3, loops.T, size // 8, size // 2, size - 2, size}:
        if total >= (loops.T if name == "vidcom2" else 1):
            found = select(video, query, total, name).indices.tolist()
            assert found == sorted(getattr(loops, name)(total)), total


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("fastvid", {"segments": 1}),
        ("fastvid", {"segments": 4, "cut_below": 0, "copy_above": 0.99}),
        ("fastvid", {"salient_ratio": 0, "neighbours": 3}),
        ("fastvid", {"salient_ratio": 1}),
        ("vidcom2", {"channel_ratio": 1, "temperature": 0.1}),
    ],
)
def test_settings(select, name, settings):
    video, query = scenes(20, 12, seed=5)
    method = {"fastvid": FastVID, "vidcom2": VidCom2}[name](**settings)
    for total in (31, 170):
        found = select(video, query, total, method).indices.tolist()
        assert found == sorted(getattr(Loops(video, query), name)(total, **settings))
        assert found != select(video, query, total, name).indices.tolist()


@pytest.mark.parametrize("case", ["typical", "not finite"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("rule", ["semvid", "evs"])
def test_picks_on_another_rules_budgets(select, rule, name, case):
    video, query = CASES[case]
    budgets = select(video, query, 30, rule).budgets.tolist()
    found = select(video, query, 30, Combined(rule, name)).indices.tolist()
    assert found == sorted(Loops(video, query).by_frame(name, budgets))


@pytest.mark.parametrize("name", NAMES)
def test_real_features(select, shared_data, name):
    tensors = load_file(shared_data / "expected" / "real-people.safetensors")
    video, query = tensors["video"], tensors["query"]
    found = select(video, query, 96, name).indices.tolist()
    assert found == sorted(getattr(Loops(video, query), name)(96))
