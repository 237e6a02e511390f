"""Adaptive Frame-Pruning, the frames that it starts from, and the semantic graph.

`FrameEncoder` and `FrameRanker` load on first use: nothing else here needs torch.
"""

from typing import TYPE_CHECKING

from ..lazy import lazy_names
from .clustering import RULES, Keyframes
from .endpoint import Endpoint, EndpointError, Reply
from .graph import Relation, SemanticGraph, request_graph
from .plan import FramePlan
from .pruning import DEFAULT_ENCODERS, prune_frames
from .selector_files import SelectorFile, SelectorRow, read_selector_file
from .sources import Frames, even_frames, selector_frames, top_frames

__all__ = [
    "DEFAULT_ENCODERS",
    "RULES",
    "Endpoint",
    "EndpointError",
    "FrameEncoder",
    "FramePlan",
    "FrameRanker",
    "Frames",
    "Keyframes",
    "Relation",
    "Reply",
    "SelectorFile",
    "SelectorRow",
    "SemanticGraph",
    "even_frames",
    "prune_frames",
    "read_selector_file",
    "request_graph",
    "selector_frames",
    "top_frames",
]

if TYPE_CHECKING:
    from .encoders import FrameEncoder
    from .ranking import FrameRanker
else:
    __getattr__ = lazy_names(__name__, {"encoders": ["FrameEncoder"], "ranking": ["FrameRanker"]})
