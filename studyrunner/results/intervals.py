"""95% intervals that cover the sampling of data as well as training, and stay within a quantity's range."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from studyrunner.results.records import Estimate, Sampling
from studyrunner.spec.ranges import REAL, Range

ALPHA = 0.05
ROUNDING = 1e-9  # by which a value may pass the end of its range


class Variance(NamedTuple):
    """One independent part of a mean's variance, and the degrees of freedom of that estimate."""

    value: float
    degrees: float


@functools.cache
def t_quantile(degrees: float) -> float:
    """The multiple of a standard error that is half of a 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 1 - ALPHA / 2))


def estimate(
    per_seed: Mapping[str, float | None], reason: str | None = None, sampling: Sampling | None = None
) -> Estimate:
    """The mean over seeds with its interval. One undefined seed makes it undefined: dropping that seed would
    bias it. Without `sampling`, the seeds are independent draws of any real number."""
    sampling = sampling or Sampling()
    seeds = {seed: v if v is not None and math.isfinite(v) else None for seed, v in per_seed.items()}
    values = {seed: value for seed, value in seeds.items() if value is not None}
    if len(values) < len(seeds) or not values:
        return Estimate(value=None, per_seed=seeds, reason=reason or "not a finite number")
    mean = statistics.mean(values.values())
    from_data = [_jackknife(values, replicates) for replicates in sampling.replicates.values()]
    variances = [variance for variance in from_data if variance is not None]
    covers_data = len(variances) == len(from_data)
    label: Literal["seeds", "this model only", "training only"]
    if len(values) > 1:
        label = "seeds" if covers_data else "training only"
        variances.append(Variance(statistics.variance(values.values()) / len(values), len(values) - 1))
    elif sampling.fixed and variances and covers_data:
        label = "this model only"
    else:
        return Estimate(value=mean, per_seed=seeds)
    low, high = _interval(list(values.values()), variances, sampling.range)
    return Estimate(value=mean, ci=(min(low, mean), max(high, mean)), per_seed=seeds, interval=label)


def _jackknife(
    values: Mapping[str, float], replicates: Mapping[str, Sequence[float | None]]
) -> Variance | None:
    """The variance from data that the seeds share, by the delete-a-group jackknife (Kott 2001); None if some
    replicate has no value. A block that moves nothing holds none of the samples, and is not counted."""
    if not all(len(own) and None not in own for own in replicates.values()):
        return None
    shifts = np.sum([np.array(own) - values[seed] for seed, own in replicates.items()], 0) / len(values)
    blocks = max(2, int(np.count_nonzero(shifts)))
    return Variance((blocks - 1) / blocks * float(np.square(shifts).sum()), blocks - 1)


def _interval(values: list[float], variances: list[Variance], allowed: Range) -> tuple[float, float]:
    mean, total = statistics.mean(values), sum(part.value for part in variances)
    if any(abs(value - allowed.clip(value)) > ROUNDING for value in values):
        allowed = REAL  # its declaration is wrong
    is_yes_or_no = 0 < allowed.step == allowed.width and set(values) <= {allowed.low, allowed.high}
    if is_yes_or_no:
        low, high = share_interval(values.count(allowed.high), len(values))
        return allowed.low + low * allowed.width, allowed.low + high * allowed.width
    if total == 0:
        half = _unseen(allowed, len(values))
        return allowed.clip(mean - half), allowed.clip(mean + half)
    degrees = 1 / sum((part.value / total) ** 2 / part.degrees for part in variances)  # Welch-Satterthwaite
    return _within(allowed, mean, t_quantile(round(degrees, 6)) * math.sqrt(total))


def _within(allowed: Range, mean: float, half: float) -> tuple[float, float]:
    """mean ± half, carried by the delta method to the scale on which the range has no ends: the logarithm of
    the distance from its one end, or the logit between two (for a correlation, that is Fisher's z)."""
    below, above = mean - allowed.low, allowed.high - mean
    if min(below, above) <= 0 or below == above == math.inf:
        return allowed.clip(mean - half), allowed.clip(mean + half)
    factor = math.exp(min(half / below + half / above, 100))
    if above == math.inf:
        return allowed.low + below / factor, allowed.low + below * factor
    if below == math.inf:
        return allowed.high - above * factor, allowed.high - above / factor
    low, high = (allowed.low + allowed.width / (1 + above / below * f) for f in (factor, 1 / factor))
    return low, allowed.clip(high)


def _unseen(allowed: Range, seeds: int) -> float:
    """How far the mean may be from a value that all seeds gave. A quantity that moves in steps can agree by
    chance, so this is the bound for an event seen in none of the trials: about three steps in all the seeds."""
    if not allowed.step or not allowed.width:
        return 0
    rate = -math.log(ALPHA) * allowed.step / seeds
    return rate if allowed.width == math.inf else -allowed.width * math.expm1(-rate / allowed.width)


@functools.cache
def share_interval(yes: int, trials: int) -> tuple[float, float]:
    """The mid-p binomial interval (Lancaster 1961), which stays near 95% for a handful of trials."""
    from scipy.optimize import brentq

    def lowest(count: int) -> float:
        def tail(p: float) -> float:
            terms = [math.comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(count, trials + 1)]
            return sum(terms) - terms[0] / 2 - ALPHA / 2

        return float(brentq(tail, 0, 1)) if count else 0

    return lowest(yes), 1 - lowest(trials - yes)


def median_band(
    values: np.ndarray, trajectories: np.ndarray, resamples: int = 400
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The median of `values` (sample, ...) over samples, and the two ends of its interval, each (...).

    It is a bootstrap of the samples' `trajectories` (sample), whole, with the percentiles widened for their
    number (Hesterberg 2015). One trajectory has no interval: its ends are NaN.
    """
    middle = np.median(values, 0)
    present, owner = np.unique(trajectories, return_inverse=True)
    if (count := len(present)) < 2:
        return middle, middle * np.nan, middle * np.nan
    copies = _bootstrap_copies(count, resamples)[owner]
    medians = _weighted_medians(values.reshape(len(values), -1), copies).reshape(resamples, *values.shape[1:])
    tail = statistics.NormalDist().cdf(-math.sqrt(count / (count - 1)) * t_quantile(count - 1))
    low, high = np.quantile(medians, [tail, 1 - tail], axis=0)
    return middle, low, high


@functools.lru_cache(1)  # a figure's bands mostly share their trajectories
def _bootstrap_copies(count: int, resamples: int) -> np.ndarray:
    """How often each resample holds each of `count` things: (thing, resample)."""
    return (
        np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), resamples).T.astype(np.int32)
    )


def _weighted_medians(values: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """The medians (resample, column) of `values` (sample, column), each taken so many `copies` (sample, resample)
    times. One sort serves all resamples: each counts its copies along it, up to the middle."""
    order, total = values.argsort(0), copies.sum(0)
    width = max(1, round(math.sqrt(len(values))))
    order = np.pad(order, ((0, -len(order) % width), (0, 0)), constant_values=len(values))
    copies = np.pad(copies, ((0, 1), (0, 0)))  # of the sample that fills the last stretch
    resample, medians = np.arange(len(total)), np.empty((len(total), values.shape[1]))
    middles = np.stack([(total - 1) // 2, total // 2])  # the same place, or its two neighbours
    for column, ranked in enumerate(order.T):
        # The stretch of the order that holds the middle is found first, and then the place within it.
        stretches = copies[ranked].reshape(-1, width, len(total))
        sums = stretches.sum(1, dtype=copies.dtype)
        ends = sums.cumsum(0)
        stretch = (ends <= middles[:, None]).sum(1)
        left = middles - (ends - sums)[stretch, resample]
        place = (stretches[stretch, :, resample].cumsum(2) <= left[..., None]).sum(2)
        medians[:, column] = values[ranked[stretch * width + place], column].mean(0)
    return np.where(np.isnan(values).any(0), np.nan, medians)


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's, over the pairs where both are defined; NaN with fewer than three, or no variation."""
    both = np.isfinite(x) & np.isfinite(y)
    if both.sum() < 3 or not np.ptp(x[both]) or not np.ptp(y[both]):
        return math.nan
    return float(np.corrcoef(x[both], y[both])[0, 1])
