"""The figure beside the answer: the study's own choice, or one made from its errors and verdicts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from studyrunner.grouping import grouped
from studyrunner.report import skills
from studyrunner.report.verdicts import ShownVerdict, is_sweep
from studyrunner.results.figures import Figure, Panel, Series
from studyrunner.results.records import Report
from studyrunner.results.runs import named

MAX_HYPOTHESES = 6


def key_figure(report: Report, verdicts: Sequence[ShownVerdict]) -> tuple[Figure, str] | None:
    """The figure, and the name of the analysis that it comes from, if any; None if there is nothing to show."""
    return _chosen(report) or _at_a_glance(report, verdicts)


def _chosen(report: Report) -> tuple[Figure, str] | None:
    wanted = report.document.key_figure
    for section in report.document.analyses:
        if section.figures and section.name in (wanted, wanted.rpartition(".")[0]):
            matching = [figure for figure in section.figures if wanted == f"{section.name}.{figure.name}"]
            return (matching or section.figures)[0], section.name
    return None


def _at_a_glance(report: Report, verdicts: Sequence[ShownVerdict]) -> tuple[Figure, str] | None:
    panels = skills.panels(report.results.skills)[:2]
    captions = ["An error far below 1 beats the best plain baseline."] if panels else []
    families = [
        grouped(family, lambda one: one.result.analysis)[0]
        for family in grouped(verdicts, lambda one: one.model)
    ]
    single = [one for family in families if not is_sweep(family) for one in family]
    if any(one.result.unexplained for one in single):
        panels.append(
            _hypotheses([(one, one.result.unexplained) for one in single], "share left unexplained", log=True)
        )
        captions.append("The further left a hypothesis lies, the more of the model's behaviour it explains.")
    elif any(_share_used(one) for one in single):
        panels.append(
            _hypotheses([(one, _share_used(one)) for one in single], "share of seeds that use it", log=False)
        )
        captions.append("A hypothesis is used where more than half of the seeds say so.")
    if not panels:
        return None
    return Figure(
        name="glance", title="The answer at a glance", caption=" ".join(captions), panels=panels
    ), ""


def _share_used(one: ShownVerdict) -> float:
    labels = list(one.result.per_seed.values())
    return labels.count("used") / max(1, len(labels))


def _hypotheses(values: Sequence[tuple[ShownVerdict, float | None]], label: str, log: bool) -> Panel:
    """A row for each of the best hypotheses, with a point for each model."""
    known = [(one, value) for one, value in values if value is not None]
    # Each model's best hypothesis comes first, then each one's second best, and so on.
    models = grouped(sorted(known, key=lambda pair: pair[1] if log else -pair[1]), lambda pair: pair[0].model)
    ranked = sorted(
        ((rank, one) for model in models for rank, (one, _) in enumerate(model)), key=lambda p: p[0]
    )
    names = list(dict.fromkeys(named(one.candidate) for _, one in ranked))[:MAX_HYPOTHESES]
    series = []
    for index, model in enumerate(grouped(known, lambda pair: pair[0].model)):
        shown = [
            (names.index(named(one.candidate)), value)
            for one, value in model
            if named(one.candidate) in names
        ]
        rows, x = np.array(shown, float).reshape(-1, 2).T
        name = model[0][0].model
        # An exact hypothesis leaves nothing, for which a logarithmic axis has no place.
        x = x.clip(1e-6) if log else x
        series.append(
            Series(
                kind="intervals",
                x=x,
                y=rows + skills.offset(index, len(models)),
                label=name,
                tone=f"model:{name}",
            )
        )
    return Panel(title="What it computes", xlabel=label, yticks=names, series=series, log="x" if log else "")
