"""What changed between two reports, and which changes are more than the seeds' own scatter."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from studyrunner.report import text
from studyrunner.results.records import Measured, Report
from studyrunner.results.runs import grouped

ALPHA = 0.05  # the chance of any false alarm in a whole diff
HEADLINE_SHARE = 0.8  # of it, for the headline metrics
Change = dict[str, Any]


@dataclass(frozen=True)
class Difference:
    """Changes only. `unmatched` lists the metrics, claims and verdicts that just one side has."""

    settings: list[Change]
    metrics: list[Change]
    claims: list[Change]
    verdicts: list[Change]
    unmatched: list[Change]

    @property
    def real(self) -> bool:
        """Whether a claim or verdict flipped, or a metric moved significantly or lost or gained its value."""
        return bool(
            self.claims
            or self.verdicts
            or any(m["significant"] or None in (m["a"], m["b"]) for m in self.metrics)
        )

    def as_dict(self) -> dict[str, list[Change]]:
        return {key: value for key, value in vars(self).items() if value or key != "unmatched"}


def compare(a: Report, b: Report) -> Difference:
    old, new = a.document.settings, b.document.settings
    settings = [
        {"path": path, "a": old.get(path), "b": new.get(path)}
        for path in old | new
        if old.get(path) != new.get(path)
    ]
    unmatched: list[Change] = []

    def pairs(kind: str, *identity: str) -> list[tuple[Change, Any, Any]]:
        def keyed(report: Report) -> dict[str, tuple[Change, Any]]:
            named = [
                ({field: getattr(item, field) for field in identity}, item)
                for item in getattr(report.results, kind)
            ]
            return {
                repr([sorted(v.items()) if isinstance(v, dict) else v for v in name.values()]): (name, item)
                for name, item in named
            }

        left, right = keyed(a), keyed(b)
        for side, own, other in (("a", left, right), ("b", right, left)):
            unmatched.extend(
                {"kind": kind, "only_in": side, **own[key][0]} for key in own if key not in other
            )
        return [(name, item, right[key][1]) for key, (name, item) in left.items() if key in right]

    claims = [
        name
        | {"text": y.text, "a": text.status(x), "b": text.status(y), "a_value": x.value, "b_value": y.value}
        for name, x, y in pairs("claims", "id")
        if text.status(x) != text.status(y)
    ]
    verdicts = [
        name | {"a": x.verdict, "b": y.verdict}
        for name, x, y in pairs("verdicts", "analysis", "where")
        if x.verdict != y.verdict
    ]
    only_seeds = bool(settings) and all(change["path"] == "seeds" for change in settings)
    metrics = [
        _metric(name, x, y, only_seeds)
        for name, x, y in pairs("metrics", "analysis", "metric", "where")
        if _moved(x.value, y.value)
    ]
    _mark_significant(metrics)
    metrics.sort(
        key=lambda m: (
            not m["significant"],
            None not in (m["a"], m["b"]),
            not m["headline"],
            -(m["effect"] or 0),
            -m["relative"],
        )
    )
    return Difference(settings, metrics, claims, verdicts, unmatched)


def _moved(a: float | None, b: float | None) -> bool:
    return a != b if a is None or b is None else not math.isclose(a, b, rel_tol=1e-12)


def _metric(name: Change, a: Measured, b: Measured, only_seeds: bool) -> Change:
    """`effect` is the change in deviations between seeds, and `relative` its share of the larger value."""
    change = name | {
        "a": a.value,
        "b": b.value,
        "significant": None,
        "p": None,
        "effect": None,
        "relative": 1.0,
        "headline": a.headline and b.headline,
    }
    if a.value is None or b.value is None:
        return change
    change["relative"] = abs(b.value - a.value) / max(abs(a.value), abs(b.value))
    if min(len(a.per_seed), len(b.per_seed)) < 2:
        return change
    from scipy.special import stdtr

    paired = a.per_seed.keys() == b.per_seed.keys()
    x = np.array(list(a.per_seed.values()), float)
    y = np.array([b.per_seed[seed] for seed in (a.per_seed if paired else b.per_seed)], float)
    parts = [
        (v.var(ddof=1) / len(v) if np.ptp(v) else 0, len(v) - 1) for v in ([y - x] if paired else [x, y])
    ]
    if (variance := sum(part for part, _ in parts)) > 0:
        degrees = 1 / sum(
            (part / variance) ** 2 / count for part, count in parts
        )  # Welch's; n - 1 when paired
        change["p"] = float(2 * stdtr(degrees, -abs(b.value - a.value) / math.sqrt(variance)))
    else:
        # No scatter at all: the change is certain, unless seeds alone changed and a count happened to agree.
        change["p"] = float(only_seeds)
    if np.ptp(x) or np.ptp(y):
        change["effect"] = abs(b.value - a.value) / max(
            math.sqrt((x.var(ddof=1) + y.var(ddof=1)) / 2), 1e-150
        )
    return change


def _mark_significant(metrics: list[Change]) -> None:
    """Holm's correction within each analysis, apart for its headline metrics and the rest."""
    tested = [metric for metric in metrics if metric["p"] is not None]
    for headline, share in ((True, HEADLINE_SHARE), (False, 1 - HEADLINE_SHARE)):
        families = grouped((m for m in tested if m["headline"] == headline), lambda m: m["analysis"])
        for family in families:
            passing = True
            for rank, metric in enumerate(sorted(family, key=lambda m: m["p"])):
                metric["significant"] = passing = passing and metric["p"] <= ALPHA * share / len(families) / (
                    len(family) - rank
                )
