"""Whether quantities can be read from hidden states, beside three controls."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.sampling.subject import Subject
from studyrunner.analyses.statistics.probes import (
    CONSTANT_REASON,
    Scores,
    Targets,
    each_intermediate,
    read_with_controls,
)
from studyrunner.models.control import NO_CONTROL, NO_CONTROL_NOTE
from studyrunner.results.figures import MAX_PANELS, REFERENCE, Figure, Panel, Series, evenly, line, points
from studyrunner.results.findings import Findings
from studyrunner.results.intervals import correlation
from studyrunner.results.layout import merged_figures, sweep_figure
from studyrunner.results.records import Section
from studyrunner.results.runs import Runs, grouped, named
from studyrunner.spec.analyses import Probe
from studyrunner.spec.sites import matching

CONTROLS = ("untrained", "inputs", "shuffled")


def targets_of(samples: Samples, options: Probe) -> Targets:
    if named := options.targets_in(samples.data.system):
        return Targets(samples, {e.text: {e.text: samples.scope(e)} for e in named})
    return Targets(samples, {name: {name: value} for name, value in each_intermediate(samples).items()})


def powers(values: Tensor, mask: Tensor, degree: int) -> Tensor:
    if degree == 1 or not values.numel():
        return values
    standard = (values - values[mask].mean(0)) / values[mask].std(0)
    return (standard[..., None] ** torch.arange(1, degree + 1)).flatten(2)


def analyse(subject: Subject, options: Probe) -> Findings:
    samples = subject.samples(options)
    targets, network = targets_of(samples, options), subject.network
    sites = matching(options.sites, network.all_sites) if options.sites else [*network.sites]
    findings = Findings(notes=targets.notes)
    y = powers(targets.values, samples.mask, options.degree)
    real, controls = read_with_controls(samples, y, sites, options.degree, options.in_sample)
    if "untrained" not in controls:
        findings.notes.append(NO_CONTROL_NOTE)
    error = samples.by_position(samples.error(samples.pred))
    findings.details = {"mse": samples.settled(samples.error(samples.pred))}
    maps, curves = [], []
    for name in targets.columns:
        scores = Scores(targets.mean(real, name))
        for site, r2 in zip(sites, scores.by_site[1], strict=True):
            findings.add("r2", r2, CONSTANT_REASON, target=name, site=site)
        findings.add("best_r2", scores.score, CONSTANT_REASON, target=name)
        if "untrained" not in controls:
            findings.add("best_r2_untrained", np.nan, NO_CONTROL, target=name)
        for control, r2 in controls.items():
            findings.add(
                f"best_r2_{control}", Scores(targets.mean(r2, name)).score, CONSTANT_REASON, target=name
            )
        if len(error) > 2 and targets.columns[name]:
            missed = 1 - scores.along
            findings.add(
                "context_correlation",
                correlation(missed.numpy(), error.numpy()),
                "too few positions vary",
                target=name,
            )
            maps.append(scores.heatmap(name, sites))
            curves.append(line(np.arange(len(error)), _relative(missed), f"1 - R² of {name}"))
    if maps:
        curves.append(line(np.arange(len(error)), _relative(error), "the model's error", REFERENCE))
        along = Panel(xlabel="position in the context", ylabel="share of its largest value", series=curves)
        findings.figures = [
            Figure(name="positions", title="Where each target can be read", panels=maps, pooled=True),
            Figure(
                name="along", title="Encoding against error along the context", panels=[along], pooled=True
            ),
        ]
    if len(sites) > 1 and not maps:
        cells = [[findings.get("r2", target=name, site=site) for name in targets.columns] for site in sites]
        panel = Panel(
            xlabel="target",
            ylabel="site",
            cells=np.array(cells),
            xticks=list(targets.columns),
            yticks=sites,
            shade_label="R²",
            shade_range=(0, 1),
        )
        findings.figures = [
            Figure(name="sites", title="Where each target can be read", panels=[panel], pooled=True)
        ]
    return findings


def _relative(values: Tensor) -> Tensor:
    return values / values.nan_to_num(0).max()


def summarise(runs: Runs) -> Section:
    metrics = ["best_r2", *(f"best_r2_{control}" for control in CONTROLS), "context_correlation"]
    # Of a sweep, five models from the best to the worst stand for the rest.
    shown = []
    for models in grouped(runs.by_model(), lambda seeds: (seeds[0].group, seeds[0].analysis.label)):
        if models[0][0].model.coordinates:
            models = evenly(sorted(models, key=lambda seeds: seeds[0].findings.details["mse"] or np.inf), 5)
        shown += models
    figures = [
        *_bars(runs),
        *sweep_figure(runs, "best_r2", "The best site's R² over the sweep", unit=True),
        *_against_error(runs),
    ]
    return Section(
        tables=runs.table("best", "The best site's R², and its controls", metrics),
        figures=figures + merged_figures(shown),
    )


def _bars(runs: Runs) -> list[Figure]:
    unswept = [seeds[0] for seeds in runs.by_model() if not seeds[0].model.coordinates]
    panels = []
    for models in grouped(unswept, lambda run: run.analysis.label):
        names = list(
            dict.fromkeys(
                str(m.where["target"]) for run in models for m in runs.select("best_r2", **run.where)
            )
        )
        series, controls, width = [], [], 0.8 / len(models)
        for index, run in enumerate(models):
            found = runs.select("best_r2", **run.where)
            x = np.array([names.index(str(m.where["target"])) for m in found]) + (index + 0.5) * width - 0.4
            low, high = np.array([m.ci or (np.nan, np.nan) for m in found]).T
            y = np.array([m.value for m in found], float)
            series.append(
                Series(
                    kind="bars",
                    x=x,
                    y=y,
                    low=low,
                    high=high,
                    label=run.model.name,
                    tone=f"model:{run.model.name}",
                )
            )
            controls += [
                (at, np.fmax.reduce([runs.mean(f"best_r2_{c}", **m.where) for c in CONTROLS]))
                for at, m in zip(x, found, strict=True)
            ]
        x, y = np.array(controls).T
        series.append(points(x, y, "best control", REFERENCE))
        title = named(models[0].analysis.coordinates)
        panels.append(
            Panel(
                title=title,
                xlabel="target",
                ylabel="R² at the best site",
                xticks=names,
                series=series,
                ylimits=(0, 1.02),
            )
        )
    caption = "Bars have 95% intervals. Each cross is the highest of that bar's controls."
    return [Figure(name="best", title="What can be read", caption=caption, panels=panels)] if panels else []


def _against_error(runs: Runs) -> list[Figure]:
    panels = []
    for sweep in grouped(
        (run for run in runs.done if run.model.coordinates), lambda run: (run.group, run.analysis.label)
    ):
        names = [
            str(value.where["target"]) for value in sweep[0].findings.values if value.metric == "best_r2"
        ]
        errors = np.array([run.findings.details["mse"] for run in sweep], float)
        series = [
            points(errors, np.array([run.findings.get("best_r2", target=name) for run in sweep]), name)
            for name in names
        ]
        title = named({"model": sweep[0].group} | sweep[0].analysis.coordinates)
        panels.append(
            Panel(
                title=title,
                xlabel="the model's error, late in the context",
                ylabel="R² at the best site",
                log="x",
                series=series,
            )
        )
    caption = "One point for each model and seed."
    return (
        [
            Figure(
                name="error",
                title="Encoding against error",
                caption=caption,
                panels=evenly(panels, MAX_PANELS),
            )
        ]
        if panels
        else []
    )
