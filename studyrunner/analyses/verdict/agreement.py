"""How closely a model does what a hypothesis expects. Values have the axes (sample, entry)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

KEPT = 0.95  # sizes above this quantile count as that quantile
CONTESTED = 0.25  # the share of samples on which two rivals are compared
HUGE = 1e100  # stands for a value that is not finite


def winsorised(values: Tensor) -> Tensor:
    """The values, with the largest twentieth of each column cut down to the rest.

    A mean of these is not swayed by a few wild samples. A median would go too far: it overlooks a law that is
    wrong on almost half of the data.
    """
    values = values.nan_to_num(HUGE, HUGE, -HUGE)
    limit = values.abs().kthvalue(math.ceil(KEPT * len(values)), 0).values
    # A column that is zero but for rare events keeps them.
    limit = torch.where(limit > 0, limit, HUGE)
    return values.clamp(-limit, limit)


def size(vectors: Tensor) -> float:
    """The typical length of the vectors: the mean of their winsorised norms, or 0 if there are none."""
    return float(winsorised(vectors.norm(dim=-1)).mean()) if len(vectors) else 0.0


def agreement(miss: float, scale: float) -> float:
    """1 for no miss, 0 for one as large as the scale, and never below -1. Undefined without a scale."""
    return max(-1.0, 1 - miss / scale) if scale > 0 else math.nan


@dataclass(frozen=True)
class Match:
    """What the model did on some inputs, and what a hypothesis expected, in units that do not depend on
    the features' own. `scale` is the size of what there is to get right. Only the samples in `counted` are
    compared; by default, all."""

    model: Tensor
    expected: Tensor
    scale: float
    counted: Tensor | None = None

    def _rows(self, *rivals: Match) -> Tensor:
        """The samples that count for it and for these rivals."""
        masks = [side.counted for side in (self, *rivals) if side.counted is not None]
        return torch.stack([torch.ones(len(self.model), dtype=torch.bool), *masks]).all(0)

    @property
    def agreement(self) -> float:
        """1 less the typical miss, as a share of the scale."""
        return agreement(size((self.model - self.expected)[self._rows()]), self.scale)

    def gap(self, rival: Match) -> float:
        """How far apart the two expectations are, as a share of the scale."""
        scale = max(self.scale, rival.scale)
        return size((self.expected - rival.expected)[self._rows(rival)]) / scale if scale > 0 else 0.0

    def lead(self, rival: Match) -> float:
        """The rival's share of the two misses, on the samples where the two expect the most different things.

        It is 1 where the model sides with this hypothesis, 0 where with the rival, and a half for a tie.
        """
        if not (rows := self._rows(rival)).any():
            return 0.5
        apart = (self.expected - rival.expected)[rows].norm(dim=1).nan_to_num(HUGE, HUGE)
        contested = apart >= apart.quantile(1 - CONTESTED)
        ours, theirs = (size((side.model - side.expected)[rows][contested]) for side in (self, rival))
        rounding = 1e-9 * max(self.scale, rival.scale) + 1e-300
        return (theirs + rounding) / (ours + theirs + 2 * rounding)


def compare_changes(model: Tensor, expected: Tensor, counted: Tensor | None = None) -> Match:
    """For changes and derivatives, whose scale is the larger of the two sides."""
    rows = slice(None) if counted is None else counted
    return Match(model, expected, max(size(model[rows]), size(expected[rows])), counted)
