"""How error grows when a model or a hypothesis feeds on its own predictions."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.sampling.blocks import clusters
from studyrunner.analyses.sampling.fitted import Fitted
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.sampling.subject import Subject, about
from studyrunner.analyses.sampling.windows import CHUNK
from studyrunner.errors import StepError
from studyrunner.models.network import Network
from studyrunner.results.figures import OWN, Figure, Panel, Series, line, points
from studyrunner.results.findings import Findings
from studyrunner.results.intervals import median_band
from studyrunner.results.layout import merged_figures, sweep_figure
from studyrunner.results.records import Section
from studyrunner.results.runs import Runs
from studyrunner.spec.analyses import Rollout
from studyrunner.systems.trajectories import Trajectories

FAR = 1e6  # times the data's spread: the error that a diverged rollout counts as
TOLERANCE = 0.4  # times the data's spread: by default, the error at which a rollout stops being valid
# (trajectories, their step, the path so far, steps wanted) -> one or more next steps (sample, step, feature)
Continuation = Callable[[np.ndarray, np.ndarray, Tensor, int], Tensor]


def roll(
    predict: Continuation, data: Trajectories, rows: np.ndarray, starts: np.ndarray, history: int, steps: int
) -> tuple[Tensor, Tensor]:
    """The rollouts and the truth, each (sample, history + steps, feature)."""
    scope = data.scope(rows, starts[:, None] + np.arange(history + steps), torch)
    path = scope["obs"].clone()
    clean = [
        scope(expr).reshape(*scope(expr).shape[:2], -1).expand(*path.shape[:2], -1)
        for expr in data.system.observed
    ]
    # Observed inputs are drawn from outside, so nothing can predict them: they stay the true ones.
    free = np.repeat([expr.text not in data.system.inputs for expr in data.system.observed], data.widths)
    at, end = history, history + steps
    while at < end:
        with torch.no_grad():
            new = predict(rows, starts[:, None] + at - 1, path[:, :at], end - at)[:, : end - at]
        path[:, at : at + new.shape[1], free] = new[..., free]
        at += new.shape[1]
    return path, torch.where(torch.from_numpy(free), torch.cat(clean, 2), path)


def _model(network: Network, rows: np.ndarray, step: np.ndarray, past: Tensor, wanted: int) -> Tensor:
    windows = past[:, -network.model.context :]
    return torch.cat([network.forecast(part) for part in windows.split(max(1, CHUNK // windows.shape[1]))])


def _hypothesis(fitted: Fitted, rows: np.ndarray, step: np.ndarray, past: Tensor, wanted: int) -> Tensor:
    predicts = fitted.algorithm.predicts
    if fitted.algorithm.span_of([predicts]).first >= past.shape[1]:
        raise StepError(f"this looks further back than the {past.shape[1]} steps it is given", str(predicts))
    prediction = fitted.on_observations(past, rows, step[:, 0], last=True).prediction
    assert prediction is not None
    return prediction


def _example(samples: Samples, options: Rollout, length: int) -> tuple[np.ndarray, np.ndarray]:
    first = int(samples.mask[:, 0].nonzero()[0])
    row, start = samples.rows[first : first + 1], samples.starts[first : first + 1]
    if options.example:
        rows, starts = samples.data.runs(length)
        starts = starts[rows == row]
        everywhere = samples.select(row.repeat(len(starts)), starts, last=True)
        start = starts[[int(everywhere.full(everywhere.scope(options.example))[:, 0, 0].argmax())]]
    return row, start


def analyse(subject: Subject, options: Rollout) -> Findings:
    assert options.steps and options.history
    history, steps, network = options.history, options.steps, subject.network
    samples = subject.samples(options, context=history, ahead=steps - 1).beyond_fit()
    data, keep = samples.data, samples.mask[:, 0].numpy()
    row, start = _example(samples, options, history + steps)
    rows, starts = np.append(samples.rows[keep], row), np.append(samples.starts[keep], start)
    contenders: list[tuple[dict, str, str, Continuation]] = [
        ({}, "", OWN, functools.partial(_model, network))
    ]
    contenders += [
        (about(h), h.label, f"hypothesis:{h.name}", functools.partial(_hypothesis, samples.fitted(h.spec)))
        for h in subject.hypotheses
    ]
    findings, curves, paths = Findings(), [], []
    spread = float(samples.obs.flatten(0, 1).std(0).norm())
    far, tolerance = FAR * spread, options.tolerance or TOLERANCE * spread
    for where, label, tone, predict in contenders:
        path, truth = roll(predict, data, rows, starts, history, steps)
        error = (path - truth)[:-1, history:].norm(dim=2).nan_to_num(far, far).clamp(max=far).numpy()
        findings.add("final_error", np.median(error[:, -1]), **where)
        findings.add("diverged", np.mean(error[:, -1] >= far), **where)
        findings.add("valid_steps", np.median((error <= tolerance).cumprod(1).sum(1)), **where)
        middle, low, high = median_band(error, clusters(data, rows[:-1], starts[:-1]))
        curves.append(
            line(np.arange(1, steps + 1), middle, label, tone, low=low, high=high, dashed=bool(where))
        )
        paths.append((label, tone, path[-1]))
    growth = Panel(xlabel="rollout step", ylabel="median distance from the truth", log="y", series=curves)
    findings.figures = [
        Figure(
            name="growth",
            title="Error along the rollout",
            caption="Bands are 95% bootstrap intervals of the median.",
            panels=[growth],
            overlay=True,
        ),
        Figure(
            name="example",
            title="One rollout",
            panels=_traces(paths, truth[-1], history, data.features),
            overlay=True,
        ),
    ]
    return findings


def _traces(
    paths: list[tuple[str, str, Tensor]], truth: Tensor, history: int, features: list[str]
) -> list[Panel]:
    # What strays far beyond the true trajectory is left off, so that the rest stays readable.
    middle, reach = truth.mean(0), 2.5 * (truth.amax(0) - truth.amin(0)).max()
    shown = [
        (label, tone, torch.where((path - middle).abs() <= reach, path, torch.nan))
        for label, tone, path in paths
    ]
    shown.insert(0, ("truth", "truth", truth))

    def traces(x: Callable[[Tensor], object], entry: int) -> list[Series]:
        return [
            line(x(path), path[:, entry], label, tone, dashed=tone.startswith("hypothesis"))
            for label, tone, path in shown
        ]

    time = np.arange(len(truth)) - history + 1
    panels = [
        Panel(title=name, xlabel="rollout step", ylabel=name, series=traces(lambda _: time, entry))
        for entry, name in enumerate(features[:2])
    ]
    if len(features) > 1:
        start = points(truth[history - 1, :1], truth[history - 1, 1:2], "start", "reference")
        panels.insert(
            0,
            Panel(
                xlabel=features[0],
                ylabel=features[1],
                series=[*traces(lambda path: path[:, 0], 1), start],
                equal=True,
            ),
        )
    return panels


def summarise(runs: Runs) -> Section:
    return Section(
        tables=runs.table("final", "Error at the last step, and how long it stays small", runs.declared),
        figures=[
            *sweep_figure(runs, "final_error", "Final error over the sweep", log=True),
            *merged_figures(runs.by_model()),
        ],
    )
