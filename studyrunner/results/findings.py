"""What one analysis finds in one model."""

from __future__ import annotations

import math
from typing import Any, SupportsFloat

from studyrunner.results.figures import Figure, Record
from studyrunner.results.records import VerdictLabel, Where

Identity = tuple[object, ...]


class Value(Record):
    """One metric at one set of coordinates. An undefined value is None, with a reason."""

    metric: str
    where: Where
    value: float | None
    reason: str | None = None

    @property
    def identity(self) -> Identity:
        """Equal for the values of one metric at one set of coordinates."""
        return self.metric, *self.where.items()


class SeedVerdict(Record):
    """A verdict, for one seed."""

    where: Where
    verdict: VerdictLabel
    sentence: str


class Findings(Record):
    """`details` are for the analysis's own `summarise`, and must be JSON.

    The last two fields are filled in afterwards, for the intervals. `trials` counts the independent samples.
    Where the seeds share the data, `replicates` are the findings with each block of it left out, under a
    name for the way it was cut; the list is empty where that could not be done.
    """

    values: list[Value] = []
    figures: list[Figure] = []
    notes: list[str] = []
    verdicts: list[SeedVerdict] = []
    details: dict[str, Any] = {}
    skipped: str | None = None  # why an optional analysis could not be applied
    trials: int = 0
    replicates: dict[str, list[Findings]] = {}

    def add(
        self, metric: str, value: SupportsFloat, reason: str = "not a finite number", /, **where: Any
    ) -> None:
        """Record a metric at these coordinates. `reason` is shown if the value is not finite."""
        finite = math.isfinite(number := float(value))
        self.values.append(
            Value(
                metric=metric,
                where=where,
                value=number if finite else None,
                reason=None if finite else reason,
            )
        )

    def get(self, metric: str, /, **where: Any) -> float:
        """The value recorded at exactly these coordinates; NaN if there is none."""
        found = next((v.value for v in self.values if v.metric == metric and v.where == where), None)
        return math.nan if found is None else found
