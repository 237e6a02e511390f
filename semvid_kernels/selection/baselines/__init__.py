"""Other ways to prune, to compare SemVID with."""

from ..method import Method

BASELINES: dict[str, Method] = {}
