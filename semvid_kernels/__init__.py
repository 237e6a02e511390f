"""Cut what a video costs a vision-language model."""

from typing import TYPE_CHECKING

from .lazy import lazy_names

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
__all__ = sorted(name for names in _MODULES.values() for name in names)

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
    __getattr__ = lazy_names(__name__, _MODULES)

    def __dir__() -> list[str]:
        return __all__
