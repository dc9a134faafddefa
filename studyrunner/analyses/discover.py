"""A short formula for the model's own predictions."""

from __future__ import annotations

import itertools
import json
import re
from typing import Any

import numpy as np
import torch

from studyrunner.analyses.sampling.folds import TOO_FEW
from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.sampling.subject import Subject
from studyrunner.analyses.statistics.sparse import sparse_fit
from studyrunner.errors import StepError
from studyrunner.expr import Expr, parse
from studyrunner.expr.functions import describe
from studyrunner.results.figures import OWN, REFERENCE, Figure, Panel, line, points
from studyrunner.results.findings import Findings
from studyrunner.results.layout import merged_figures
from studyrunner.results.records import Section, Table
from studyrunner.results.runs import Run, Runs, grouped
from studyrunner.spec.analyses import Discover
from studyrunner.spec.systems import closure

MAX_TERMS = 300
MAX_ROWS = 4000  # in each fold


def default_terms(samples: Samples) -> list[Expr]:
    data = samples.data
    names = [
        name if re.fullmatch(r"\w+(\[\d+\])?", name) else f"obs[{i}]" for i, name in enumerate(data.features)
    ]
    seen = [name for index, name in enumerate(names) if data.ahead or index not in data.predicted]
    linear = ["1", *seen, *(f"prev({name})" for name in names if samples.context > 1)]
    drawn = [name for name, value in data.constants.items() if value.ndim == 1 and np.ptp(value)]
    products = [
        f"{a} * {b}"
        for a, b in (*itertools.product(drawn, seen), *itertools.combinations_with_replacement(seen, 2))
    ]
    return [parse(text) for text in (linear + products if len(linear + products) <= MAX_TERMS else linear)]


def analyse(subject: Subject, options: Discover) -> Findings:
    if not options.terms:
        options = options.model_copy(update={"terms": default_terms(subject.samples(options))})
    assert options.terms
    samples, terms = subject.samples(options), list(dict.fromkeys(options.terms))
    target = samples.full(samples.scope(options.target))[samples.mask].numpy()
    outputs, columns = target.shape[1], []
    for term in terms:
        if (value := samples.full(samples.scope(term))).shape[2] not in (1, outputs):
            raise StepError(
                f"a term must be a scalar or as long as the target ({outputs}), not {describe(value)}",
                term.text,
            )
        columns.append(value[samples.mask].numpy())
    for expr, column in zip([options.target, *terms], [target, *columns], strict=True):
        if not np.isfinite(column).all():
            raise StepError("this is not finite in some samples; leave those out with where", expr.text)
    x = np.stack([np.broadcast_to(column, target.shape) for column in columns], 2)  # (row, output, term)
    folds, rng = samples.folds[:, None].expand_as(samples.mask)[samples.mask].numpy(), subject.rng("rows")
    fitting, choosing, scoring = (
        rng.permutation(np.flatnonzero(folds == fold))[:MAX_ROWS] for fold in range(3)
    )
    if min(map(len, (fitting, choosing, scoring))) < 3:
        raise StepError(TOO_FEW)

    def solve(chosen: slice) -> np.ndarray:
        parts = [
            part
            for rows in (fitting, choosing)
            for part in (x[rows, chosen].reshape(-1, len(terms)), target[rows, chosen].ravel())
        ]
        return sparse_fit(parts[0], parts[1], parts[2], parts[3], options.most, options.gain)

    # Where every term is a vector, one formula serves all outputs.
    vectors = [column.shape[1] > 1 for column in columns]
    coefficients = np.stack(
        [solve(slice(None))] * outputs if all(vectors) else [solve(slice(i, i + 1)) for i in range(outputs)]
    )
    truth, fitted = target[scoring], (x[scoring] * coefficients).sum(2)
    findings = Findings(
        details={"terms": [t.text for t in terms], "vectors": vectors, "coefficients": coefficients.tolist()}
    )
    with np.errstate(all="ignore"):
        findings.add(
            "r2", 1 - np.square(truth - fitted).mean() / truth.var(0).mean(), "the target is constant"
        )
        findings.add(
            "median_error",
            np.median(np.abs(truth - fitted)) / np.median(np.abs(truth - np.median(truth, 0))),
            "the target is constant",
        )
    findings.add("terms", np.count_nonzero(coefficients[:1] if all(vectors) else coefficients))
    for (output, index), coefficient in np.ndenumerate(coefficients):
        findings.add("coefficient", coefficient, output=output, term=terms[index].text)
        findings.add("selected", coefficient != 0, output=output, term=terms[index].text)
    ends = torch.tensor([truth[:500].min(), truth[:500].max()])
    series = [points(fitted[:500], truth[:500], tone=OWN), line(ends, ends, "identity", REFERENCE)]
    findings.figures = [
        Figure(
            name="fit",
            title="The formula against the model",
            panels=[Panel(xlabel="the formula", ylabel=options.target.text, series=series)],
        )
    ]
    return findings


