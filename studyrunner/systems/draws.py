"""Random values in parameters, initial states, inputs and maps."""

from __future__ import annotations

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from studyrunner.errors import StepError
from studyrunner.expr import Array, Source
from studyrunner.expr.functions import align, whole

Shape = tuple[int, ...]


class Strata:
    """Stands in for a generator, in one of `count` runs from the same `stream` whose mean is wanted.

    Over the runs, each draw takes one value from each of `count` equally likely ranges (Latin hypercube sampling),
    so the mean is far more exact than that of independent runs. `count` is a power of 2.
    """

    def __init__(self, stream: np.random.Generator, run: int, count: int) -> None:
        self.stream, self.run, self.count = stream, run, count

    def _stratum(self, size: Shape) -> np.ndarray:
        first, stride = self.stream.integers(self.count, size=(2, *size))
        return (first + self.run * (stride | 1)) % self.count

    def random(self, size: Shape) -> np.ndarray:
        """Uniform between 0 and 1."""
        return (self._stratum(size) + self.stream.random(size)) / self.count

    def integers(self, high: int, size: Shape) -> np.ndarray:
        """Uniform over 0, 1, ..., high - 1."""
        return (high * self.random(size)).astype(int)

    def standard_normal(self, size: Shape) -> np.ndarray:
        """Quantiles of a Gaussian, with a mean of exactly 0 and a variance of 1."""
        quantiles = np.array([NormalDist().inv_cdf((k + 0.5) / self.count) for k in range(self.count)])
        return quantiles[self._stratum(size)] / quantiles.std()


Random = np.random.Generator | Strata


class Draws(Source):
    """Given `values`, and draws from `stream`: one for each entry of `batch`, which is (trajectories, times)."""

    def __init__(self, values: Mapping[str, Array], batch: Shape, stream: Random) -> None:
        super().__init__(values)
        self.batch, self.stream = batch, stream

    def call(self, name: str, args: list[Array], keywords: dict[str, Array]) -> Array:
        """One call's draws, as (trajectory, time, ...)."""
        sized = [np.zeros((1, 1, whole(keywords["size"], "size", 1)))] if keywords else []
        if name == "categorical":
            return self._categorical(args[0], sized)
        values = align(*args, *sized)
        shape = self._shape(values)
        if name == "choice":
            # Without a size, a choice among vectors takes one of them whole.
            pick = self.stream.integers(len(args), size=shape if sized else self.batch)
            pick = align(pick, np.zeros((1, 1, *shape[2:])))[0]
            return np.select([pick == index for index in range(len(args))], values[: len(args)]) + np.zeros(
                shape
            )
        a, b = values[:2]
        if name == "normal":
            if (b < 0).any():
                raise StepError("normal needs a deviation of at least 0")
            return a + b * self.stream.standard_normal(shape)
        # Bounds that are themselves drawn may cross in some trajectories; the range between them stands.
        if (a > b).all():
            raise StepError(f"{name} takes the lower bound first")
        share = self.stream.random(shape)
        if name == "uniform":
            return a + (b - a) * share
        if (a <= 0).any() or (b <= 0).any():
            raise StepError("loguniform needs bounds above 0")
        return a * (b / a) ** share

    def _shape(self, values: list[Array]) -> Shape:
        return np.broadcast_shapes(*(v.shape for v in values), (*self.batch, *[1] * (values[0].ndim - 2)))

    def _categorical(self, weights: Array, sized: list[Array]) -> Array:
        if weights.ndim == 2:
            raise StepError("categorical needs a vector of weights, as in categorical([0.2, 0.8])")
        sums = weights.cumsum(-1)
        if not (np.isfinite(sums).all() and (weights >= 0).all() and (sums[..., -1] > 0).all()):
            raise StepError("categorical needs weights of at least 0, with a sum above 0")
        total, *others = align(sums[..., -1], *sized)
        level = self.stream.random(self._shape([total, *others])) * total
        return (sums.reshape(*total.shape, -1)[..., :-1] <= level[..., None]).sum(-1).astype(float)
