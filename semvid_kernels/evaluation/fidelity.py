"""What pruning changes in a model's output, measured without labels."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Fidelity:
    """Means over the tokens of the unpruned model's answer."""

    kl: float  # KL(unpruned || pruned), in nats
    top1: float  # how often both put the same token first, in percent


def compare_logits(unpruned: Tensor, pruned: Tensor) -> Fidelity:
    """Compare two models' logits [answer tokens, vocabulary] on the same answer."""
    if unpruned.shape != pruned.shape or unpruned.ndim != 2 or not len(unpruned):
        raise ValueError(
            "both logits must be [answer tokens, vocabulary] with at least one token, "
            f"got {list(unpruned.shape)} and {list(pruned.shape)}"
        )
    target, other = unpruned.float().log_softmax(-1), pruned.float().log_softmax(-1)
    terms = torch.where(target == -torch.inf, 0, target.exp() * (target - other))
    kl = terms.sum(-1).mean().clamp(min=0)  # rounding can leave equal outputs just under 0
    if not kl.isfinite():
        raise RuntimeError("the model's logits are not finite; try another dtype")
    agree = unpruned.argmax(-1) == pruned.argmax(-1)
    return Fidelity(float(kl), 100 * int(agree.sum()) / len(agree))
