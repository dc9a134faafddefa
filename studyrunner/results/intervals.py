"""95% intervals."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Mapping

import numpy as np

from studyrunner.results.records import Estimate


@functools.cache
def t_quantile(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def estimate(per_seed: Mapping[str, float | None], reason: str | None = None) -> Estimate:
    """The mean with its t-interval. One undefined seed makes it undefined: dropping that seed would bias it."""
    seeds = {seed: v if v is not None and math.isfinite(v) else None for seed, v in per_seed.items()}
    values = [value for value in seeds.values() if value is not None]
    if len(values) < len(seeds) or not values:
        return Estimate(value=None, per_seed=seeds, reason=reason or "not a finite number")
    mean = statistics.mean(values)
    if len(values) == 1:
        return Estimate(value=mean, per_seed=seeds)
    half = t_quantile(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(value=mean, ci=(mean - half, mean + half), per_seed=seeds, interval="seeds")


def around(value: float, replicates: list[float]) -> tuple[float, float]:
    """The interval from a bootstrap's standard error."""
    half = t_quantile(len(replicates) - 1) * statistics.stdev(replicates)
    return value - half, value + half


def median_band(values: np.ndarray, resamples: int = 400) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The median along the first axis, and its percentile bootstrap interval."""
    rng = np.random.default_rng(0)
    medians = [np.median(values[rng.integers(len(values), size=len(values))], 0) for _ in range(resamples)]
    low, high = np.quantile(medians, [0.025, 0.975], axis=0)
    return np.median(values, 0), low, high


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's, over the pairs where both are defined; NaN with fewer than three, or no variation."""
    both = np.isfinite(x) & np.isfinite(y)
    if both.sum() < 3 or not np.ptp(x[both]) or not np.ptp(y[both]):
        return math.nan
    return float(np.corrcoef(x[both], y[both])[0, 1])
