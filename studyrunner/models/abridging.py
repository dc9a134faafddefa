"""A dry run's short cut through a network: a few windows are computed, and stand for the whole batch."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Mapping

import torch
from torch import Tensor, nn

from studyrunner.metering import Meter, active_meter
from studyrunner.models.hooks import Edit, Output

POSITIONS = 1024  # enough that a pass is mostly arithmetic
FEWEST = 2  # windows, so that values still vary between samples
SLOW_SECONDS = 0.01  # a pass that takes longer is made only once
# For each network, its slow passes by their kind: the output on a few windows, and the seconds that they took.
_slow: weakref.WeakKeyDictionary[nn.Module, dict[Hashable, tuple[Output, float]]] = (
    weakref.WeakKeyDictionary()
)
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
    known, key = _slow.setdefault(network, {}), (kind, editors, obs.shape[1])
    with meter.booking(len(obs) / few):
        if key in known:
            output, seconds = known[key]
            meter.add(seconds)
        else:
            began = meter.clock()
            on_few = {site: functools.partial(_on_few, meter, edit, len(obs)) for site, edit in edits.items()}
            output = run(obs[:few], on_few)
            if (seconds := meter.clock() - began) > SLOW_SECONDS:
                known[key] = output, seconds
    sites = {site: stretched(value, len(obs)) for site, value in output.sites.items()}
    return Output(stretched(output.pred, len(obs)), sites)


def _on_few(meter: Meter, edit: Edit, count: int, value: Tensor) -> Tensor:
    """An edit that was written for all `count` windows, on the first few."""
    with meter.booking(len(value) / count):
        edited = edit(stretched(value, count))
    is_by_window = edited.ndim == value.ndim and len(edited) == count
    return edited[: len(value)] if is_by_window else edited
