"""Benchmarks, diagnostics and fidelity. Reading and scoring import no torch; running does."""

from .datasets import Example, read_annotations
from .metrics import temporal_iou
from .predictions import read_predictions
from .summary import summarize
from .table import format_summary

__all__ = [
    "Example",
    "format_summary",
    "read_annotations",
    "read_predictions",
    "summarize",
    "temporal_iou",
]
