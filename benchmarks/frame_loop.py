"""SemVID as a plain loop over frames and picks, as in the paper's Algorithm 1.

The baseline of the benchmarks. In float64 it is also the tests' oracle, so it shares no code with
the back ends, and every comparison goes through a `Ranker` that a test can watch.
"""

import math

import torch


class Ranker:
    def largest(self, scores, count, excluded=()):
        """Indices of the `count` largest scores outside `excluded`, lower index on ties."""
        scores = scores.clone()
        scores[list(excluded)] = -math.inf
        if count == 1:
            return [int(scores.argmax())]
        return scores.argsort(descending=True, stable=True)[: max(count, 0)].tolist()

    def share(self, weights, total):
        """Largest remainder. Integer weights are compared exactly."""
        if sum(weights) < 1e-8:
            weights = [1] * len(weights)
        weight_sum = sum(weights)
        quotas = [divmod(total * weight, weight_sum) for weight in weights]
        shares = [int(whole) for whole, _ in quotas]
        for index in sorted(range(len(quotas)), key=lambda i: -quotas[i][1])[: total - sum(shares)]:
            shares[index] += 1
        return shares

    def start_frame(self, frame):
        pass


def unit(vectors):
    return vectors / vectors.norm(dim=-1, keepdim=True).clamp_min(1e-6)


def select_by_loop(video, query, total, method, grid=None, ranker=None, dtype=torch.float32):
    """[T, P] roles, for finite input."""
    ranker, query = ranker or Ranker(), query.to(dtype)
    frames, patches, _ = video.shape
    released = method.recipe == "released"
    pooled = released and len(query) > (method.pool_above or 50)
    query = unit(query.mean(0, keepdim=True) if pooled else query)
    context = min(method.context, total // frames if released else max(1, total // (2 * frames)))
    means = unit(video.mean(1, dtype=dtype))
    budgets = frame_budgets(means, query, total, patches, context, method, ranker)

    roles = torch.zeros((frames, patches), dtype=torch.uint8, device=video.device)
    for frame, budget in enumerate(budgets):
        ranker.start_frame(frame)
        tokens = video[frame].to(dtype)
        units = unit(tokens)
        cosines = units @ query.T
        best = cosines.amax(1)

        taken = ranker.largest(units @ means[frame], min(context, 1))
        taken += ranker.largest(tokens.norm(dim=1), context - 1, taken)
        ratio = method.alpha if method.object_ratio is None else method.object_ratio
        objects = min(round(ratio * (budget - context if released else budget)), budget - context)
        if method.corners and objects and best.max() >= 0:
            taken += corner_tokens(best, grid[1], objects, taken, ranker)
        for relevance, picks in mmr_runs(cosines, context + objects - len(taken), method, ranker):
            mmr(units, relevance, picks, taken, method, ranker)

        others = [video[t].to(dtype) for t in (frame - 1, frame + 1) if 0 <= t < frames] or [tokens]
        steps = [tokens - other if released else units - unit(other) for other in others]
        motion = sum(step.norm(dim=1) for step in steps) / len(steps)
        if released and not pooled and len(taken) < patches:
            free = sorted(set(range(patches)) - set(taken))
            motion, best = (x / x[free].max().clamp_min(1e-6) for x in (motion, best.clamp_min(0)))
        score = motion if pooled else (1 - method.beta) * motion + method.beta * best

        roles[frame, ranker.largest(score, budget - len(taken), taken)] = 3
        roles[frame, taken[:context]] = 1
        roles[frame, taken[context:]] = 2
    return roles


def frame_budgets(means, query, total, patches, context, method, ranker):
    frames, released = len(means), method.recipe == "released"
    cosines = [(query * mean).sum(1) for mean in means]
    relevance = [float((c.topk(min(2, len(c))).values if released else c).mean()) for c in cosines]
    if method.smoothing and frames >= 3:
        padded = [relevance[0], *relevance, relevance[-1]]
        relevance = [sum(padded[t : t + 3]) / 3 for t in range(frames)]
    change = [float((means[t] - means[t - 1]).norm()) for t in range(1, frames)]
    weights = [
        max(0.0, method.alpha * (max(0, el) if released else el) + (1 - method.alpha) * ec)
        for el, ec in zip(relevance, change[:1] + change or [0], strict=True)
    ]

    def fill(weights, total, room):
        given = [0] * frames
        while left := total - sum(given):
            among = [t for t in range(frames) if given[t] < room[t]]
            for t, more in zip(among, ranker.share([weights[t] for t in among], left), strict=True):
                given[t] = min(room[t], given[t] + more)
        return torch.tensor(given)

    shares = torch.tensor(ranker.share(weights, total - frames * context))
    budgets = (context + shares).clamp_max(patches)
    room = (patches - budgets).tolist()
    spread = [weight * space for weight, space in zip(weights, room, strict=True)]
    budgets += fill(spread, total - int(budgets.sum()), room)
    if method.end_boost and frames > 1:
        anchors = torch.zeros(frames, dtype=torch.bool)
        anchors[[0, -1, *ranker.largest(torch.tensor(relevance, dtype=torch.float64), 1)]] = True
        want = ((patches - budgets).clamp_max(2) * anchors).tolist()
        spare = ((budgets - context) * ~anchors).tolist()
        moved = min(sum(want), sum(spare))
        budgets += fill(want, moved, want) - fill(spare, moved, spare)
    return budgets.tolist()


def corner_tokens(best, columns, most, taken, ranker):
    pool = ranker.largest(best, 160)
    rows, places = [p // columns for p in pool], [p % columns for p in pool]
    everything, corners = set(range(len(best))), set()
    for y in (min(rows), max(rows)):
        for x in (min(places), max(places)):
            distance = {p: (p // columns - y) ** 2 + (p % columns - x) ** 2 for p in pool}
            least = min(distance.values())
            nearest = {p for p in pool if distance[p] == least}
            corners.update(ranker.largest(best, 1, everything - nearest))
    corners -= set(taken)
    return ranker.largest(best, min(most, len(corners)), everything - corners)


def mmr_runs(cosines, objects, method, ranker):
    if method.recipe == "paper":
        return [(cosines.mean(1), objects)]
    presence = cosines.amax(0).clamp_min(0)
    picks = ranker.share(presence.tolist(), objects)
    runs = [row for row, count in enumerate(picks) if not count]  # in order, after the idle ones
    while len(runs) < len(picks):
        runs += ranker.largest(presence, 1, runs)
    return [(cosines[:, row], picks[row]) for row in runs]


def mmr(units, relevance, picks, taken, method, ranker):
    weight = method.mmr_lambda
    redundancy = None if method.recipe == "released" else torch.zeros_like(relevance)
    for _ in range(picks):
        score = relevance if redundancy is None else weight * relevance - (1 - weight) * redundancy
        taken += ranker.largest(score, 1, taken)
        similarity = units @ units[taken[-1]]
        redundancy = similarity if redundancy is None else redundancy.maximum(similarity)
