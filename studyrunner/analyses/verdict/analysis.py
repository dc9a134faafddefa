"""Gathering the evidence on each hypothesis, and giving a verdict."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from studyrunner.analyses.sampling.samples import Samples
from studyrunner.analyses.sampling.subject import Subject, about
from studyrunner.analyses.statistics.probes import (
    Scores,
    Targets,
    intermediates,
    moments_of,
    read_with_controls,
    recent_inputs,
)
from studyrunner.analyses.statistics.ridge import STRONG_RIDGE, fit
from studyrunner.analyses.verdict.behaviour import Behaviour
from studyrunner.analyses.verdict.interchange import causal_evidence
from studyrunner.analyses.verdict.rule import Evidence, favoured, rule
from studyrunner.results.figures import MAX_PANELS, Figure, Panel, evenly
from studyrunner.results.findings import Findings, SeedVerdict
from studyrunner.results.layout import sweep_figure
from studyrunner.results.records import Section, Table
from studyrunner.results.runs import Runs, grouped, named
from studyrunner.spec.analyses import Verdict

SITES = 10  # the best encoding ones, at which the causal tests are tried


def gather(samples: Samples) -> dict[str, Evidence]:
    subject = samples.subject
    evidence = {
        h.label: Evidence(inferred=h.spec.inferred(samples.data.system, samples.data.constants))
        for h in subject.hypotheses
    }
    if any(h.spec.predicts or h.spec.linear_map for h in subject.hypotheses):
        behaviour = Behaviour(samples)
        responses = {h.label: behaviour.respond(h.spec) for h in subject.hypotheses}
        for h in subject.hypotheses:
            own = responses[h.label]
            leads = {name: behaviour.lead(own, rival) for name, rival in responses.items() if name != h.label}
            evidence[h.label].leads = {name: lead for name, lead in leads.items() if math.isfinite(lead)}
            evidence[h.label].values = {
                k: v for k, v in behaviour.agreements(h.spec, own).items() if math.isfinite(v)
            }
    if subject.network.sites and (groups := intermediates(samples)):
        targets = Targets(samples, groups)
        if targets.values.shape[2]:
            _look_inside(samples, targets, evidence)
    return evidence


def _late(targets: Targets, r2: torch.Tensor, name: str) -> Scores:
    """Over the second half of the context, by when a model has had the chance to infer what it needs."""
    return Scores(targets.mean(r2, name)[:, :, r2.shape[2] // 2 :])


def _look_inside(samples: Samples, targets: Targets, evidence: dict[str, Evidence]) -> None:
    subject, y = samples.subject, targets.values
    sites = subject.network.sites
    real, controls = read_with_controls(samples, y, sites, among=STRONG_RIDGE)
    present = [h for h in subject.hypotheses if targets.columns.get(h.label)]
    for h in present:
        scores, one = _late(targets, real, h.label), evidence[h.label]
        one.values["encoding"] = scores.score
        one.values["encoding_control"] = max(
            _late(targets, control, h.label).score for control in controls.values()
        )
        order = scores.by_site[0].nan_to_num(-math.inf).argsort(descending=True, stable=True)[:SITES]
        one.values |= causal_evidence(samples, targets, h.label, h.spec, [sites[index] for index in order])
        rank = len(targets.independent(h.label))
        one.twins = [
            r.label
            for r in present
            if r is not h
            and rank == len(targets.independent(r.label)) == len(targets.independent(h.label, r.label))
        ]
    # What a used rival computes may make another's intermediates readable, as a by-product.
    used = [
        name for name, (is_used, _) in favoured(evidence).items() if is_used and targets.columns.get(name)
    ]
    if used:
        known = torch.cat([y[..., targets.independent(*used)], recent_inputs(samples, 2)], 2)
        byproduct = fit(moments_of(samples, known, y)).r2[:, None]
        for h in (h for h in present if h.label not in used):
            values = evidence[h.label].values
            values["encoding_control"] = max(
                values["encoding_control"], _late(targets, byproduct, h.label).score
            )


def analyse(subject: Subject, options: Verdict) -> Findings:
    evidence, findings = gather(subject.samples(options)), Findings()
    verdicts = rule(evidence)
    for hypothesis in subject.hypotheses:
        one, where, (verdict, sentence) = (
            evidence[hypothesis.label],
            about(hypothesis),
            verdicts[hypothesis.label],
        )
        values = (
            {"used": float(verdict == "used")}
            | one.values
            | ({"lead": min(one.leads.values())} if one.leads else {})
        )
        for name, value in values.items():
            findings.add(name, value, **where)
        findings.verdicts.append(SeedVerdict(where=where, verdict=verdict, sentence=sentence))
    return findings


def summarise(runs: Runs) -> Section:
    tables, panels, rulings = [], [], runs.verdicts()
    evidence = [name for name in runs.declared if name != "used"]
    for index, own in enumerate(
        grouped(rulings, lambda r: tuple(r.where.items())[: list(r.where).index("hypothesis")])
    ):
        who = dict(list(own[0].where.items())[: list(own[0].where).index("hypothesis")])
        names = [named({k: v for k, v in r.where.items() if k not in who}) for r in own]
        rows: list[list[Any]] = [["verdict", *(r.verdict for r in own)]]
        for metric in evidence:
            cells = [found[0].bare() if (found := runs.select(metric, **r.where)) else "" for r in own]
            rows += [
                [
                    "control: " + metric.removesuffix("_control") if metric.endswith("_control") else metric,
                    *cells,
                ]
            ] * any(cells)
        tables.append(
            Table(
                name=f"evidence{index or ''}",
                title=f"The evidence: {named(who)}",
                columns=["", *names],
                rows=rows,
            )
        )
        shown = [name for name in evidence if not name.startswith("erasure")]
        grid = np.array([[runs.mean(metric, **r.where) for r in own] for metric in shown])
        panels.append(
            Panel(
                title=named(who),
                xlabel="hypothesis",
                ylabel="evidence",
                cells=grid,
                xticks=names,
                yticks=shown,
                shade_label="score",
                shade_range=(0, 1),
            )
        )
    if len(tables) > 6:  # a sweep: one long table reads better than many short ones
        tables = runs.table(
            "evidence",
            "The evidence",
            ["used", "encoding", "encoding_control", "interchange", "erasure", "prediction", "jacobian"],
        )
        figures = [
            f
            for name in ("used", "prediction", "jacobian", "interchange")
            for f in sweep_figure(runs, name, f"{name} over the sweep", unit=True)
        ]
        return Section(tables=tables, figures=figures)
    for table in tables[-1:]:
        table.caption = " ".join(f"{name}: {runs.describe(name)}" for name in evidence)
    return Section(
        tables=tables,
        figures=[Figure(name="evidence", title="The evidence at a glance", panels=evenly(panels, MAX_PANELS))]
        if panels
        else [],
    )
