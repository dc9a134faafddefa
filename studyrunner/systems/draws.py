"""Random values in parameters, initial states and inputs."""

from __future__ import annotations

import functools

import numpy as np

from studyrunner.errors import StepError
from studyrunner.expr import Array, Source
from studyrunner.expr.functions import align, whole


class Draws(Source):
    """Draws a value for each entry of `batch` from `stream`. Set both before evaluating a definition."""

    batch: tuple[int, int]
    stream: np.random.Generator

    def call(self, name: str, args: list[Array], keywords: dict[str, Array]) -> Array:
        sized = [np.zeros((1, 1, whole(keywords["size"], "size", 1)))] if keywords else []
        values = align(*args, *sized)
        shape = np.broadcast_shapes(*(v.shape for v in values), (*self.batch, *[1] * (values[0].ndim - 2)))
        if name == "choice":
            # Without a size, a choice among vectors takes one of them whole.
            pick = self.stream.integers(len(args), size=shape if sized else self.batch)
            pick = align(pick, np.zeros((1, 1, *shape[2:])))[0]
            return functools.reduce(
                lambda chosen, i: np.where(pick == i, values[i], chosen), range(len(args)), np.zeros(shape)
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
