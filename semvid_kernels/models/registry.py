"""Which adapter serves which model."""

from typing import Any, TypeVar

from torch import nn
from transformers import GenerationMixin, PreTrainedModel

from .adapter import Adapter

_ADAPTERS: dict[str, type[Adapter]] = {}
_AdapterClass = TypeVar("_AdapterClass", bound=type[Adapter])


def register_adapter(adapter: _AdapterClass) -> _AdapterClass:
    """Class decorator: use `adapter` for the models named in its `model_types`."""
    model_types = getattr(adapter, "model_types", None)
    if not (isinstance(adapter, type) and issubclass(adapter, Adapter)):
        raise TypeError(f"adapter must be a subclass of Adapter, got {adapter!r}")
    if not model_types or isinstance(model_types, str):
        raise TypeError(f"model_types must be a tuple of names, got {model_types!r}")
    _ADAPTERS.update(dict.fromkeys(model_types, adapter))
    return adapter


def adapter_class(model_type: str) -> type[Adapter]:
    if model_type not in _ADAPTERS:
        raise ValueError(
            f"model type {model_type!r} is not supported. Supported: {', '.join(sorted(_ADAPTERS))}"
            ". Add another with semvid_kernels.models.register_adapter"
        )
    return _ADAPTERS[model_type]


def make_adapter(model: Any, processor: Any) -> Adapter:
    """The adapter for `model`, or for the model inside a wrapper such as PEFT's."""
    modules = model.modules() if isinstance(model, nn.Module) else ()
    inner = next((module for module in modules if isinstance(module, PreTrainedModel)), None)
    if inner is None:
        raise TypeError(f"model must be a transformers model, got {type(model).__name__}")
    adapter = adapter_class(inner.config.model_type)
    if not isinstance(inner, GenerationMixin):
        raise TypeError(
            f"{type(inner).__name__} has no language-model head; "
            "load the model with AutoModelForImageTextToText"
        )
    if not hasattr(processor, "tokenizer"):
        raise TypeError(f"processor must come from AutoProcessor, got {type(processor).__name__}")
    return adapter(inner, processor)
