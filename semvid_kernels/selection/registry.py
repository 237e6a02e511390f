"""Methods by name."""

from .baselines import BASELINES
from .method import Method
from .semvid import PRESETS

METHODS: dict[str, Method] = {**PRESETS, **BASELINES}


def resolve_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(
            f"method must be a settings object such as SemVID(), or one of {', '.join(METHODS)}; "
            f"got {method!r}"
        )
    return METHODS[method]
