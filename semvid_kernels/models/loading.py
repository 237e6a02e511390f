"""`load`: a `VideoModel` from the Hugging Face hub or a folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from .registry import adapter_class
from .video_model import VideoModel

GPU_MODEL = "Qwen/Qwen3-VL-4B-Instruct"
CPU_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"


class ModelUnavailableError(OSError):
    """The model's files could be neither found nor downloaded."""


def default_model(device: str | torch.device | None = None) -> str:
    return GPU_MODEL if _device(device).type == "cuda" else CPU_MODEL


def load(
    name: str | os.PathLike[str] | None = None,
    *,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
) -> VideoModel:
    """Open a model and its processor.

    Args:
        name: a hub id or a folder. The default depends on the device; see `default_model`.
        device: the default is a GPU if there is one.
        dtype: the default is bfloat16 where the device is fast at it, and otherwise float16 on a
            GPU and float32 on a CPU.
    """
    device = _device(device)
    dtype = _dtype(dtype, device)
    name = default_model(device) if name is None else os.fspath(name)
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    with _fetching(name):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        adapter_class(config.model_type)  # refuse before the weights are downloaded
        processor = AutoProcessor.from_pretrained(source, trust_remote_code=False)
        model = AutoModelForImageTextToText.from_pretrained(source, dtype=dtype, device_map=device)
    return VideoModel(model, processor)


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    if Path(name).expanduser().is_dir() and not Path(name, "config.json").expanduser().is_file():
        raise ModelUnavailableError(f"cannot load model {name!r}: the folder has no config.json")
    try:
        yield
    except (OSError, HFValidationError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelUnavailableError(f"cannot load model {name!r}: {reason}") from error


def _device(device: str | torch.device | None) -> torch.device:
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {device}, but torch sees {torch.cuda.device_count()} GPUs")
    return device


def _dtype(dtype: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    if dtype is None:
        if device.type == "cpu":
            return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
        fast = device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if fast else torch.float16
    resolved = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
    if resolved not in (torch.float32, torch.bfloat16, torch.float16):
        raise ValueError(f"dtype must be float32, bfloat16 or float16, got {dtype!r}")
    return resolved
