"""The equivalent linear map (Golden 2025), always beside the true Jacobian."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.sampling.subject import Subject, about
from studyrunner.errors import StepError
from studyrunner.expr.functions import describe
from studyrunner.results.figures import OWN, REFERENCE, Figure, Panel, Series, line, points
from studyrunner.results.findings import Findings
from studyrunner.results.layout import merged_figures, sweep_figure
from studyrunner.results.records import Section
from studyrunner.results.runs import Runs
from studyrunner.spec.analyses import LinearMap
from studyrunner.spec.analysis import HEADLINE_LAGS
from studyrunner.spec.hypotheses import Hypothesis

MARKED_LAGS = 8  # beyond this, the hypotheses' marks would flatten the curve


def isotropic(maps: Tensor) -> Tensor:
    return maps.diagonal(dim1=-2, dim2=-1).mean(-1)


def rotation_score(maps: Tensor) -> Tensor:
    """The antisymmetric part's share of what is left without the isotropic part; for 2 x 2, a² / (a² + g₁² + g₂²)."""
    rest = maps - isotropic(maps)[..., None, None] * torch.eye(maps.shape[-1])
    return ((maps - maps.mT) / 2).square().sum((-2, -1)) / rest.square().sum((-2, -1))


def hypothesis_maps(samples: Samples, hypothesis: Hypothesis) -> Tensor:
    """(sample, lag, output, feature), with zeros for the lags that it does not use."""
    fitted, size = samples.fitted(hypothesis), samples.obs.shape[2]
    values = fitted.on_data(samples)
    maps = samples.obs.new_zeros(len(samples), max(samples.context, len(hypothesis.linear_map)), size, size)
    for lag, expr in enumerate(fitted.algorithm.linear_map):
        if (value := values(expr)).ndim == 2:
            value = value[..., None, None] * torch.eye(size)
        if value.shape[2:] != (size, size):
            raise StepError(
                f"a lag's map must be a {size} x {size} matrix or a scalar, not {describe(value)}", expr.text
            )
        maps[:, lag] = value[:, 0]
    return maps


def distance(maps: Tensor, reference: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(maps, (0, 0, 0, 0, 0, reference.shape[1] - maps.shape[1]))
    return (padded - reference).flatten(1).norm(dim=1) / reference.flatten(1).norm(dim=1)


def analyse(subject: Subject, options: LinearMap) -> Findings:
    findings, samples = Findings(), subject.samples(options)
    keep, terms = samples.mask[:, 0], samples.terms
    maps, true, output = terms.maps[keep], samples.jacobians[keep], terms.output[keep]
    content = (maps @ samples.obs[keep].flip(1)[..., None])[..., 0]
    rebuilt = content.sum(1) + terms.positional[keep] + terms.bias[keep]
    findings.add("reconstruction_error", (rebuilt - output).norm() / output.norm())
    for name in ("positional", "bias"):
        findings.add(f"{name}_share", np.median(getattr(terms, name)[keep].norm(dim=1) / output.norm(dim=1)))
    frozen, moved, scores = isotropic(maps), isotropic(true), np.median(rotation_score(maps), 0)
    for lag in range(samples.context):
        findings.add("isotropic", frozen[:, lag].mean(), lag=lag)
        findings.add("jacobian_isotropic", moved[:, lag].mean(), lag=lag)
        findings.add(
            "rotation_score",
            scores[lag],
            "the map is a multiple of the identity, with nothing left to rotate",
            lag=lag,
        )
    marks = []
    for hypothesis in subject.hypotheses:
        reference = hypothesis_maps(samples, hypothesis.spec)[keep]
        findings.add("distance", np.median(distance(maps, reference)), **about(hypothesis))
        findings.add("jacobian_distance", np.median(distance(true, reference)), **about(hypothesis))
        marks.append((hypothesis.label, f"hypothesis:{hypothesis.name}", isotropic(reference).mean(0)))
    ends = torch.stack([output.min(), output.max()])
    exact = [points(output[:100], rebuilt[:100], tone=OWN), line(ends, ends, "identity", REFERENCE)]
    findings.figures = [
        Figure(
            name="exact",
            title="The map rebuilds the output",
            panels=[Panel(xlabel="the model's output", ylabel="rebuilt from the linear map", series=exact)],
        ),
        _coefficients(frozen, moved, marks),
    ]
    if maps.shape[-1] > 1:
        findings.figures.append(_blocks(maps.mean(0), true.mean(0), samples.data.features))
    return findings


def _coefficients(frozen: Tensor, moved: Tensor, marks: list[tuple[str, str, Tensor]]) -> Figure:
    lags = frozen.shape[1]
    if lags == 2:
        series = [
            points(frozen[:, 1], frozen[:, 0], "frozen map", OWN),
            points(moved[:, 1], moved[:, 0], "true Jacobian", "control"),
        ]
        series += [points(at[1:2], at[:1], label, tone) for label, tone, at in marks]
        panel = Panel(xlabel="isotropic part, lag 1", ylabel="isotropic part, lag 0", series=series)
    else:
        x, band = np.arange(lags), np.quantile(frozen, [0.25, 0.75], axis=0)
        series = [
            line(x, frozen.mean(0), "frozen map", OWN, low=band[0], high=band[1]),
            line(x, moved.mean(0), "true Jacobian", "control", dashed=True),
        ]
        series += [
            Series(kind="points", x=x[:2], y=at[: min(2, lags)], label=label, tone=tone)
            for label, tone, at in marks
            if lags <= MARKED_LAGS
        ]
        panel = Panel(xlabel="lag", ylabel="isotropic part", series=series)
    caption = "How much each input is scaled into the prediction. At context 2 a point is a window; otherwise lines are means, and the band is the middle half."
    return Figure(name="coefficients", title="Isotropic coefficients", caption=caption, panels=[panel])


def _blocks(maps: Tensor, true: Tensor, features: list[str]) -> Figure:
    lags = min(2, len(maps))
    cells = torch.cat([part[:lags].transpose(0, 1).flatten(1) for part in (maps, true)])
    limit = float(cells.abs().nan_to_num(0, 0, 0).max()) or 1
    panel = Panel(
        xlabel="input and lag",
        ylabel="output",
        cells=cells,
        xticks=[f"{name}, {lag}" for lag in range(lags) for name in features],
        yticks=[f"{kind} {name}" for kind in ("frozen", "true") for name in features],
        shade_label="mean entry",
        shade_range=(-limit, limit),
    )
    return Figure(name="blocks", title="The mean matrices of the newest inputs", panels=[panel])


def summarise(runs: Runs) -> Section:
    by_lag = ["isotropic", "jacobian_isotropic", "rotation_score"]
    return Section(
        tables=[
            *runs.table(
                "lags", "The newest inputs' matrices", by_lag, lambda where: int(where["lag"]) < HEADLINE_LAGS
            ),
            *runs.table(
                "terms", "The other terms", ["reconstruction_error", "positional_share", "bias_share"]
            ),
            *runs.table("hypotheses", "Distance from the hypotheses", ["distance", "jacobian_distance"]),
        ],
        figures=[
            *sweep_figure(runs, "jacobian_distance", "The Jacobian's distance over the sweep"),
            *merged_figures(runs.by_model()),
        ],
    )
