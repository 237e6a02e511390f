"""Evidence Retention and Connectivity Strength (Eqs. 11 to 15 of the SemVID paper)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .attention import Layer, layers_last_first

BLOCK_BYTES = 2**26  # of attention scores at a time
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Convention:
    """How the attention graph is built and reported."""

    causal: bool  # the model's own attention, or a softmax over the video tokens with no mask
    edges: int | None  # the strongest edges that a token keeps
    held_back: float  # the share of evidence that stays where it is at each layer
    lowest_layer: int  # the last one that evidence flows through
    step: int  # CS counts the mass from frame t to frame t + step
    unit: float  # ER is multiplied by this


CONVENTIONS = {
    # A frame cannot attend to the next one, so Eq. 12 as printed is 0: count the other way.
    "paper": Convention(True, None, 0.0, lowest_layer=1, step=-1, unit=1),
    "released": Convention(False, 64, 0.1, lowest_layer=0, step=1, unit=10_000),
}


@dataclass(frozen=True)
class Evidence:
    """Where a query's evidence lands among the video tokens of one forward pass."""

    indices: Tensor  # [K], the tokens in that pass, as t * P + p
    landing: Tensor  # [K], float64, sums to 1 (Eq. 14)
    connectivity: float  # CS (Eq. 12)
    convention: str


def trace_evidence(
    forward: Callable[[], object],
    video_positions: Tensor,
    query_positions: Tensor,
    indices: Tensor,
    tokens_per_frame: int,
    convention: str = "paper",
) -> Evidence:
    """Follow attention back from the query, a block of rows at a time.

    Args:
        forward: runs the language model on one prompt, without a cache. It may be called again.
        video_positions: [K], ascending, where the video tokens stand in that prompt.
        query_positions: [N], ascending, where the query's tokens stand, after the video.
        indices: [K], which video token each is, as t * tokens_per_frame + p.
        convention: "paper" for the equations, "released" for the authors' code.
    """
    if convention not in CONVENTIONS:
        raise ValueError(f"unknown convention {convention!r}: choose {' or '.join(CONVENTIONS)}")
    if not len(query_positions) or not 0 < len(video_positions) == len(indices):
        raise ValueError("give a query position, and one index for each of the video positions")
    if query_positions[0] < video_positions[-1]:
        raise ValueError("the query must come after the video")
    rules = CONVENTIONS[convention]
    landing, linked = None, []
    for layer in layers_last_first(forward):
        video, query = (p.to(layer.keys.device) for p in (video_positions, query_positions))
        if landing is None:
            blocks = _attention_blocks(layer, query, video, rules.causal)
            landing = torch.stack([weights.sum(0) for _, weights in blocks]).sum(0).double()
            landing /= landing.sum()
        frames = indices.to(video.device) // tokens_per_frame
        routed, mass = _route(layer, video, frames, landing.to(video.device), rules)
        if layer.number >= rules.lowest_layer:
            landing = rules.held_back * landing.to(video.device) + (1 - rules.held_back) * routed
        linked.append(mass)
    assert landing is not None
    if not landing.isfinite().all():
        raise RuntimeError("the model's attention is not finite; try another dtype")
    landing = landing.cpu() / landing.sum().cpu()
    return Evidence(indices.cpu(), landing, sum(linked) / len(linked), convention)


def evidence_retention(unpruned: Evidence, pruned: Evidence) -> float:
    """ER (Eq. 11): at most 1 by the "paper" convention, and at most 10,000 by "released"."""
    if unpruned.convention != pruned.convention:
        raise ValueError(f"the conventions differ: {unpruned.convention} and {pruned.convention}")
    total = len(unpruned.landing)
    if unpruned.indices[-1] != total - 1 or pruned.indices[-1] >= total:
        raise ValueError("the first argument must come from the same video with every token kept")
    dropped = torch.ones(total, dtype=torch.bool).index_fill_(0, pruned.indices, False)
    completed = torch.empty_like(unpruned.landing)
    completed[dropped] = unpruned.landing[dropped].mean()
    completed[pruned.indices] = unpruned.landing[pruned.indices].sum() * pruned.landing
    log_likelihood = unpruned.landing @ completed.clamp(min=_LEAST_PROBABILITY).log()
    return CONVENTIONS[pruned.convention].unit * float(log_likelihood.exp())


def _route(
    layer: Layer, video: Tensor, frames: Tensor, landing: Tensor, rules: Convention
) -> tuple[Tensor, float]:
    """One layer's step of Eq. 14, and its mass between neighbouring frames (Eq. 15)."""
    routed, linked = torch.zeros_like(landing), landing.new_zeros(())
    for rows, weights in _attention_blocks(layer, video, video, rules.causal):
        if rules.edges is not None and rules.edges < len(video):
            strongest = weights.topk(rules.edges, sorted=False)
            weights = torch.zeros_like(weights).scatter_(1, strongest.indices, strongest.values)
        transitions = torch.nn.functional.normalize(weights.double(), p=1, eps=1e-300)  # Eq. 13
        routed += landing[rows] @ transitions
        linked += (transitions * (frames == frames[rows, None] + rules.step)).sum()
    return routed, float(linked)


def _attention_blocks(
    layer: Layer, sources: Tensor, video: Tensor, causal: bool
) -> Iterator[tuple[slice, Tensor]]:
    """Attention from `sources` to the video tokens, as a mean over heads: [rows, K] a block."""
    heads, length, width = layer.queries.shape
    keys = (layer.keys if causal else layer.keys[:, video]).float()
    count = max(1, BLOCK_BYTES // (4 * heads * keys.shape[1]))
    source_list = sources.tolist()
    for first in range(0, len(sources), count):
        rows = slice(first, first + count)
        block = sources[rows]
        earliest, reach = source_list[first], source_list[rows][-1] + 1
        seen = keys[:, :reach] if causal else keys
        # Heads that share keys are stacked as rows: [key heads, heads in a group * rows, width].
        queries = (layer.scale * layer.queries[:, block].float()).reshape(len(keys), -1, width)
        scores = (queries @ seen.mT).view(heads, len(block), -1)
        if not causal:
            yield rows, scores.softmax(-1).mean(0)
            continue
        if layer.mask is None:
            later = torch.arange(earliest, reach, device=block.device) > block[:, None]
            scores[..., earliest:].masked_fill_(later, -torch.inf)
        else:
            scores.masked_fill_(~layer.mask[block, :reach], -torch.inf)
        weights = torch.nn.functional.pad(scores.softmax(-1).mean(0), (0, length - reach))
        yield rows, weights[:, video]
