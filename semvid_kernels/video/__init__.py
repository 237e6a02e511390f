"""Frames from video files, and pictures of what pruning kept. Nothing here imports torch."""

from .container import IncompleteVideoError, VideoError
from .probe import VideoInfo, probe_video
from .reader import Video, VideoSource, read_video

__all__ = [
    "IncompleteVideoError",
    "Video",
    "VideoError",
    "VideoInfo",
    "VideoSource",
    "probe_video",
    "read_video",
]
