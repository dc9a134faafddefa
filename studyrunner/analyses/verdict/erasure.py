"""Erasing a hypothesis's intermediates from the model. It needs no formula, and nothing is learned."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from studyrunner.analyses.statistics.probes import recent_inputs
from studyrunner.analyses.verdict.agreement import agreement, size
from studyrunner.analyses.verdict.carriers import Carrier
from studyrunner.analyses.verdict.pairs import PairedStates, Pairs
from studyrunner.analyses.verdict.plain_accounts import beyond_linear_filter
from studyrunner.analyses.verdict.projection import Projection


def erasure(pairs: Pairs, carriers: Mapping[str, Carrier]) -> dict[str, float]:
    """The metrics `erasure` and `erasure_control`.

    At each site, what the probe reads is set to what the last two inputs imply linearly. The score is the share
    of the model's output beyond a linear filter that this removes. The control writes along random directions.
    """
    samples = pairs.samples
    states = PairedStates(pairs, samples.subject.network, list(carriers))
    inputs = recent_inputs(samples, 2)[:, -pairs.edited :]
    implied = {
        site: (states.states[site].mean(0) + (inputs - inputs.mean(0)) @ carrier.from_inputs)[pairs.bases]
        for site, carrier in carriers.items()
    }
    rows = inputs[pairs.bases, -pairs.scored :][pairs.counted]
    own = beyond_linear_filter(states.pred[pairs.bases][pairs.counted], rows) / pairs.units

    def removed(write: dict[str, Tensor]) -> float:
        projection = Projection({site: carrier.read for site, carrier in carriers.items()}, write)
        effect = states.all_effects(projection, implied, samples.obs).nan_to_num(0, 0, 0)
        return agreement(size(own + beyond_linear_filter(effect, rows)), size(own))

    rng = samples.subject.rng("random subspaces")
    writes = {site: carrier.write for site, carrier in carriers.items()}
    turned = {
        site: functional.normalize(torch.from_numpy(rng.standard_normal(write.shape)), dim=1)
        * write.norm(dim=1, keepdim=True)
        for site, write in writes.items()
    }
    return {"erasure": removed(writes), "erasure_control": removed(turned)}
