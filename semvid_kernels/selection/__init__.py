"""Token selection: `select`, its methods and their steps."""

from ..backends.interface import Scores
from .api import select
from .checks import check_backend, check_budget
from .method import Method, Request, Selection
from .registry import METHODS, resolve_method
from .semvid import SemVID
from .steps import allocate_budgets, mmr, scan, top_k

__all__ = [
    "METHODS",
    "Method",
    "Request",
    "Scores",
    "Selection",
    "SemVID",
    "allocate_budgets",
    "check_backend",
    "check_budget",
    "mmr",
    "resolve_method",
    "scan",
    "select",
    "top_k",
]
