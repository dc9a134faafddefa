"""Predictions on many windows, with any of a network's sites edited."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from studyrunner.analyses.sampling.windows import Windows
from studyrunner.models.network import Network

# (which samples, their values at the site) -> new values. Both are (sample, position, unit), in float64.
SampleEdit = Callable[[slice, Tensor], Tensor]


def replacement(values: Tensor, where: Tensor) -> SampleEdit:
    """The edit that puts in `values` (sample, position, unit), wherever `where` (sample, position) is true."""
    return lambda part, own: torch.where(where[part, :, None], values[part], own)


def predictions(network: Network, windows: Windows, edits: Mapping[str, SampleEdit], obs: Tensor) -> Tensor:
    """(sample, position, output) from the inputs `obs`, in chunks and without gradients. Only the
    windows' own positions are edited."""

    def apply(edit: SampleEdit, part: slice, value: Tensor) -> Tensor:
        first = value.shape[1] - windows.steps.shape[1]
        earlier, own = value[:, :first], value[:, first:]
        return torch.cat([earlier, edit(part, own.cpu().double()).to(own).expand_as(own)], 1)

    pred = torch.empty_like(windows.target)
    for part in windows.chunks():
        in_chunk = {site: functools.partial(apply, edit, part) for site, edit in edits.items()}
        with torch.no_grad():
            pred[part] = network.run(obs[part], edit=in_chunk, last=windows.last).pred
    return pred
