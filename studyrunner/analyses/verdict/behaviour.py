"""Behavioural evidence: does the model predict, and respond to its inputs, as a hypothesis does?"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.linear_map import distance, hypothesis_maps
from studyrunner.analyses.sampling.derivatives import jacobians, last_predictions
from studyrunner.analyses.sampling.predictors import fed, prediction
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.models.architectures.layers import Pass
from studyrunner.spec.hypotheses import Hypothesis

WINDOWS = 300
PUSH = 0.25  # off the data, by this share of a typical step in each feature
CONTESTED = 0.25  # the share of inputs on which two rivals are compared


def size(vectors: Tensor) -> float:
    """The median length, which a few wild samples do not sway. One that is not finite counts as endless."""
    return float(np.median(vectors.norm(dim=-1).nan_to_num(math.inf, math.inf)))


def agreement(miss: float, scale: float) -> float:
    return max(-1.0, 1 - miss / scale) if scale > 0 else math.nan


@dataclass(frozen=True)
class Response:
    """Predictions (sample, output) and Jacobians at the last position: on the data, and off it."""

    predictions: list[Tensor]
    jacobians: list[Tensor]


class Behaviour:
    """The model's response on some of the samples, to hold hypotheses against."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples = samples.at_last(WINDOWS)
        subject, context = samples.subject, samples.context
        # A hypothesis may look further back than the model does.
        back = max(
            (
                -samples.world.within(h.spec.local).reach(*filter(None, [h.spec.predicts]))[0]
                for h in subject.hypotheses
            ),
            default=0,
        )
        on = samples.observed(samples.steps + np.arange(1 - max(context, back + 1), 1))
        step = (samples.observed(samples.steps + 1) - samples.observed(samples.steps - 1)).abs().flatten(
            0, 1
        ).median(0).values / 2
        self.windows = [
            on,
            on + PUSH * step * torch.from_numpy(subject.rng("push").standard_normal(on.shape)),
        ]
        network = subject.trained.precise

        def model(windows: Tensor) -> Tensor:
            return network(windows[:, -context:], Pass(keep=1))[:, -1]

        predictions = [last_predictions(network, w[:, -context:]) for w in self.windows]
        self.model = Response(
            predictions, [] if network.model.bins else [jacobians(model, w) for w in self.windows]
        )
        self.guess = on[:, -1] if samples.data.ahead else network.mean[network.predicted]

    def respond(self, hypothesis: Hypothesis) -> Response:
        samples, outputs = self.samples, self.model.predictions[0].shape[1]

        def predict(windows: Tensor) -> Tensor:
            scope = fed(hypothesis, samples.data, samples.rows, samples.steps, windows)
            return prediction(hypothesis, scope, outputs)[:, 0].expand(len(windows), -1)

        if not hypothesis.predicts:
            return Response([], [hypothesis_maps(samples, hypothesis)] if hypothesis.linear_map else [])
        return Response(
            [predict(w) for w in self.windows], [jacobians(predict, w, whole=True) for w in self.windows]
        )

    def scale(self, hypothesis: Hypothesis, own: Tensor) -> float:
        """What the hypothesis adds: how far it is from the plainest guess or, if that is less, how far it
        moves when given another sample's intermediates. A large part that is trivial must not hide a small one that is wrong."""
        swapped = swapped_prediction(self.samples, hypothesis, torch.arange(len(own)).roll(len(own) // 2))
        sizes = [
            size(own - self.guess),
            *([] if swapped is None else [size(own - swapped[:, -1])]),
            size(own - own.mean(0)),
        ]
        return min((value for value in sizes if value > 1e-9 * sizes[-1]), default=math.nan)

    def agreements(self, hypothesis: Hypothesis, response: Response) -> dict[str, float]:
        found = {}
        scale = self.scale(hypothesis, response.predictions[0]) if response.predictions else math.nan
        for suffix, theirs, ours in zip(
            ("", "_off"), response.predictions, self.model.predictions, strict=False
        ):
            found[f"prediction{suffix}"] = agreement(size(ours - theirs), scale)
        for suffix, theirs, ours in zip(("", "_off"), response.jacobians, self.model.jacobians, strict=False):
            found[f"jacobian{suffix}"] = agreement(size(distance(ours, theirs)[:, None]), 1)
        if response.predictions:
            sides = (self.model.predictions[0], response.predictions[0], self.samples.target[:, -1])
            found["lead_over_truth"] = _lead(*sides)
        return found

    def lead(self, own: Response, rival: Response) -> float:
        if own.predictions and rival.predictions:
            model, a, b = (torch.cat(r.predictions) for r in (self.model, own, rival))
        elif own.jacobians and rival.jacobians and self.model.jacobians:
            lags = min(r.jacobians[0].shape[1] for r in (self.model, own, rival))
            model, a, b = (r.jacobians[0][:, :lags].flatten(1) for r in (self.model, own, rival))
        else:
            return math.nan
        return _lead(model, a, b)


def _lead(model: Tensor, own: Tensor, rival: Tensor) -> float:
    """The rival's share of the two distances from the model, on the inputs where the two disagree most."""
    gap = (own - rival).norm(dim=1).nan_to_num(0)
    contested = gap >= gap.quantile(1 - CONTESTED)
    ours, theirs = (size((model - one)[contested]) + 1e-9 * size(model) for one in (own, rival))
    return 1 / (1 + ours / theirs) if theirs else 0.5


def swapped_prediction(samples: Samples, hypothesis: Hypothesis, donors: Tensor) -> Tensor | None:
    """What the hypothesis predicts with each donor's intermediates; None if its prediction has no use for them."""
    if not hypothesis.predicts or not hypothesis.read:
        return None
    own = samples.world.within(hypothesis.local)
    given = {name: own[name].expand(len(samples), *own[name].shape[1:])[donors] for name in hypothesis.read}
    return prediction(hypothesis, samples.world.within(hypothesis.local, given), samples.target.shape[2])
