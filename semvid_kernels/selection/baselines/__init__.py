"""Other ways to prune, to compare SemVID with. docs/baselines.md gives the exact rules."""

from ..method import Method
from .combined import SINGLE_BASELINES, Combined, Uniform
from .evs import EVS
from .fastvid import FastVID
from .random import Random
from .relevance import Relevance
from .stride import Stride
from .vidcom2 import VidCom2

__all__ = [
    "BASELINES",
    "EVS",
    "Combined",
    "FastVID",
    "Random",
    "Relevance",
    "Stride",
    "Uniform",
    "VidCom2",
]

# The ablations of the paper's Table 3, each named as its budget rule + its picking rule.
_ABLATIONS = ("semvid+random", "uniform+semvid", "semvid+fastvid")

BASELINES: dict[str, Method] = {
    **SINGLE_BASELINES,
    **{name: Combined(*name.split("+")) for name in _ABLATIONS},
}
