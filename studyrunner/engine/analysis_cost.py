"""The dry run of an analysis: run it on two small numbers of windows, and estimate what all of them will take."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from studyrunner.analyses.apply import analyse
from studyrunner.analyses.sampling.activations import CACHE_BYTES
from studyrunner.analyses.sampling.subject import Subject
from studyrunner.analyses.sampling.trained import Trained
from studyrunner.engine import memory
from studyrunner.engine.estimates import NO_USAGE, Usage, extrapolated, measured
from studyrunner.engine.step import Cost
from studyrunner.results.findings import Findings
from studyrunner.spec.analysis import Analysis

FEWEST, MOST = 16, 384  # windows. The fewest leave four in each fold
POSITIONS = 6144  # windows times context, in the larger run
FEATURES = 8  # with more than these, it has fewer positions
APART = 4  # the larger run has so many times the windows of the smaller, if that leaves the fewest


@dataclass
class DryAnalyses:
    """The dry runs of one model's analyses. As in a real run, each finds what those before it have gathered."""

    device: str
    _trained: dict[bool, Trained] = field(default_factory=dict)  # for the smaller runs, and for the larger
    _cached: float = 0  # the bytes of site values that a real run would hold by now

    def run(self, subject: Subject, options: Analysis, ratios: Mapping[str, float]) -> tuple[Findings, Cost]:
        """The findings on a few windows, and the cost of all of them, without the memory of the splits.

        `ratios` say how many times more trajectories each split really has.
        """
        options.module()  # importing it is no part of what is timed
        small, large, real = _window_counts(subject, options, ratios)
        memory.reset_peak()
        held, before = memory.resident() - self._dry_cache() + self._cached, self._dry_cache(only_larger=True)
        first = NO_USAGE
        # So few windows may be too few for an analysis, so a fault counts only once it shows on the usual number.
        if small < large < real:
            with contextlib.suppress(Exception):
                first = self._measure(subject, options, small, real, is_larger=False)[1]
        try:
            findings, second = self._measure(subject, options, large, real, is_larger=True)
        except Exception:
            if large >= (usual := int(min(subject.dry_windows, real))):
                raise
            findings, second = self._measure(subject, options, usual, real, is_larger=True)
        gathered = self._dry_cache(only_larger=True) - before
        self._cached = min(CACHE_BYTES, self._cached + gathered * real / second.count)
        cost = extrapolated(first, second, real)
        return findings, Cost(cost.seconds, held + cost.bytes)

    def _dry_cache(self, only_larger: bool = False) -> int:
        return sum(one.activations.size for larger, one in self._trained.items() if larger or not only_larger)

    def _measure(
        self, subject: Subject, options: Analysis, count: int, real: float, is_larger: bool
    ) -> tuple[Findings, Usage]:
        given = subject.trained
        trained = self._trained.setdefault(is_larger, Trained(given.network, given.train, given.seed))
        subject = replace(subject, trained=trained, dry_run=True, dry_windows=count)
        return measured(functools.partial(analyse, subject, options), count, real, self.device)


def _window_counts(
    subject: Subject, options: Analysis, ratios: Mapping[str, float]
) -> tuple[int, int, float]:
    """How many windows the smaller and the larger dry run draw, and how many a real run does."""
    name = options.split_names()[0]
    data, context = subject.splits[name], subject.network.model.context
    available = max(1, len(data.runs(context + data.ahead)[0]))
    real = min(subject.window_count(options, data, context), available * ratios[name])
    affordable = int(POSITIONS / context * min(1, FEATURES / len(data.features)))
    large = int(min(max(2 * FEWEST, affordable), MOST, available, real))
    return max(FEWEST, large // APART), large, real
