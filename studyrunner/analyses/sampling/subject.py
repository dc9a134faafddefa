"""One trained model with its data, as an analysis receives it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from studyrunner.analyses.sampling.activations import Activations
from studyrunner.analyses.sampling.samples import Samples, draw_windows
from studyrunner.analyses.statistics.linear_filter import LinearFilter, fit_linear_filter
from studyrunner.errors import StepError
from studyrunner.expr import Expr
from studyrunner.models.control import untrained
from studyrunner.models.network import Network
from studyrunner.results.records import Where
from studyrunner.spec.analysis import Analysis
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.study import Variant
from studyrunner.systems.trajectories import Trajectories, stream

POINTS = 64_000  # by default, at most so many windows times positions


def about(hypothesis: Variant[Hypothesis]) -> Where:
    """A hypothesis's coordinates in the results."""
    return {"hypothesis": hypothesis.name, **hypothesis.coordinates}


@dataclass
class Trained:
    """What all analyses of one model share, so that its activations are gathered once."""

    network: Network
    train: Trajectories
    seed: int
    activations: Activations = field(default_factory=Activations)

    @functools.cached_property
    def untrained(self) -> Network:
        return untrained(self.network, self.train, self.seed)

    @functools.cached_property
    def linear_filter(self) -> LinearFilter:
        """The best fixed linear filter of the model's window, fitted on its training split."""
        return fit_linear_filter(self.train, self.network.model.context)

    @functools.cached_property
    def precise(self) -> Network:
        return self.network.precise()


@dataclass
class Subject:
    """`hypotheses` are those the analysis uses; `predictions` serve `predicted('name')`.

    In a `dry_run`, filters are tried but not applied, as a few trajectories may hold nothing that passes.
    A `replicate` above 0 resamples the trajectories, for a bootstrap.
    """

    trained: Trained
    splits: dict[str, Trajectories]
    hypotheses: list[Variant[Hypothesis]] = field(default_factory=list)
    predictions: dict[str, tuple[dict[str, Expr], Expr]] = field(default_factory=dict)
    dry_run: bool = False
    replicate: int = 0

    @property
    def network(self) -> Network:
        return self.trained.network

    def rng(self, purpose: str) -> np.random.Generator:
        """Randomness that belongs to the analysis, and is the same for every model and seed."""
        return stream(self.trained.train.system.seed, purpose)

    def samples(
        self, options: Analysis, split: str | None = None, context: int | None = None, ahead: int = 0
    ) -> Samples:
        """Windows of the analysis's split that pass its filter, with `ahead` more steps after their target."""
        data, model = self.splits[split or options.split_names()[0]], self.network.model
        if (
            len(data.features) != (features := len(self.network.mean))
            or data.predicted != self.network.predicted
        ):
            raise StepError(f"the model was built for {features} observed entries, and this split's differ")
        context, last = context or model.context, options.position_for(model) == "last"
        count = options.samples or min(
            options.windows, options.windows if last else max(200, POINTS // context)
        )
        build: Callable[[Any, Any], Samples] = functools.partial(Samples, self, options, data, context, last)
        return draw_windows(
            build, data, context + data.ahead + ahead, min(count, 96) if self.dry_run else count, self
        )
