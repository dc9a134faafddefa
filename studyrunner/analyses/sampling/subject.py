"""One trained model with its data, as an analysis receives it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from studyrunner.analyses.sampling.drawing import draw_windows
from studyrunner.analyses.sampling.folds import in_folds
from studyrunner.analyses.sampling.inputs import AnalysisInputs
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.errors import StepError
from studyrunner.results.records import Where
from studyrunner.spec.analysis import Analysis
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.study import Variant

POINTS = 64_000  # by default, at most so many windows times positions


def about(hypothesis: Variant[Hypothesis]) -> Where:
    """A hypothesis's coordinates in the results."""
    return {"hypothesis": hypothesis.name, **hypothesis.coordinates}


class Subject(AnalysisInputs):
    """An analysis's inputs, and the way to draw its samples from them."""

    def window_count(self, options: Analysis, context: int) -> int:
        """How many windows of this context a real run of the analysis draws, if its split has as many."""
        if options.samples or options.position_for(self.network.model) == "last":
            return options.samples or options.windows
        return min(options.windows, max(200, POINTS // context))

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
        count = self.window_count(options, context)
        length = context + data.ahead + ahead
        data = in_folds(data, length)
        build: Callable[[Any, Any], Samples] = functools.partial(Samples, self, options, data, context, last)
        return draw_windows(
            build, data, length, min(count, self.dry_windows) if self.dry_run else count, self
        )
