"""Erasing a hypothesis's intermediates from the model. It needs no formula, and nothing is learned."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from studyrunner.analyses.statistics.probes import recent_inputs
from studyrunner.analyses.verdict.agreement import agreement, size
from studyrunner.analyses.verdict.pairs import PairedStates, Pairs
from studyrunner.analyses.verdict.plain_accounts import beyond_linear_filter
from studyrunner.analyses.verdict.projection import Projection, centred_rows, regress

LINEAR = 1e-3  # an intermediate of which a linear filter leaves less than this share is just an input


def erasure(fitting: Pairs, scoring: Pairs, targets: Tensor, sites: Sequence[str]) -> dict[str, float]:
    """The metrics `erasure` and `erasure_control`; none where the intermediates are linear in the inputs.

    `targets` (sample, scored position, column) are the intermediates on the fitting samples. At each site,
    what a probe reads of them is set to what the last two inputs imply linearly, along the directions in
    which they move the site. The score is the share of the model's output beyond that linear filter that
    this removes. The control writes along random directions instead.
    """
    network = scoring.samples.subject.network
    known, new = (PairedStates(pairs, network, sites) for pairs in (fitting, scoring))
    inputs = centred_rows(recent_inputs(fitting.samples, 2)[:, -fitting.scored :])
    y = centred_rows(targets)
    y = y / y.std(0, correction=0).clamp(min=1e-150)
    beyond = y - inputs @ regress(inputs, y, ridge=1e-12)
    beyond = beyond[:, beyond.var(0, correction=0) > LINEAR]
    if not beyond.shape[1]:
        return {}

    new_inputs = recent_inputs(scoring.samples, 2)[:, -scoring.edited :]
    reads, writes, implied = {}, {}, {}
    for site in sites:
        rows = centred_rows(known.states[site][:, -fitting.scored :])
        from_inputs = regress(inputs, rows, ridge=1e-12)
        rest = rows - inputs @ from_inputs
        reads[site] = regress(rest, beyond, ridge=1e-3)
        writes[site] = regress(rest @ reads[site], rest)
        implied[site] = new.states[site].mean(0) + (new_inputs - new_inputs.mean(0)) @ from_inputs
    implied = {site: value[scoring.bases] for site, value in implied.items()}

    rng = scoring.samples.subject.rng("random subspaces")
    turned = {
        site: functional.normalize(torch.from_numpy(rng.standard_normal(write.shape)), dim=1)
        * write.norm(dim=1, keepdim=True)
        for site, write in writes.items()
    }
    rows = new_inputs[scoring.bases, -scoring.scored :][scoring.counted]
    own = beyond_linear_filter(new.pred[scoring.bases][scoring.counted], rows) / scoring.units

    def removed(write: dict[str, Tensor]) -> float:
        effect = new.all_effects(Projection(reads, write), implied, scoring.samples.obs)
        return agreement(size(own + beyond_linear_filter(effect.nan_to_num(0, 0, 0), rows)), size(own))

    return {"erasure": removed(writes), "erasure_control": removed(turned)}
