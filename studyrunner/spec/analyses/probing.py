"""The options that `probe` and `criteria` share."""

from __future__ import annotations

from typing import Literal

from studyrunner.spec.analysis import AtSites
from studyrunner.spec.fields import Number, Texts, option


class Probing(AtSites):
    """An analysis that fits probes at each site."""

    sites: Texts | None = option(
        None,
        "Where to read; `'*.attn'` is that site in every layer. By default, everywhere but single heads.",
    )
    protocol: Literal["held_out", "published"] = option(
        "held_out",
        "`held_out` fits, chooses and scores on separate trajectories. `published` scores in sample, as the papers do.",
    )
    ridge: Number = option(
        1, "With the published protocol: the ridge strength, or 0 for least squares.", ge=0
    )
