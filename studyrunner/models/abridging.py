"""A dry run's short cut through a network: a few windows are computed, and stand for the whole batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping

import torch
from torch import Tensor, nn

from studyrunner.metering import Meter, active_meter, once
from studyrunner.models.hooks import Edit, Output

POSITIONS = 1024  # enough that a pass is mostly arithmetic
FEWEST = 2  # windows, so that values still vary between samples
Run = Callable[[Tensor, Mapping[str, Edit]], Output]


def few_windows(obs: Tensor) -> int:
    """How many of the windows (batch, time, feature) to compute: all of them, unless a dry run abridges."""
    meter = active_meter()
    return min(len(obs), max(FEWEST, POSITIONS // obs.shape[1])) if meter and meter.abridges else len(obs)


def stretched(value: Tensor, count: int) -> Tensor:
    """The rows of `value`, repeated until there are `count`."""
    return value if len(value) == count else value[torch.arange(count, device=value.device) % len(value)]


def abridged(network: nn.Module, kind: Hashable, run: Run, obs: Tensor, edits: Mapping[str, Edit]) -> Output:
    """`run(obs, edits)`, or a stand-in for it in a dry run that needs no gradients.

    Passes of one network with the same `kind`, edited sites and length of window must give the same shapes.
    """
    meter, few = active_meter(), few_windows(obs)
    if not meter or torch.is_grad_enabled() or few == len(obs):
        return run(obs, edits)
    # Each function that edits is still tried once, for its faults.
    editors = tuple((site, getattr(getattr(e, "func", e), "__code__", None)) for site, e in edits.items())
    on_few = {site: functools.partial(_on_few, meter, edit, len(obs)) for site, edit in edits.items()}
    with meter.booking(len(obs) / few):
        output = once((network, kind, editors, obs.shape[1]), lambda: run(obs[:few], on_few))
    sites = {site: stretched(value, len(obs)) for site, value in output.sites.items()}
    return Output(stretched(output.pred, len(obs)), sites)


def _on_few(meter: Meter, edit: Edit, count: int, value: Tensor) -> Tensor:
    """An edit that was written for all `count` windows, on the first few."""
    with meter.booking(len(value) / count):
        edited = edit(stretched(value, count))
    is_by_window = edited.ndim == value.ndim and len(edited) == count
    return edited[: len(value)] if is_by_window else edited
