"""Probes between a model's sites and named targets, in either direction."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.sampling.folds import FIT, TEST, TOO_FEW, VALIDATION
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.statistics.moments import (
    CONSTANT,
    FEWEST,
    MomentAccumulator,
    Moments,
    deviation,
    moment_bytes,
)
from studyrunner.analyses.statistics.ridge import (
    HELD_OUT,
    STRENGTHS,
    Fit,
    HeldOut,
    InSample,
    Protocol,
    best,
    fit,
)
from studyrunner.errors import StepError
from studyrunner.models.hooks import Output
from studyrunner.models.network import Network
from studyrunner.spec.analyses.probing import Probing
from studyrunner.spec.sites import JOIN

CONSTANT_REASON = "the target is constant, so it has no R²"
RECENT = 8  # steps that the inputs-only control sees at each position of the context
MOST_INPUTS = 512  # steps times features that it sees; two steps, where those are more
MOST_POSITIONS = 128  # that get a probe
BLOCK_BYTES = 8_000_000  # of second moments that are solved together
PASS_BYTES = 200_000_000  # of those that are gathered together
T = TypeVar("T")
_Block = tuple[str, slice]  # a site, and some of the probed positions


def protocol_of(options: Probing) -> Protocol:
    """How the analysis's probes are fitted and scored."""
    return InSample(options.ridge) if options.protocol == "published" else HELD_OUT


def intermediates(
    samples: Samples, changes: Mapping[str, np.ndarray] | None = None
) -> dict[str, dict[str, Tensor]]:
    """Each hypothesis's intermediates (sample, position, ...) by its label, under any `changes` to parameters."""
    found = {}
    for hypothesis in samples.subject.hypotheses:
        if hypothesis.spec.intermediates:
            values = samples.fitted(hypothesis.spec).on_data(samples, changes)
            own = {name.text: values(name) for name in values.algorithm.intermediates}
            # A rare sample that the library cannot compute must not cost the user's whole analysis.
            if hypothesis.spec.from_library:
                own = {name: value.nan_to_num(0, 0, 0) for name, value in own.items()}
            found[hypothesis.label] = own
    return found


def each_intermediate(samples: Samples) -> dict[str, Tensor]:
    """Every intermediate (sample, position, ...), as hypothesis.name."""
    return {
        f"{label}.{name}": value
        for label, values in intermediates(samples).items()
        for name, value in values.items()
    }


