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
from studyrunner.analyses.sampling.windows import chunk_size
from studyrunner.errors import StepError
from studyrunner.models.network import Network
from studyrunner.results.findings import Findings
from studyrunner.results.intervals import median_band
from studyrunner.results.records import Where
from studyrunner.spec.analyses import Rollout
from studyrunner.systems.trajectories import Trajectories

FAR = 1e6  # times the data's spread: the error that a diverged rollout counts as
EXAMPLE_FEATURES = 2
TOLERANCE = 0.4  # times the data's spread: by default, the error at which a rollout stops being valid
SMAPE_TOLERANCE = 30  # the same for the running sMAPE (Zhang and Gilpin 2025)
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
        if data.system.symbols:
            new = torch.eye(new.shape[2], dtype=new.dtype)[new.argmax(2)]
        path[:, at : at + new.shape[1], free] = new[..., free]
        at += new.shape[1]
    return path, torch.where(torch.from_numpy(free), torch.cat(clean, 2), path)


def _model(network: Network, rows: np.ndarray, step: np.ndarray, past: Tensor, wanted: int) -> Tensor:
    windows = past[:, -network.model.context :]
    return torch.cat(
        [network.forecast(part, wanted) for part in windows.split(chunk_size(*windows.shape[1:]))]
    )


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


def _known_rollouts(subject: Subject, options: Rollout, data: Trajectories) -> dict[object, Tensor]:
    """Where to keep this analysis's rollouts, so that a jackknife's replicates need not repeat them."""
    kept, settings = subject.trained.rollouts, repr(options)
    if not subject.left_out:
        kept.clear()
    return kept.setdefault(settings, {}) if subject.shares(data) else {}


def _rolled_once(
    known: dict[object, Tensor],
    contender: int,
    rolled: Callable[[np.ndarray, np.ndarray], tuple[Tensor, Tensor]],
    rows: np.ndarray,
    starts: np.ndarray,
) -> tuple[Tensor, Tensor]:
    """`rolled(rows, starts)`, computed only for the windows that are not `known` for this contender yet."""
    keys = [(contender, *window) for window in zip(rows.tolist(), starts.tolist(), strict=True)]
    if new := [index for index, key in enumerate(keys) if key not in known]:
        pairs = torch.stack(rolled(rows[new], starts[new]), 1)
        known.update(zip((keys[index] for index in new), pairs, strict=True))
    path, truth = torch.stack([known[key] for key in keys]).unbind(1)
    return path, truth


def running_smape(path: Tensor, truth: Tensor) -> Tensor:
    """The symmetric mean absolute percentage error (sample, step), from 0 to 200, over the features and the
    steps so far. A value that is not finite counts as 200."""
    shares = ((path - truth).abs() / (path.abs() + truth.abs())).nan_to_num(1, 1)
    by_step = 200 * torch.where(path == truth, 0, shares).mean(2)
    return by_step.cumsum(1) / torch.arange(1, by_step.shape[1] + 1)


def analyse(subject: Subject, options: Rollout) -> Findings:
    """For the model and each hypothesis, its metrics and the curve of its `error`; for one example, the
    curves of each one's `path` and of the `truth`."""
    assert options.steps and options.history
    history, steps, network = options.history, options.steps, subject.network
    samples = subject.samples(options, context=history, ahead=steps - 1).beyond_fit()
    data, keep = samples.data, samples.mask[:, 0].numpy()
    row, start = _example(samples, options, history + steps)
    rows, starts = np.append(samples.rows[keep], row), np.append(samples.starts[keep], start)
    contenders: list[tuple[Where, Continuation]] = [({}, functools.partial(_model, network))]
    contenders += [
        (about(h), functools.partial(_hypothesis, samples.fitted(h.spec))) for h in subject.hypotheses
    ]
    findings, time = Findings(), np.arange(1 - history, steps + 1)
    spread = float(samples.obs.flatten(0, 1).std(0).norm())
    far, by_smape = FAR * spread, options.error == "smape"
    tolerance = options.tolerance or (SMAPE_TOLERANCE if by_smape else TOLERANCE * spread)
    known = _known_rollouts(subject, options, data)
    for index, (where, predict) in enumerate(contenders):
        rolled = functools.partial(roll, predict, data, history=history, steps=steps)
        path, truth = _rolled_once(known, index, rolled, rows, starts)
        predicted, true = path[:-1, history:], truth[:-1, history:]
        distance = (predicted - true).norm(dim=2).nan_to_num(far, far).clamp(max=far)
        error = (running_smape(predicted, true) if by_smape else distance).numpy()
        valid = (error <= tolerance).cumprod(1).sum(1)
        findings.add("final_error", np.median(error[:, -1]), **where)
        findings.add("diverged", (distance[:, -1] >= far).double().mean(), **where)
        findings.add("valid_steps", np.median(valid), **where)
        findings.add("valid_steps_mean", valid.mean(), **where)
        band = median_band(error, clusters(data, rows[:-1], starts[:-1]))
        findings.curve("error", time[history:], *band, **where)
        for feature, values in zip(data.features[:EXAMPLE_FEATURES], path[-1].T, strict=False):
            findings.curve("path", time, values, feature=feature, **where)
    for feature, values in zip(data.features[:EXAMPLE_FEATURES], truth[-1].T, strict=False):
        findings.curve("truth", time, values, feature=feature)
    return findings
