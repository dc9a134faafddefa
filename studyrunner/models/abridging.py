"""A dry run's short cut through a forward pass: a few windows are computed, and stand for the whole batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from studyrunner.metering import is_dry_run, repeated
from studyrunner.models.hooks import Edit, Output

POSITIONS = 1024  # enough that a pass is mostly arithmetic
FEWEST = 2  # windows, so that values still vary between samples


def abridged(
    run: Callable[[Tensor, Mapping[str, Edit]], Output], obs: Tensor, edits: Mapping[str, Edit]
) -> Output:
    """`run(obs, edits)`. A dry run that needs no gradients computes the first few windows, and repeats them."""
    few = max(FEWEST, POSITIONS // obs.shape[1])
    if not is_dry_run() or torch.is_grad_enabled() or len(obs) <= few:
        return run(obs, edits)

    def stretched(value: Tensor) -> Tensor:
        return value[torch.arange(len(obs), device=value.device) % few]

    def on_few(edit: Edit, value: Tensor) -> Tensor:
        with repeated(few / len(obs)):  # an edit is written for the whole batch, and so gets all of it
            whole = stretched(value)
            edited = edit(whole)
        is_by_window = edited.ndim == whole.ndim and len(edited) == len(whole)
        return edited[:few] if is_by_window else edited

    with repeated(len(obs) / few):
        output = run(obs[:few], {site: functools.partial(on_few, edit) for site, edit in edits.items()})
    return Output(stretched(output.pred), {site: stretched(value) for site, value in output.sites.items()})
