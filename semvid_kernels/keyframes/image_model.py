"""One pretrained vision model as a batched function from frames to vectors."""

from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch.nn.functional import interpolate
from transformers import AutoImageProcessor, AutoModel

from ..devices import choose_device, choose_dtype

_CPU_BATCH = 8  # activations stay in cache
_GPU_BATCH = 64


class ModelLoadError(OSError):
    """`advice` says how to name another model."""

    def __init__(self, name: str, cause: object, advice: str) -> None:
        reason = str(cause).strip().partition("\n")[0].partition(". ")[0]
        super().__init__(f"could not load {name!r}: {reason.rstrip('.')}. {advice}")


class ImageModel:
    """Sees the whole frame: the usual centre crop would hide half of a wide one."""

    def __init__(
        self,
        name: str,
        advice: str,
        device: str | torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.device = choose_device(device)
        self.dtype = choose_dtype(dtype, self.device)
        try:
            self.processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            model, loading = AutoModel.from_pretrained(
                name, dtype=self.dtype, output_loading_info=True, trust_remote_code=False
            )
        except (OSError, ValueError, ImportError, SafetensorError) as error:
            raise ModelLoadError(name, error, advice) from error

        # A classifier's checkpoint has no pooler, which transformers would fill with noise.
        missing = sorted(loading["missing_keys"])
        self._has_pooler = not missing
        if lacking := [key for key in missing if not key.startswith("pooler.")]:
            raise ModelLoadError(name, f"its checkpoint lacks {lacking[0]}", advice)

        sample = self.processor(images=np.zeros((64, 64, 3), np.uint8), return_tensors="pt")
        if sample["pixel_values"].ndim != 4:
            raise ModelLoadError(name, "it does not take images of one fixed size", advice)
        self.size = tuple(sample["pixel_values"].shape[-2:])
        self.model = model.to(self.device, memory_format=torch.channels_last).eval()

    @torch.inference_mode()
    def embed(self, frames: np.ndarray) -> np.ndarray:
        """uint8 [T, H, W, 3] to float64 [T, D]."""
        step = _CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH
        batches = [
            self._forward(self._pixels(frames[start : start + step]))
            for start in range(0, len(frames), step)
        ]
        return torch.cat(batches).cpu().double().numpy()

    def _pixels(self, frames: np.ndarray) -> torch.Tensor:
        # Shrunk as channels-last uint8 on the CPU, where torch has a vectorised kernel for it.
        images = torch.from_numpy(np.require(frames, requirements=["C", "W"])).permute(0, 3, 1, 2)
        images = interpolate(images, self.size, mode="bicubic", antialias=True).to(self.device)
        pixels = self.processor(
            images=images, do_resize=False, do_center_crop=False, return_tensors="pt"
        )["pixel_values"]
        return pixels.to(self.device, self.dtype, memory_format=torch.channels_last)

    def _forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output: Any = getattr(self.model, "get_image_features", self.model)(pixel_values=pixels)
        if self._has_pooler and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        return states.mean((2, 3)) if states.ndim == 4 else states.mean(1)
