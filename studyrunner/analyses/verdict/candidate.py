"""A hypothesis while its evidence is being gathered."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from studyrunner.analyses.verdict.agreement import Match
from studyrunner.analyses.verdict.rule import (
    Evidence,
)
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.variants import Variant


@dataclass
class Candidate:
    """One hypothesis's evidence, with the comparisons by name on which it can be held against a rival."""

    hypothesis: Variant[Hypothesis]
    evidence: Evidence
    comparisons: dict[str, Match] = field(default_factory=dict)

    def add(self, metrics: Mapping[str, float]) -> None:
        """Record those of the metrics that are defined."""
        self.evidence.metrics |= {name: value for name, value in metrics.items() if math.isfinite(value)}
