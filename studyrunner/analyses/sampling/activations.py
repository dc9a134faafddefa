"""Gathering a model's site values once, for all its analyses."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

import torch

from studyrunner.analyses.sampling.windows import Windows
from studyrunner.errors import StepError
from studyrunner.models.hooks import Output
from studyrunner.models.network import Network

CACHE_BYTES = 600e6
REMEMBERED = 3  # how many results over the site values are kept
T = TypeVar("T")


class Activations:
    """Site values that are already gathered, up to a budget of memory, and the last few sums over them."""

    def __init__(self) -> None:
        self.size = 0
        self._outputs: dict[tuple[Network, bytes], Output] = {}
        self._results: dict[object, Any] = {}

    def gathered(
        self, network: Network, windows: Windows, sites: Collection[str] = ()
    ) -> Iterator[tuple[slice, Output]]:
        """Each chunk of the windows, with the network's predictions and at least these sites, on the CPU."""
        for site in network.all_sites:
            if site in sites and site.steps != 1 and not windows.last:
                raise StepError(f'the site "{site}" has no value for each step; use position: last')
        for part in windows.chunks():
            key = network, windows.identity(part)
            held = self._outputs.get(key)
            if held and held.sites.keys() >= set(sites):
                yield part, held
                continue
            # Some later analysis usually wants the layers' outputs, so they come with any pass.
            wanted = {*sites, *(held.sites if held else network.layer_sites)}
            with torch.no_grad():
                output = network.run(windows.obs[part], wanted, last=windows.last)
            output = Output(output.pred, {site: value.cpu() for site, value in output.sites.items()})
            added = _bytes(output) - (_bytes(held) if held else 0)
            if self.size + added <= CACHE_BYTES:
                self._outputs[key] = output
                self.size += added
            yield part, output

    def remembered(self, key: object, compute: Callable[[], T]) -> T:
        """`compute()`, unless one of the last few calls had the same key."""
        if key not in self._results:
            if len(self._results) == REMEMBERED:
                del self._results[next(iter(self._results))]
            self._results[key] = compute()
        return self._results[key]


def _bytes(output: Output) -> int:
    return sum(value.nbytes for value in output.sites.values())
