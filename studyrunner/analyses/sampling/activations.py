"""Gathering a model's site values once, for all its analyses."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from studyrunner.models.architectures.layers import Pass
from studyrunner.models.network import Network

CACHE_BYTES = 600e6


class Activations:
    """Site values that are already gathered, up to a budget of memory, and the last few sums over them."""

    def __init__(self) -> None:
        self.held: dict[tuple[int, bytes], tuple[Tensor, dict[str, Tensor]]] = {}
        self.size = 0
        self.moments: dict[bytes, Any] = {}

    def get(
        self, network: Network, windows: Tensor, key: bytes, last: bool
    ) -> tuple[Tensor, dict[str, Tensor]]:
        if found := self.held.get((id(network), key)):
            return found
        sites: dict[str, Tensor] = {}

        def tap(site: str, value: Tensor) -> Tensor:
            sites[site] = (value[:, -1:].clone() if last else value).cpu()
            return value

        with torch.no_grad():
            result = network(windows, Pass(tap, keep=1 if last else None)), sites
        if self.size + (size := sum(value.nbytes for value in sites.values())) <= CACHE_BYTES:
            self.held[id(network), key], self.size = result, self.size + size
        return result