def formula(terms: list[str], vectors: list[bool], coefficients: np.ndarray) -> str:
    """As an expression of the study language."""

    def weighted(row: np.ndarray, entry: int | None) -> str:
        parts = []
        for term, vector, value in zip(terms, vectors, row, strict=True):
            factor = term if re.fullmatch(r"\w+(\([\w, ]*\)|\[\d+\])?", term) else f"({term})"
            factor += f"[{entry}]" * (vector and entry is not None)
            parts += [f"{value:.5g}" + f" * {factor}" * (term != "1")] * bool(value)
        return " + ".join(parts).replace(" + -", " - ") or "0"

    if all(vectors) or len(coefficients) == 1:
        return weighted(coefficients[0], None)
    return f"[{', '.join(weighted(row, entry) for entry, row in enumerate(coefficients))}]"


def _snippet(run: Run, text: str) -> str:
    options = run.analysis.spec
    assert isinstance(options, Discover)
    needed = closure([parse(text)], options.define)
    define = "".join(
        f"      {name}: {json.dumps(expr.text)}\n" for name, expr in options.define.items() if name in needed
    )
    body = (
        f"predicts: {json.dumps(text)}"
        if options.target.text == "pred"
        else f"intermediates:\n      found: {json.dumps(text)}"
    )
    head = f"# {' '.join(run.label.split())}\nhypotheses:\n  discovered:\n"
    return head + f"    define:\n{define}" * bool(define) + f"    {body}\n"


def summarise(runs: Runs) -> Section:
    rows: list[list[Any]] = []
    snippets = []
    for seeds in runs.by_model():
        # The formula is the mean over the seeds that agree on the most common set of terms.
        agreeing = max(
            grouped(seeds, lambda run: (np.array(run.findings.details["coefficients"]) != 0).tobytes()),
            key=len,
        )
        details = agreeing[0].findings.details
        text = formula(
            details["terms"],
            details["vectors"],
            np.mean([run.findings.details["coefficients"] for run in agreeing], 0),
        )
        scores = [runs.select(name, **seeds[0].where)[0].bare() for name in ("r2", "median_error")]
        rows.append([seeds[0].label, text, f"{len(agreeing)} of {len(seeds)}", *scores])
        snippets.append(_snippet(seeds[0], text))
    ever = {tuple(m.where.items()) for m in runs.select("selected") if m.value}
    columns = ["model", "formula", "seeds with these terms", "r2", "median_error"]
    return Section(
        tables=[
            Table(name="formulas", title="The formulas", columns=columns, rows=rows, code=[1]),
            *runs.table(
                "terms",
                "Terms that some seed selects",
                ["coefficient", "selected"],
                lambda where: tuple(where.items()) in ever,
            ),
        ],
        snippets=snippets[:6],
        figures=merged_figures(runs.by_model()),
    )
