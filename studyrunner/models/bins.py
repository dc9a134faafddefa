"""Cutting each feature's range into bins, for models that treat values as classes."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import torch
from torch import Tensor


@functools.cache  # a recorded step cannot copy to the device, and points at these
def _constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=device)


@dataclass(frozen=True)
class Bins:
    """`count` equal bins for each feature. `low` and `width` (feature) are in normalised units. They are
    the network's own buffers, so they follow any weights that it loads."""

    count: int
    low: Tensor
    width: Tensor

    def index(self, x: Tensor) -> Tensor:
        """The bin of each value (..., feature). One beyond the range falls in the nearest bin."""
        low, width = (_constant(tuple(part.tolist()), x.dtype, x.device) for part in (self.low, self.width))
        return ((x - low) / width).nan_to_num().clamp(0, self.count - 1).long()

    def one_hot(self, x: Tensor) -> Tensor:
        """(..., feature, bin), in the dtype of x."""
        return (self.index(x)[..., None] == torch.arange(self.count, device=x.device)).to(x)
