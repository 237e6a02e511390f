"""Video-token pruning for transformers models."""

from . import families as families  # registers the built-in adapters
from .adapter import Adapter, Clip, Pixels
from .encoded import Answer, EncodedVideo, Trace
from .loading import ModelUnavailableError, default_model, load
from .pruner import Pruner, attach
from .pruning import PrunedVideo
from .registry import register_adapter
from .video_model import VideoModel

__all__ = [
    "Adapter",
    "Answer",
    "Clip",
    "EncodedVideo",
    "ModelUnavailableError",
    "Pixels",
    "PrunedVideo",
    "Pruner",
    "Trace",
    "VideoModel",
    "attach",
    "default_model",
    "load",
    "register_adapter",
]