class Targets:
    """Named groups of values as the columns of one tensor (sample, position, column).

    Constant entries are left out, and named in `notes`.
    """

    def __init__(self, samples: Samples, groups: Mapping[str, Mapping[str, Tensor]]) -> None:
        self.samples = samples
        self.notes: list[str] = []
        self.kept: dict[str, dict[str, Tensor]] = {}
        self.columns: dict[str, range] = {}
        self._independent: dict[tuple[str, ...], list[int]] = {}
        start = 0
        for group, values in groups.items():
            self.kept[group] = {name: self._varying(group, name, value) for name, value in values.items()}
            stop = start + sum(int(kept.sum()) for kept in self.kept[group].values())
            self.columns[group], start = range(start, stop), stop
        self.values = self.under(groups, samples)

    def _varying(self, group: str, name: str, value: Tensor) -> Tensor:
        counted = self.samples.full(value)[self.samples.mask]
        if not counted.isfinite().all():
            raise StepError(f"{name} is not finite in some samples; leave those out with where", name)
        # An entry that should be zero is off by the rounding error of the others.
        varying = deviation(counted) > CONSTANT * counted.mean(0).abs() + 1e-14 * counted.abs().max()
        if not varying.all():
            shape = value.shape[2:]
            places = (
                [str(list(index)) for index in torch.argwhere(~varying.reshape(shape)).tolist()]
                if shape
                else [""]
            )
            listing = ", ".join(f"{name}{place}" for place in places[:6]) + (
                f" and {len(places) - 6} more" if places[6:] else ""
            )
            self.notes.append(f"Left out as constant{'' if group == name else f', in {group}'}: {listing}.")
        return varying

    def independent(self, *groups: str) -> list[int]:
        """As few of the groups' columns as span them all: a matrix often holds one value many times."""
        if groups not in self._independent:
            self._independent[groups] = self._spanning([c for group in groups for c in self.columns[group]])
        return list(self._independent[groups])

    def _spanning(self, columns: list[int]) -> list[int]:
        places = self.samples.mask.nonzero()
        sample, position = places[:: max(1, len(places) // 2000) | 1].T
        counted = self.values[sample, position][:, columns]
        rest = torch.nn.functional.normalize(counted - counted.mean(0), dim=0, eps=1e-300).T.contiguous()
        kept = []
        while columns and (sizes := rest.norm(dim=1)).max() > 1e-6:
            index = int((sizes >= sizes.max() * (1 - 1e-9)).int().argmax())
            direction = rest[index] / sizes[index]
            rest.addr_(rest @ direction, direction, alpha=-1)
            kept.append(columns[index])
        return sorted(kept)

    def under(self, groups: Mapping[str, Mapping[str, Tensor]], samples: Samples) -> Tensor:
        """The same columns, from other values or on other samples."""
        parts = [
            samples.full(groups[group][name])[..., kept]
            for group, names in self.kept.items()
            for name, kept in names.items()
        ]
        return torch.cat(parts, 2).nan_to_num_(0, 0, 0)

    def mean(self, r2: Tensor, group: str) -> Tensor:
        """R² (..., column) averaged over a group's columns."""
        return r2[..., self.columns[group]].nanmean(-1)


def moments_of(
    samples: Samples, x: Tensor, y: Tensor, degree: int = 1, across_positions: bool = False
) -> Moments:
    """The sums that a probe from x (sample, position, ...) to y (sample, position, column) needs, at the probed
    positions."""
    positions, accumulator = probed_positions(samples), MomentAccumulator(degree, across_positions)
    for part in samples.chunks():
        features, targets, mask = (_at(value[part], positions) for value in (x, y, samples.mask))
        accumulator.add(int(samples.folds[part.start]), features.flatten(2), targets, mask)
    return accumulator.moments


def _require_enough(samples: Samples) -> Tensor:
    """The positions (position) that have enough samples in every fold. There must be some."""
    counts = torch.stack([samples.mask[samples.folds == fold].sum(0) for fold in (FIT, VALIDATION, TEST)])
    if not (usable := (counts >= FEWEST).all(0)).any():
        raise StepError(TOO_FEW)
    return usable.nonzero()[:, 0]


def probed_positions(samples: Samples) -> Tensor:
    """The positions (position) that get a probe: all of them, or in a long context `MOST_POSITIONS` of those
    that count, evenly spaced from the first to the last. Means over them stand for means over all."""
    usable = _require_enough(samples)
    if (positions := samples.steps.shape[1]) <= MOST_POSITIONS:
        return torch.arange(positions)
    return usable[torch.linspace(0, len(usable) - 1, min(MOST_POSITIONS, len(usable))).round().long()]


def _at(values: Tensor, positions: Tensor) -> Tensor:
    """`values` (sample, position, ...) at these positions, in rising order; no copy, if they are in one run."""
    first, last = int(positions[0]), int(positions[-1])
    return values[:, first : last + 1] if last - first + 1 == len(positions) else values[:, positions]


def _remembered(
    samples: Samples, compute: Callable[[], T], size: int, values: Tensor, *settings: Hashable
) -> T:
    """`compute()`, unless an analysis of this model just did the same with the same samples and values."""
    digest = hashlib.sha1(samples.identity())
    for part in (samples.mask, samples.folds, values):
        digest.update(part.contiguous().numpy().data)
    return samples.subject.trained.activations.remembered(
        (digest.digest(), values.shape, *settings), size, compute
    )


def read(
    samples: Samples,
    y: Tensor,
    sites: Sequence[str],
    network: Network | None = None,
    degree: int = 1,
    protocol: Protocol = HELD_OUT,
) -> Tensor:
    """R² of probes from each site to each target: (validation or test, site, probed position, target)."""
    positions = probed_positions(samples)
    y, mask = _at(y, positions), _at(samples.mask, positions)

    def gather(blocks: list[_Block]) -> list[Moments]:
        accumulators = [MomentAccumulator(degree, protocol.across_positions) for _ in blocks]
        for part, output in samples.gathered(_parts(site for site, _ in blocks), network):
            fold = int(samples.folds[part.start])
            for (site, at), accumulator in zip(blocks, accumulators, strict=True):
                accumulator.add(fold, _joined(output, site, positions[at]), y[part, at], mask[part, at])
        return [accumulator.moments for accumulator in accumulators]

    widths, count = _widths(samples, sites, network), 1 if protocol.across_positions else len(positions)
    passes = _passes(widths, count, y.shape[2])
    if protocol.across_positions:
        passes = [[(site, slice(None)) for site, _ in blocks] for blocks in passes]
    size = count * sum(moment_bytes(width, y.shape[2]) for width in widths.values())
    scores: dict[str, list[Tensor]] = {site: [] for site in sites}
    for blocks in passes:
        compute = functools.partial(gather, blocks)
        settings = (*sites, network, degree, protocol.across_positions)
        moments = _remembered(samples, compute, size, y, *settings) if len(passes) == 1 else compute()
        for (site, _), block in zip(blocks, moments, strict=True):
            scores[site].append(fit(block, protocol).r2)
        del moments  # before the next pass makes its own
    return torch.stack([torch.cat(scores[site], 1) for site in sites], 1)


def site_values(samples: Samples, site: str, positions: Tensor, network: Network | None = None) -> Tensor:
    """The values (sample, position, unit) of a site, or of joined ones, in the model or in another network."""
    outputs = samples.gathered(_parts([site]), network)
    return torch.cat([_joined(output, site, positions) for _, output in outputs])


def _widths(samples: Samples, sites: Sequence[str], network: Network | None = None) -> dict[str, int]:
    """How many units each site has."""
    _, first = next(samples.gathered(_parts(sites), network))
    return {site: sum(first.sites[part].shape[2] for part in site.split(JOIN)) for site in sites}


def _parts(sites: Iterable[str]) -> set[str]:
    return {part for site in sites for part in site.split(JOIN)}


def _joined(output: Output, site: str, positions: Tensor) -> Tensor:
    """The values (sample, position, unit) of a site, or of joined sites side by side."""
    parts = [_at(output.sites[part], positions) for part in site.split(JOIN)]
    return parts[0] if len(parts) == 1 else torch.cat(parts, 2)


def _passes(widths: Mapping[str, int], positions: int, columns: int) -> list[list[_Block]]:
    """The sites' positions in blocks, and the blocks in passes over the samples. Each position has its own
    probe, whose sums grow as the square of the width, so those of wide sites cannot all be held at once."""
    passes: list[list[_Block]] = [[]]
    held = 0
    for site, width in widths.items():
        position_bytes = moment_bytes(width, columns)
        count = min(positions, max(1, BLOCK_BYTES // position_bytes))
        for at in range(0, positions, count):
            if held and held + count * position_bytes > PASS_BYTES:
                passes.append([])
                held = 0
            passes[-1].append((site, slice(at, at + count)))
            held += count * position_bytes
    return passes


def read_from(samples: Samples, x: Tensor, y: Tensor, degree: int, protocol: Protocol) -> Tensor:
    """`read`, with the values x (sample, position, ...) as the only site."""
    return fit(moments_of(samples, x, y, degree, protocol.across_positions), protocol).r2[:, None]


def raw_inputs(samples: Samples) -> Tensor:
    """What the inputs-only control reads: (sample, position, entry, lag)."""
    lags = max(2, MOST_INPUTS // samples.obs.shape[2])
    return _recent(samples, lags if samples.last else min(lags, RECENT))


def read_with_controls(
    samples: Samples,
    y: Tensor,
    sites: Sequence[str],
    degree: int = 1,
    protocol: Protocol = HELD_OUT,
) -> tuple[Tensor, dict[str, Tensor]]:
    """`read` on the model, and each control by name. "untrained" is left out where the model has none."""
    subject = samples.subject
    shuffled = y[subject.rng("shuffle").permutation(len(y))]
    both = read(samples, torch.cat([y, shuffled], 2), sites, None, degree, protocol)
    real, by_chance = both.tensor_split(2, 3)
    controls = {}
    if (untrained := subject.trained.untrained) is not None:
        controls["untrained"] = read(samples, y, sites, untrained, degree, protocol)
    # The inputs are no random features, so a limit on the strengths would only weaken their control.
    unlimited = replace(protocol, strengths=STRENGTHS) if isinstance(protocol, HeldOut) else protocol
    inputs = read_from(samples, raw_inputs(samples), y, degree, unlimited)
    return real, controls | {"inputs": inputs, "shuffled": by_chance}


def recent_inputs(samples: Samples, lags: int) -> Tensor:
    """At each position, the newest inputs side by side."""
    return _recent(samples, lags).flatten(2)


def _recent(samples: Samples, lags: int) -> Tensor:
    """A view (sample, position, entry, lag), which takes no more memory for more lags."""
    positions, lags = samples.steps.shape[1], min(lags, samples.context)
    visible = samples.subject.network.visible(samples.obs)[:, 1 - positions - lags :]
    padded = torch.cat([visible[:, :1].expand(-1, positions + lags - 1 - visible.shape[1], -1), visible], 1)
    return padded.unfold(1, lags, 1)


@dataclass(frozen=True)
class Scores:
    """Scores (validation or test, site, position), and the site that does best on the validation fold."""

    by_position: Tensor

    @property
    def by_site(self) -> Tensor:
        """The means over positions: (validation or test, site)."""
        return self.by_position.nanmean(2)

    @property
    def site(self) -> int:
        """The index of the site that is best on the validation fold."""
        return best(self.by_site[0])

    @property
    def chosen(self) -> float:
        """That site's validation score."""
        return float(self.by_site[0, self.site])

    @property
    def score(self) -> float:
        """That site's test score."""
        return float(self.by_site[1, self.site])

    @property
    def along(self) -> Tensor:
        """That site's test scores (position)."""
        return self.by_position[1, self.site]

    @property
    def on_test(self) -> Tensor:
        """The test scores (site, position)."""
        return self.by_position[1]


class Reverse:
    """Probes from columns of x to every site. All sites are solved at once, as they share their features."""

    def __init__(
        self, samples: Samples, x: Tensor, sites: Sequence[str], protocol: Protocol = HELD_OUT
    ) -> None:
        def gather() -> tuple[Moments, dict[object, tuple[list[Fit], Scores]]]:
            accumulator = MomentAccumulator()
            for part, output in samples.gathered(sites):
                states = torch.cat([output.sites[site] for site in sites], 2)
                accumulator.add(int(samples.folds[part.start]), x[part], states, samples.mask[part])
            return accumulator.moments, {}

        _require_enough(samples)
        self.protocol = protocol
        self.widths = list(_widths(samples, sites).values())
        size = x.shape[1] * moment_bytes(x.shape[2], sum(self.widths))
        self.moments, self.solved = _remembered(samples, gather, size, x, *sites, "reverse")

    def probes(self, columns: Sequence[int]) -> tuple[list[Fit], Scores]:
        """Each site's probe from these columns, and the share of the site's variance that it explains."""
        if (key := (self.protocol, *columns)) not in self.solved:
            fits = fit(self.moments.using(columns), self.protocol).split(self.widths)
            self.solved[key] = fits, Scores(torch.stack([one.explained for one in fits], 1))
        return self.solved[key]
