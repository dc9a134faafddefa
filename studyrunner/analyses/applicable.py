"""Leaving out what turns out, on the data, not to apply: a hypothesis of the library, or an optional analysis."""

from __future__ import annotations

from dataclasses import replace

import torch

from studyrunner.analyses.sampling.subject import Subject
from studyrunner.errors import StepError
from studyrunner.spec.analysis import Analysis
from studyrunner.spec.hypotheses import Hypothesis

TRIED = 200  # windows
FINITE = 0.99  # the share of them on which a prediction must be a number


def is_users_fault(error: StepError, subject: Subject, options: Analysis) -> bool:
    """Whether the error lies in an expression or an intermediate that the user wrote."""
    own = [h.spec for h in subject.hypotheses if not h.spec.from_library] + list(subject.predictions.values())
    written = {expr.text for spec in (options, *own) for _, expr in spec.expressions()}
    return error.text in written | {name for hypothesis in own for name in hypothesis.intermediates}


def with_applicable_hypotheses(subject: Subject, options: Analysis) -> tuple[Subject, list[str]]:
    """The subject without those of the library's hypotheses that cannot run on its data, and a note for each.

    One that the analysis names stays, so that its error is seen.
    """
    kept, notes = [], []
    for hypothesis in subject.hypotheses:
        is_extra = hypothesis.spec.from_library and hypothesis.name not in (options.hypotheses or ())
        if is_extra and (obstacle := _obstacle(subject, options, hypothesis.spec)):
            notes.append(f"The library's {hypothesis.name} is left out: {obstacle}.")
        else:
            kept.append(hypothesis)
    return replace(subject, hypotheses=kept), notes


def _obstacle(subject: Subject, options: Analysis, hypothesis: Hypothesis) -> str | None:
    plain = Analysis.model_construct(
        type=options.type, split=options.split_names()[0], samples=TRIED, position="last"
    )
    samples = replace(subject, hypotheses=[]).samples(plain)
    try:
        with torch.no_grad():
            prediction = samples.fitted(hypothesis).on_data(samples).prediction
    except StepError as error:
        return error.message
    if prediction is not None and prediction.isfinite().all(2).double().mean() < FINITE:
        return "it cannot be computed for all of this system's states"
    return None
