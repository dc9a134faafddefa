"""The four criteria over a sweep: the criterion table and its figures."""

from __future__ import annotations

from typing import Any

import numpy as np

from studyrunner.models.control import NO_CONTROL
from studyrunner.results.figures import MAX_PANELS, REFERENCE, Figure, Panel, evenly, line, points
from studyrunner.results.findings import Findings
from studyrunner.results.intervals import correlation
from studyrunner.results.layout import merged_figures, sweep_figure
from studyrunner.results.records import Estimate, Section, Table
from studyrunner.results.runs import Run, Runs, grouped, named
from studyrunner.spec.analyses import Criteria

ROWS = {
    "encoding": "1. Encoding (R²)",
    "encoding_control": "control: untrained networks",
    "correlation": "2. Correlation with -log MSE",
    "explained": "3. Explained variance",
    "explained_control": "control: as many random functions",
    "intervention": "4. Intervention (share of models)",
    "intervention_control": "control: the site's mean",
    "intervention_mse": "4. Intervention (error of the best explained model)",
    "intervention_mse_control": "control: the site's mean",
}
CONSTANT = "the intermediates are constant, so they have no R²"


def _best(pairs: list[Any]) -> tuple[int, float]:
    """Of (choose, score) pairs, the one that is best where it is chosen, and its score."""
    scores = np.array([pair or [None, None] for pair in pairs], float)
    index = int(np.nan_to_num(scores[:, 0], nan=-np.inf).argmax())
    return index, scores[index, 1]


def _column(models: list[Run], metric: str, where: dict[str, Any]) -> np.ndarray:
    return np.array([run.findings.get(metric, **where) for run in models])


def combine(models: list[Run]) -> Findings:
    findings, details = Findings(), [run.findings.details for run in models]
    guess = np.array([detail["mean_guess"] for detail in details], float)
    everyone = [entry["where"] for entry in details[0]["hypotheses"]]
    for index, where in enumerate(everyone):
        own = [detail["hypotheses"][index] for detail in details]
        best = {
            key: _best([entry["scores"].get(key) for entry in own])
            for key in ROWS
            if key.startswith(("encoding", "explained"))
        }
        for key, (_, score) in best.items():
            lacks_control = key == "encoding_control" and np.isfinite(best["encoding"][1])
            findings.add(key, score, NO_CONTROL if lacks_control else CONSTANT, **where)
        with np.errstate(divide="ignore"):
            performance = -np.log(_column(models, "model_mse", {}))
        related = correlation(_column(models, "model_encoding", where), performance)
        findings.add("correlation", related, "it needs at least three models that differ", **where)
        for suffix in ("", "_control"):
            errors = _column(models, f"model_intervention_mse{suffix}", where)
            findings.add(f"intervention{suffix}", np.mean(errors < guess), **where)
            findings.add(f"intervention_mse{suffix}", errors[best["explained"][0]], **where)
        for other, scores in zip(everyone, own[best["explained"][0]]["byproducts"], strict=False):
            for key, score in zip(("encoding", "explained"), np.array(scores, float), strict=True):
                if other != where:
                    findings.add(f"byproduct_{key}", score, CONSTANT, source=named(where), **other)
    findings.add("explained_combined", _best([detail["combined"] for detail in details])[1], CONSTANT)
    return findings


def summarise(runs: Runs) -> Section:
    runs.over_sweeps(combine)
    sweeps = grouped(runs.done, lambda run: (run.group, run.analysis.label))
    best = [
        min(
            grouped(sweep, lambda run: run.label),
            key=lambda seeds: np.nan_to_num(_column(seeds, "model_mse", {}).mean(), nan=np.inf),
        )
        for sweep in sweeps
    ]
    per_model = [
        name for name, metric in runs.declared.items() if metric.per == "model" and metric.coordinates
    ]
    return Section(
        tables=[
            *(_criterion_table(runs, index, sweep) for index, sweep in enumerate(sweeps)),
            *runs.table("combined", "All hypotheses together", ["explained_combined"]),
            *runs.table(
                "byproducts",
                "By-products: one hypothesis's states, scored for the others",
                ["byproduct_encoding", "byproduct_explained"],
            ),
            *runs.table("models", "Each model", per_model),
        ],
        figures=[
            *sweep_figure(runs, "model_encoding", "1. Encoding over the sweep", unit=True),
            *_scatter(sweeps, "model_encoding", "2. Encoding against error", "R² at the best site"),
            *sweep_figure(runs, "model_explained", "3. Explained variance over the sweep", unit=True),
            *sweep_figure(
                runs,
                "model_explained_combined",
                "3. Variance explained by all hypotheses together",
                unit=True,
            ),
            *_scatter(
                sweeps,
                "model_intervention_mse",
                "4. Error with the site replaced",
                "error after the replacement",
            ),
            *merged_figures(best),
        ],
    )


def _criterion_table(runs: Runs, index: int, sweep: list[Run]) -> Table:
    first = sweep[0]
    options, who = first.analysis.spec, {"model": first.group} | first.analysis.coordinates
    assert isinstance(options, Criteria)
    hypotheses = [entry["where"] for entry in first.findings.details["hypotheses"]]
    published: dict[Any, dict[str, float]] = options.published
    rows = []
    for metric, title in ROWS.items():
        row: list[str | Estimate] = [title]
        for where in hypotheses:
            found = runs.select(metric, **who, **where)
            row.append(
                found[0].bare() if found else Estimate(value=None, reason="a model of the sweep failed")
            )
            if published:
                theirs = published.get(metric, {}).get(where["hypothesis"])
                row.append("" if theirs is None else f"{theirs:g}")
        rows.append(row)
    columns = [name for where in hypotheses for name in [named(where), "published"][: 1 + bool(published)]]
    protocol = (
        f"ridge at strength {options.ridge:g}, scored in sample"
        if options.protocol == "published"
        else "fitted, chosen and scored on separate trajectories"
    )
    caption = f"Over {len({run.label for run in sweep})} models; {protocol}. Encoding and explained variance are the best model's."
    return Table(
        name=f"criteria{index or ''}",
        title=f"The criteria: {named(who)}",
        columns=["criterion", *columns],
        rows=rows,
        caption=caption,
    )


def _scatter(sweeps: list[list[Run]], metric: str, title: str, ylabel: str) -> list[Figure]:
    panels = []
    for sweep in sweeps:
        first, errors = sweep[0], _column(sweep, "model_mse", {})
        hypotheses = [entry["where"] for entry in first.findings.details["hypotheses"]]
        series = [
            points(errors, _column(sweep, metric, h), named(h), f"hypothesis:{h['hypothesis']}")
            for h in hypotheses
        ]
        if is_error := metric.endswith("mse"):
            series.append(
                points(
                    errors, _column(sweep, f"{metric}_control", hypotheses[-1]), "the site's mean", "control"
                )
            )
            series.append(
                line(
                    np.sort(errors)[[0, -1]],
                    np.full(2, first.findings.details["mean_guess"]),
                    "guessing the mean",
                    REFERENCE,
                )
            )
        name = named({"model": first.group} | first.analysis.coordinates)
        panels.append(
            Panel(
                title=name,
                xlabel="the model's error, late in the context",
                ylabel=ylabel,
                log="xy" if is_error else "x",
                series=series,
            )
        )
    return (
        [
            Figure(
                name=metric,
                title=title,
                caption="One point for each model and seed.",
                panels=evenly(panels, MAX_PANELS),
            )
        ]
        if panels
        else []
    )
