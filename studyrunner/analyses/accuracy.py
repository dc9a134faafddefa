"""How well the model predicts the next observation."""

from __future__ import annotations

import numpy as np
import torch

from studyrunner.analyses.baselines import squared_errors
from studyrunner.analyses.sampling.subject import Subject
from studyrunner.results.figures import OWN, REFERENCE, Figure, Panel, line
from studyrunner.results.findings import Findings
from studyrunner.results.layout import merged_figures, sweep_figure
from studyrunner.results.records import Section
from studyrunner.results.runs import Runs
from studyrunner.spec.analyses import Accuracy


def analyse(subject: Subject, options: Accuracy) -> Findings:
    findings, panels, training = Findings(), [], subject.network.model.training
    for split in options.split:
        samples = subject.samples(options, split)
        errors = squared_errors(samples)
        error, persistence, linear = errors.pop("mse"), errors["mse_persistence"], errors["mse_linear"]
        findings.add("mse", samples.average(error), split=split)
        findings.add("mse_median", np.median(error[samples.mask]), split=split)
        findings.add(
            "mse_last", samples.by_position(error)[-1], "the filter leaves no last position", split=split
        )
        if training and training.noise:
            deviation = training.noise_deviation(subject.trained.train.summary[1])
            noise = torch.from_numpy(deviation * subject.rng("noise").standard_normal(samples.obs.shape))
            findings.add(
                "mse_noisy",
                samples.average(samples.error(samples.predict(obs=samples.obs + noise))),
                split=split,
            )
        for metric, baseline in errors.items():
            findings.add(metric, samples.average(baseline), split=split)
        if (positions := error.shape[1]) > 1:
            seen = np.arange(1, positions + 1)
            series = [
                line(seen, samples.median_by_position(error), tone=OWN),
                line(seen, samples.median_by_position(persistence), "repeating the last", REFERENCE),
                line(
                    seen, samples.median_by_position(linear), "the best linear filter", "control", dashed=True
                ),
            ]
            panels.append(
                Panel(title=split, xlabel="steps seen", ylabel="median squared error", log="y", series=series)
            )
    if panels:
        caption = "A falling curve is learning in context: the model uses the steps it has seen."
        findings.figures.append(
            Figure(
                name="context",
                title="Error along the context",
                caption=caption,
                panels=panels,
                overlay=True,
                pooled=True,
            )
        )
    return findings


def summarise(runs: Runs) -> Section:
    return Section(
        tables=runs.table("errors", "Held-out error", runs.declared),
        figures=[
            *sweep_figure(runs, "mse", "Mean error over the sweep", log=True),
            *sweep_figure(runs, "mse_median", "Median error over the sweep", log=True),
            *merged_figures(runs.by_model()),
        ],
    )
