"""The dry run of an analysis: run it on two small numbers of windows, and estimate what all of them will take."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from studyrunner.analyses.apply import analyse
from studyrunner.analyses.sampling.activations import CACHE_BYTES, Activations
from studyrunner.analyses.sampling.subject import Subject
from studyrunner.engine import memory
from studyrunner.engine.estimates import NO_USAGE, Usage, clock, extrapolated, measured
from studyrunner.engine.step import Cost
from studyrunner.metering import Meter
from studyrunner.results.findings import Findings
from studyrunner.spec.analysis import Analysis

FEWEST, MOST = 12, 384  # windows. The fewest leave three in each fold
SLACK = 1.2  # the allocator holds so much more than is in use
POSITIONS = 6144  # windows times context, in the larger run
FEATURES = 64  # with more than these, it has fewer positions
APART = 8  # each size is so many times the one before, as far as those limits allow


@dataclass
class DryAnalyses:
    """The dry runs of one model's analyses. As in a real run, each finds what those before it have gathered."""

    device: str
    _small: Activations = field(default_factory=Activations)  # what the smaller runs have gathered
    _large: Activations = field(default_factory=Activations)
    _slow: dict[Hashable, tuple[Any, float]] = field(default_factory=dict)
    _idle: int = field(default_factory=memory.trimmed)  # the worker's bytes, with the model and no analysis
    _kept: float = 0  # those of the site values that the analyses so far would have left to the next

    def run(self, subject: Subject, options: Analysis) -> tuple[Findings, Cost]:
        """The findings on a few windows, and the cost of all of them, without the memory of the splits."""
        options.module()  # importing it is no part of what is timed
        small, large, real = _window_counts(subject, options)

        def measure(count: int, activations: Activations, abridges: bool = True) -> tuple[Findings, Usage]:
            subject.trained.activations = activations
            work = functools.partial(analyse, replace(subject, dry_run=True, dry_windows=count), options)
            return measured(work, count, Meter(count / real, clock(self.device), abridges, self._slow))

        first, before = NO_USAGE, self._large.size
        held = self._idle + SLACK * (self._kept + self._large.remembered_size)
        # Few or repeated windows may not suit an analysis, so a fault counts only if it shows without either.
        if small < large < real:
            with contextlib.suppress(Exception):
                first = measure(small, self._small)[1]
        try:
            findings, second = measure(large, self._large)
        except Exception:
            findings, second = measure(int(min(max(large, subject.dry_windows), real)), Activations(), False)
        cost = extrapolated(first, second, real)
        self._kept = min(CACHE_BYTES, self._kept + (self._large.size - before) * real / large)
        return findings, Cost(cost.seconds, held + SLACK * cost.bytes)


def _window_counts(subject: Subject, options: Analysis) -> tuple[int, int, float]:
    """How many windows the smaller and the larger dry run draw, and how many a real run does."""
    name = options.split_names()[0]
    data, context = subject.splits[name], subject.network.model.context
    # If trajectories are too short for the context, that is for the analysis to say.
    available = int((data.lengths - context - data.ahead + 1).clip(min=1).sum())
    real = min(subject.window_count(options, data, context), available * data.stands_for)
    affordable = int(POSITIONS / context * min(1, FEATURES / len(data.features)))
    large = int(min(max(2 * FEWEST, min(affordable, real / APART)), MOST, available, real))
    return max(FEWEST, large // APART), large, real
