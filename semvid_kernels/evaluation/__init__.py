"""Benchmarks, diagnostics and fidelity. Names that need torch load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
_HOME = {name: module for module, names in _MODULES.items() for name in names}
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

    def __getattr__(name: str) -> Any:
        if name not in _HOME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOME[name]}", __name__), name)
