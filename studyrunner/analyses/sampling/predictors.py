"""Hypotheses as predictors that see only the observations fed to them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.algorithms.evaluation import Evaluation
from studyrunner.analyses.algorithms.fitting import by_entry
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.errors import StepError
from studyrunner.expr import Array, Scope, Source
from studyrunner.expr.functions import describe, entries
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.variants import Variant
from studyrunner.systems.trajectories import Frames, Trajectories


class Predictor:
    """A hypothesis on some samples, with its constants fitted to their model."""

    def __init__(self, samples: Samples, hypothesis: Variant[Hypothesis]) -> None:
        self.samples, self.hypothesis = samples, hypothesis
        self.fitted = samples.fitted(hypothesis.spec)
        algorithm = self.fitted.algorithm
        self.from_library = hypothesis.spec.from_library
        self.reads_intermediates = bool(hypothesis.spec.read)
        # The drawn parameters, inputs, clocks and unobserved states that it uses.
        self.unseen = algorithm.unseen(algorithm.outputs)
        self.inferred = bool(self.unseen)
        self.lookback = algorithm.span_of(algorithm.outputs).first  # steps that a position needs before it

    @property
    def constants(self) -> dict[str, float]:
        """Each fitted number under its name, such as g, w[0] or W[0][1]."""
        return by_entry(self.fitted.constants)

    def __call__(
        self,
        windows: Tensor,
        index: slice | np.ndarray | Tensor = slice(None),
        given: Mapping[str, Tensor] | None = None,
        last: bool = False,
    ) -> Evaluation:
        """Its `prediction`, `intermediates` and `valid` positions on `windows` (sample, time, feature),
        differentiable by the windows. They end at the last step of the samples `index`, and have any length.

        `given` (sample, time, ...) stand in for intermediates. With `last`, only that position is computed.
        """
        index = index.numpy() if isinstance(index, Tensor) else index
        rows, ends = self.samples.rows[index], self.samples.steps[index, -1]
        return self.fitted.on_observations(windows, rows, ends, given, last)


class Observed(Frames):
    """Observed names come from `window` (sample, time, feature), whose last step is `steps`. Parameters,
    time and unobserved inputs are the true ones; any other part of the true trajectory is refused."""

    def __init__(self, data: Trajectories, rows: np.ndarray, steps: np.ndarray, window: Tensor) -> None:
        super().__init__(data, rows, steps, torch)
        self.window = window

    def value(self, name: str) -> Array | None:
        system, obs = self.data.system, self.window[:, -1:]
        if name == "obs":
            return obs
        for expr, part in zip(system.observed, obs.split(self.data.widths, 2), strict=True):
            if expr.text == name:
                like = self.data.scope(self.rows[:1], self.steps[:1])[name]
                return part.reshape(*part.shape[:2], *like.shape[2:])
        if name in system.solution or (name in self.data.series and name not in (*system.inputs, "t")):
            raise StepError(
                f"this needs {name}, which is not observed, so it cannot run on observations alone"
            )
        return super().value(name)

    def shifted(self, steps: int) -> Source:
        if steps > 0:
            raise StepError("this uses next, so it cannot run on observations alone")
        if -steps >= self.window.shape[1]:
            raise StepError(f"this looks further back than the {self.window.shape[1]} steps it is given")
        return Observed(
            self.data, self.rows, self.steps + steps, self.window[:, : self.window.shape[1] + steps]
        )


def fed(
    hypothesis: Hypothesis, data: Trajectories, rows: np.ndarray, steps: np.ndarray, window: Tensor
) -> Scope:
    return Scope(Observed(data, rows, steps, window), data.system.definitions(data.split)).within(
        hypothesis.local
    )


def prediction(hypothesis: Hypothesis, scope: Scope, outputs: int) -> Tensor:
    """Its next observation, as (sample, position, output) or with length 1 where that axis does not vary."""
    assert hypothesis.predicts
    try:
        value = scope(hypothesis.predicts)
    except StepError as error:
        raise StepError(error.message, hypothesis.predicts.text) from None
    if (flat := entries(torch, value)).shape[2] != outputs:
        raise StepError(
            f"predicts must give the {outputs} predicted entries, not {describe(value)}",
            hypothesis.predicts.text,
        )
    return flat
