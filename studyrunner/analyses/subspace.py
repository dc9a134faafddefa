"""Which principal components of a site carry its variance, a probe's target, and the behaviour."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.sampling.folds import FIT, TEST
from studyrunner.analyses.sampling.subject import Subject
from studyrunner.analyses.statistics.probes import CONSTANT_REASON, Targets, each_intermediate, moments_of
from studyrunner.analyses.statistics.ridge import fit
from studyrunner.results.figures import OWN, Figure, Panel, line
from studyrunner.results.findings import Findings
from studyrunner.results.layout import merged_figures
from studyrunner.results.records import Section
from studyrunner.results.runs import Runs
from studyrunner.spec.analyses import Subspace

TABLE_COMPONENTS = (1, 2, 3, 5, 8, 16, 32)


def analyse(subject: Subject, options: Subspace) -> Findings:
    samples, site = subject.samples(options), options.site or subject.network.sites[-1]
    wanted = (
        {options.target.text: samples.scope(options.target)} if options.target else each_intermediate(samples)
    )
    targets, states = Targets(samples, {"target": wanted}), samples.site(site)
    fitting, scoring = (states[samples.mask & (samples.folds == fold)[:, None]] for fold in (FIT, TEST))
    mean = fitting.mean(0)
    axes = torch.linalg.eigh((fitting - mean).T @ (fitting - mean)).eigenvectors.flip(1)
    count = min(options.components, len(axes))
    moments = moments_of(samples, (states - mean) @ axes[:, :count], targets.values)
    variances = (scoring @ axes).var(0)
    held_out, findings = samples.only(TEST), Findings(notes=targets.notes)
    spread = held_out.target[held_out.mask].var(0, correction=0).mean()
    for k in range(1, count + 1):

        def project(part: slice, value: Tensor, kept: Tensor = axes[:, :k]) -> Tensor:
            return mean + (value - mean) @ kept @ kept.T

        pred = held_out.predict({site: project})
        score = (
            held_out.reduce(options.score, held_out.scope_with(pred))
            if options.score
            else 1 - held_out.average(held_out.error(pred)) / spread
        )
        findings.add("variance", variances[:k].sum() / variances.sum(), "the site is constant", k=k)
        findings.add("r2", fit(moments.using(range(k))).r2[1].nanmean(), CONSTANT_REASON, k=k)
        findings.add("score", score, k=k)
    ks = np.arange(1, count + 1)
    variance, r2, scores = (
        np.array([findings.get(name, k=k) for k in ks]) for name in ("variance", "r2", "score")
    )
    xlabel = f"principal components of {site}"
    carried = [line(ks, variance, "variance", "control"), line(ks, r2, f"R² of {', '.join(wanted)}", OWN)]
    behaviour = Panel(xlabel=xlabel, ylabel="score", series=[line(ks, scores, tone=OWN)])
    caption = f"The score is {options.score or 'the R² of the next observation'}."
    findings.figures = [
        Figure(
            name="carried",
            title="Variance and what can be read",
            panels=[Panel(xlabel=xlabel, ylabel="cumulative share", series=carried, ylimits=(-0.02, 1.02))],
            pooled=True,
        ),
        Figure(
            name="behaviour",
            title="Behaviour from the leading components alone",
            caption=caption,
            panels=[behaviour],
            overlay=True,
            pooled=True,
        ),
    ]
    return findings


def summarise(runs: Runs) -> Section:
    figures = merged_figures(runs.by_model())
    for figure in (figure for figure in figures if figure.name == "behaviour"):
        # The first few scores can be so poor that they would flatten the rest of the curve.
        for panel in figure.panels:
            values = np.array([value for series in panel.series for value in series.y], float)
            if (
                np.isfinite(values).all()
                and (span := np.ptp(np.quantile(values, [0.2, 1]))) > 0
                and np.ptp(values) > 4 * span
            ):
                panel.ylimits = (values.max() - 3 * span, values.max() + 0.2 * span)
                figure.caption += " The lowest scores are off the scale." * (
                    "off the scale" not in figure.caption
                )
    return Section(
        tables=runs.table(
            "components", "By number of components", runs.declared, lambda w: w["k"] in TABLE_COMPONENTS
        ),
        figures=figures,
    )
