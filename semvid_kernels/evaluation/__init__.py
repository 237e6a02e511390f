"""Benchmarks, diagnostics and fidelity. Names that need torch load on first use."""

from typing import TYPE_CHECKING

from ..lazy import lazy_names
from .datasets import Example, read_annotations
from .metrics import temporal_iou
from .predictions import read_predictions
from .summary import summarize
from .table import format_summary

_MODULES = {
    "evidence": ("Evidence", "evidence_retention", "trace_evidence"),
    "fidelity": ("Fidelity", "Unpruned"),
    "protocol": ("Protocol",),
    "runner": ("evaluate",),
    "variants": ("Variant", "sweep"),
}
__all__ = [
    "Evidence",
    "Example",
    "Fidelity",
    "Protocol",
    "Unpruned",
    "Variant",
    "evaluate",
    "evidence_retention",
    "format_summary",
    "read_annotations",
    "read_predictions",
    "summarize",
    "sweep",
    "temporal_iou",
    "trace_evidence",
]

if TYPE_CHECKING:
    from .evidence import Evidence, evidence_retention, trace_evidence
    from .fidelity import Fidelity, Unpruned
    from .protocol import Protocol
    from .runner import evaluate
    from .variants import Variant, sweep
else:
    __getattr__ = lazy_names(__name__, _MODULES)
