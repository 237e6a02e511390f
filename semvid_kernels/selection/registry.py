"""Methods by name."""

from .baselines import BASELINES, Combined
from .method import Method
from .semvid import PRESETS

METHODS: dict[str, Method] = {**PRESETS, **BASELINES}


def resolve_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]
    if isinstance(method, str) and "+" in method:  # a budget rule + a picking rule
        return Combined(*method.split("+", 1))
    raise ValueError(
        f"method must be a settings object such as SemVID(), or one of {', '.join(METHODS)}; "
        f"got {method!r}"
    )
