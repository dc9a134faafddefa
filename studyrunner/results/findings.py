"""What one analysis finds in one model."""

from __future__ import annotations

import math
from typing import Any, SupportsFloat

from studyrunner.results.figures import Figure, Record
from studyrunner.results.records import VerdictLabel, Where


class Value(Record):
    metric: str
    where: Where
    value: float | None
    reason: str | None = None
    ci: tuple[float, float] | None = None  # over trajectories, for a model that seeds do not vary


class SeedVerdict(Record):
    """A verdict, for one seed."""

    where: Where
    verdict: VerdictLabel
    sentence: str


class Findings(Record):
    """`details` are for the analysis's own `summarise`, and must be JSON."""

    values: list[Value] = []
    figures: list[Figure] = []
    notes: list[str] = []
    verdicts: list[SeedVerdict] = []
    details: dict[str, Any] = {}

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
        found = next((v.value for v in self.values if v.metric == metric and v.where == where), None)
        return math.nan if found is None else found
