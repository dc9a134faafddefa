"""Writing other parameters into a site, and scoring against that other world."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.plots import measure
from studyrunner.analyses.sampling.edits import replacement
from studyrunner.analyses.sampling.folds import TEST
from studyrunner.analyses.sampling.subject import Subject, about
from studyrunner.analyses.statistics.probes import CONSTANT_REASON, Reverse, Targets, intermediates
from studyrunner.errors import StepError
from studyrunner.results.figures import MAX_PANELS, REFERENCE, Figure, Panel, Series, evenly, line, points
from studyrunner.results.findings import Findings
from studyrunner.results.layout import merged_figures, sweep_figure
from studyrunner.results.records import Section
from studyrunner.results.runs import Run, Runs, grouped, named, shown
from studyrunner.spec.analyses import Intervene
from studyrunner.systems.counterfactuals import next_observation


def analyse(subject: Subject, options: Intervene) -> Findings:
    samples = subject.samples(options)
    held_out, sites = samples.only(TEST), [options.site] if options.site else subject.network.layer_sites
    # The filter says where the edit is scored. The edit itself is made, and so fitted, everywhere.
    everywhere = samples.unfiltered()
    targets = Targets(everywhere, intermediates(everywhere))
    reverse = Reverse(everywhere, targets.values, sites)
    changes = {name: held_out.scope(expr).numpy() for name, expr in options.set.items()}
    for name, value in changes.items():
        if value.shape[1] > 1 or value.shape[2:] != held_out.world[name].shape[2:]:
            raise StepError(
                f"must be shaped like {name}, and constant along a trajectory", options.set[name].text
            )
    data, rows, steps = held_out.data, held_out.rows, held_out.steps
    target = torch.from_numpy(next_observation(data, rows, steps, changes))

    def error(pred: Tensor) -> float:
        return held_out.average(held_out.error(pred, target))

    worlds = [targets.under(intermediates(held_out, world), held_out) for world in (changes, {})]
    findings = Findings(notes=targets.notes)
    for hypothesis in subject.hypotheses:
        where, columns = about(hypothesis), targets.independent(hypothesis.label)
        findings.add("mse_unedited", error(held_out.pred), **where)
        findings.add("mse_mean_guess", error(subject.network.mean_guess), **where)
        if not columns:
            findings.add("mse", np.nan, CONSTANT_REASON, **where)
            continue
        probes, explained = reverse.probes(columns)
        site, probe = sites[explained.site], probes[explained.site]
        preds = [
            held_out.predict({site: replacement(probe(y[..., columns]), held_out.complete)}) for y in worlds
        ]
        findings.add("mse", error(preds[0]), **where)
        findings.add("mse_control", error(preds[1]), **where)
        title = hypothesis.label if len(subject.hypotheses) > 1 else ""
        measure(findings, held_out, options, held_out.scope_with(preds[0]), title, **where)
    return findings


def summarise(runs: Runs) -> Section:
    own = [name for name in runs.declared if name not in Intervene.declared]
    figures = [
        *_errors(runs),
        *(figure for name in own for figure in sweep_figure(runs, name, f"{name} over the sweep")),
        *merged_figures(runs.by_model()),
    ]
    order = ["mse", "mse_unedited", "mse_control", "mse_mean_guess", *own]
    return Section(tables=runs.table("errors", "Error against the other world", order), figures=figures)


def _errors(runs: Runs) -> list[Figure]:
    """Along the analysis's own sweep if it has one; otherwise against the control, model by model."""
    if not runs.done:
        return []
    hypotheses = [value.where for value in runs.done[0].findings.values if value.metric == "mse"]

    def values(group: list[Run], metric: str, where: dict) -> np.ndarray:
        return np.array([run.findings.get(metric, **where) for run in group])

    panels = []
    for group in grouped(runs.done, lambda run: (run.group, run.analysis.label)):
        series = [
            points(
                values(group, "mse_control", h),
                values(group, "mse", h),
                named(h),
                f"hypothesis:{h['hypothesis']}",
            )
            for h in hypotheses
        ]
        ends = np.array([value for one in series for value in (*one.x, *one.y) if value] or [1])
        ends = np.array([ends.min(), ends.max()])
        series.append(line(ends, ends, "no effect", REFERENCE))
        title = named({"model": group[0].group} | group[0].analysis.coordinates)
        panels.append(
            Panel(
                title=title,
                xlabel="error of the control edit",
                ylabel="error of the edit",
                log="xy",
                series=series,
            )
        )
    caption = "One point for each model and seed. Below the dashed line, the edit moved the prediction towards the other world."
    figures = [
        Figure(
            name="effect",
            title="The edit against its control",
            caption=caption,
            panels=evenly(panels, MAX_PANELS),
        )
    ]
    panels = []
    for group in grouped(runs.done, lambda run: run.group):
        settings = grouped(group, lambda run: run.analysis.label)
        x = np.arange(len(settings))
        curves: list[Series] = [
            line(
                x,
                np.array([np.median(values(same, "mse", h)) for same in settings]),
                named(h),
                f"hypothesis:{h['hypothesis']}",
            )
            for h in hypotheses
        ]
        for metric, label, tone in (
            ("mse_unedited", "unedited", "control"),
            ("mse_mean_guess", "guessing the mean", REFERENCE),
        ):
            curves.append(
                line(
                    x,
                    np.array([np.median(values(same, metric, hypotheses[0])) for same in settings]),
                    label,
                    tone,
                )
            )
        ticks = [", ".join(map(shown, same[0].analysis.coordinates.values())) for same in settings]
        xlabel = ", ".join(group[0].analysis.coordinates)
        panels += [
            Panel(
                title=group[0].group,
                xlabel=xlabel,
                ylabel="median error over models",
                log="y",
                xticks=ticks,
                series=curves,
            )
        ] * (len(x) > 1)
    return figures + (
        [Figure(name="settings", title="Error against each other world", panels=panels)] if panels else []
    )
