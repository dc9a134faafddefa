"""The four criteria over a sweep of models, for one seed."""

from __future__ import annotations

import math

import numpy as np

from studyrunner.analyses.criteria.analysis import HypothesisScores, ModelScores, Selected
from studyrunner.models.control import NO_CONTROL
from studyrunner.results.charts import column
from studyrunner.results.findings import Findings
from studyrunner.results.intervals import correlation
from studyrunner.results.runs import Run, named

CONSTANT_INTERMEDIATES = "the intermediates are constant, so they have no R²"


def over_sweep(models: list[Run]) -> Findings:
    """The metrics that are about the whole sweep. Its best model is chosen on one fold, and scored on another."""
    findings, scores = Findings(), [run.findings.kept(ModelScores) for run in models]
    everyone = [hypothesis.where for hypothesis in scores[0].hypotheses]
    mean_guess = np.array([model.mean_guess for model in scores])
    with np.errstate(divide="ignore"):
        performance = -np.log(column(models, "model_mse"))
    for index, where in enumerate(everyone):
        own = [model.hypotheses[index] for model in scores]
        _add_best(findings, own)
        related = correlation(column(models, "model_encoding", **where), performance)
        findings.add("correlation", related, "it needs at least three models that differ", **where)
        best_explained = _best([one.explained for one in own])
        for suffix in ("", "_control"):
            errors = column(models, f"model_intervention_mse{suffix}", **where)
            findings.add(f"intervention{suffix}", np.mean(errors < mean_guess), **where)
            findings.add(f"intervention_mse{suffix}", errors[best_explained], **where)
        for other, byproduct in zip(everyone, own[best_explained].byproducts, strict=False):
            if other != where:
                findings.add(
                    "byproduct_encoding",
                    byproduct.encoding,
                    CONSTANT_INTERMEDIATES,
                    source=named(where),
                    **other,
                )
                findings.add(
                    "byproduct_explained",
                    byproduct.explained,
                    CONSTANT_INTERMEDIATES,
                    source=named(where),
                    **other,
                )
    combined = [model.combined for model in scores]
    findings.add("explained_combined", combined[_best(combined)].test, CONSTANT_INTERMEDIATES)
    return findings


def _best(scores: list[Selected]) -> int:
    return int(np.nan_to_num([score.validation for score in scores], nan=-np.inf).argmax())


def _add_best(findings: Findings, models: list[HypothesisScores]) -> None:
    """Criteria 1 and 3 and their controls, each from the model that is best at it."""
    varies = any(math.isfinite(model.encoding.test) for model in models)
    for metric in ("encoding", "encoding_control", "explained", "explained_control"):
        scores: list[Selected] = [getattr(model, metric) for model in models]
        reason = NO_CONTROL if metric == "encoding_control" and varies else CONSTANT_INTERMEDIATES
        findings.add(metric, scores[_best(scores)].test, reason, **models[0].where)
