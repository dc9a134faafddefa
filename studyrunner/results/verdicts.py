"""From each seed's verdict on a hypothesis to one verdict for the model."""

from __future__ import annotations

import math
from collections import Counter

from studyrunner.grouping import grouped
from studyrunner.results.findings import SeedVerdict
from studyrunner.results.records import VerdictLabel, VerdictResult, Where
from studyrunner.results.runs import Run, Runs, named

NOT_USED = ("absent", "encoded_only")


def pooled_verdicts(runs: Runs) -> list[VerdictResult]:
    """A verdict for each model and hypothesis. Where a model uses none, the one that leaves least is marked closest."""
    results = []
    for seeds in grouped(runs.all, lambda run: run.label):
        pairs = [(run, verdict) for run in seeds for verdict in run.findings.verdicts]
        by_hypothesis = grouped(pairs, lambda pair: tuple(pair[1].where.items()))
        own = [_pooled(runs, seeds, {run.seed: verdict for run, verdict in same}) for same in by_hypothesis]
        used = {
            named(same[0][1].where)
            for same, one in zip(by_hypothesis, own, strict=True)
            if one.verdict == "used"
        }
        for result in own:
            result.equivalent = [name for name in result.equivalent if name in used]
        measured = [result for result in own if result.unexplained is not None and result.unexplained < 1]
        if measured and not used:
            min(measured, key=lambda result: result.unexplained or 0).closest = True
        results += own
    return results


def _majority(verdicts: list[SeedVerdict], seeds: int) -> tuple[VerdictLabel, list[SeedVerdict]]:
    """The verdict of more than half of the seeds, and those seeds' own. The two ways of not being used count together."""
    for labels in (("used",), NOT_USED, ("undetermined",)):
        agreeing = [verdict for verdict in verdicts if verdict.verdict in labels]
        if 2 * len(agreeing) > seeds:
            counts = Counter(verdict.verdict for verdict in agreeing)
            label = max(counts, key=lambda one: (counts[one], one == "absent"))
            return label, [verdict for verdict in agreeing if verdict.verdict == label]
    return "undetermined", []


def _pooled(runs: Runs, seeds: list[Run], verdicts: dict[int, SeedVerdict]) -> VerdictResult:
    where = seeds[0].where | next(iter(verdicts.values())).where
    label, agreeing = _majority(list(verdicts.values()), len(seeds))
    unexplained = runs.mean("unexplained", **where)
    result = VerdictResult(
        analysis=runs.name,
        where=where,
        verdict=label,
        sentence="The seeds disagree: no verdict is reached by more than half of them.",
        per_seed={
            str(run.seed): verdicts[run.seed].verdict if run.seed in verdicts else None for run in seeds
        },
        unexplained=None if math.isnan(unexplained) else unexplained,
    )
    if agreeing:
        typical, count = _typical_reason(agreeing, len(seeds))
        result.basis, result.sentence = typical.basis, _sentence(runs, where, typical, count, len(seeds))
        result.equivalent = list(dict.fromkeys(name for verdict in agreeing for name in verdict.equivalent))
    return result


def _typical_reason(verdicts: list[SeedVerdict], seeds: int) -> tuple[SeedVerdict, int]:
    """The fullest reason that holds for most seeds, or else the most common, and for how many it holds.

    A reason also holds for a seed whose own goes on to say more.
    """
    counted = [(one, sum(other.reason.startswith(one.reason) for other in verdicts)) for one in verdicts]
    if for_most := [(one, count) for one, count in counted if 2 * count > seeds]:
        return max(for_most, key=lambda pair: len(pair[0].reason))
    return max(counted, key=lambda pair: pair[1])


def _sentence(runs: Runs, where: Where, typical: SeedVerdict, count: int, seeds: int) -> str:
    """The reason that `count` of the seeds share, with the evidence as the tables have it: the mean over all seeds."""
    means = {name: runs.mean(name, **where) for name in typical.cites}
    quoted = ", ".join(
        f"{runs.declared[name].label or name} {mean:z.2f}"
        for name, mean in means.items()
        if not math.isnan(mean)
    )
    reason = typical.reason
    if count < seeds:
        reason = f"On {count} of {seeds} seeds, {reason[0].lower()}{reason[1:]}"
        quoted = quoted and f"means over the seeds: {quoted}"
    return f"{reason} ({quoted})." if quoted else f"{reason}."
