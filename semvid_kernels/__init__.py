"""Cut what a video costs a vision-language model.

Names load on first use, because importing torch alone takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_MODULES = {
    "selection": (
        *("METHODS", "Scores", "Selection", "SemVID", "select"),
        *("allocate_budgets", "mmr", "scan", "top_k"),
    ),
    "models": ("Answer", "EncodedVideo", "VideoModel", "attach", "load"),
    "video": ("Video", "read_video"),
    "keyframes": ("Keyframes", "SemanticGraph", "prune_frames"),
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)

if TYPE_CHECKING:
    from .keyframes import Keyframes as Keyframes
    from .keyframes import SemanticGraph as SemanticGraph
    from .keyframes import prune_frames as prune_frames
    from .models import Answer as Answer
    from .models import EncodedVideo as EncodedVideo
    from .models import VideoModel as VideoModel
    from .models import attach as attach
    from .models import load as load
    from .selection import METHODS as METHODS
    from .selection import Scores as Scores
    from .selection import Selection as Selection
    from .selection import SemVID as SemVID
    from .selection import allocate_budgets as allocate_budgets
    from .selection import mmr as mmr
    from .selection import scan as scan
    from .selection import select as select
    from .selection import top_k as top_k
    from .video import Video as Video
    from .video import read_video as read_video
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_HOME[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
