"""Frames from video files, and pictures of what pruning kept. Nothing here imports torch."""

from .container import VideoError
from .probe import VideoInfo, probe_video
from .reader import Video, read_video

__all__ = ["Video", "VideoError", "VideoInfo", "probe_video", "read_video"]
