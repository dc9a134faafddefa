"""Which sites carry a hypothesis's intermediates, beyond what the inputs themselves give."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from studyrunner.analyses.statistics.moments import deviation
from studyrunner.analyses.statistics.probes import recent_inputs
from studyrunner.analyses.verdict.pairs import PairedStates, Pairs
from studyrunner.analyses.verdict.projection import MAX_RANK, SPARE, centred_rows, regress, varying_directions

LINEAR = 1e-3  # an intermediate of which a linear filter leaves less than this share is just an input
# A site is edited if it has this share of the best site's R². What a model infers builds up over its layers,
# and all of that has to be swapped. A function of the inputs is best edited where it stands clear of them.
CLEAR, FAINT = 0.5, 0.1
MOST = 12  # sites


@dataclass(frozen=True)
class Carrier:
    """Regressions at one site, after the newest inputs' linear part `from_inputs` (input, unit) is taken out.

    `read` (unit, column) is a probe for the intermediates, and `write` (column, unit) is how they move the site.
    `r2` is the probe's score for each column, on the rows that it was fitted to.
    """

    from_inputs: Tensor
    read: Tensor
    write: Tensor
    r2: Tensor


def carriers(pairs: Pairs, targets: Tensor, least: float, lags: int) -> dict[str, Carrier]:
    """The sites on the main stream that hold some of the intermediates `targets` (sample, scored position,
    column) with at `least` this share of the best R². There are none if those are linear in the last `lags` inputs.

    The last site is left out unless it alone holds them: an edit there would write the answer, and not what
    the answer is made of. So is a site that holds them faintly, in too few directions for an edit to spare the
    newest inputs: swapping those would hide what the other sites do.
    """
    inputs = centred_rows(recent_inputs(pairs.samples, lags)[:, -pairs.scored :])
    y = centred_rows(targets)
    y = y / deviation(y).clamp(min=1e-150)
    beyond = y - inputs @ regress(inputs, y, ridge=1e-12)
    beyond = beyond[:, beyond.var(0, correction=0) > LINEAR]
    network = pairs.samples.subject.network
    if not beyond.shape[1] or not network.stream_sites:
        return {}

    found, by_site = {}, PairedStates(pairs, network, network.stream_sites).states
    for site, states in by_site.items():
        rows = centred_rows(states[:, -pairs.scored :])
        from_inputs = regress(inputs, rows, ridge=1e-12)
        rest = rows - inputs @ from_inputs
        # What is left of a site that is linear in the inputs is rounding error, which must not be magnified.
        rest = rest * (deviation(rest) > 1e-4 * deviation(rows))
        read = regress(rest, beyond, ridge=1e-3)
        r2 = 1 - (beyond - rest @ read).var(0) / beyond.var(0)
        found[site] = Carrier(from_inputs, read, regress(rest @ read, rest), r2)

    last = network.stream_sites[-1]
    earlier = {site: one for site, one in found.items() if site != last}
    if earlier and max(one.r2.mean() for one in earlier.values()) >= CLEAR * found[last].r2.mean():
        found = earlier
    best = torch.stack([one.r2 for one in found.values()]).amax(0).clamp(min=1e-9)
    share = {site: float((one.r2 / best).max()) for site, one in found.items()}
    chosen = sorted(share, key=share.__getitem__, reverse=True)[:MOST]
    needed = min(targets.shape[2] + SPARE, MAX_RANK) + min(inputs.shape[1] // lags, MAX_RANK)

    def has_room(site: str) -> bool:
        rows = centred_rows(by_site[site][:, -pairs.scored :])
        return varying_directions(rows) >= min(needed, rows.shape[1])

    held = [site for site in found if site in chosen and share[site] >= least]
    return {site: found[site] for site in held if share[site] >= CLEAR or has_room(site)}
