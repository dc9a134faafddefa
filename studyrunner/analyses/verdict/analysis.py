"""The `verdict` analysis for one model and seed."""

from __future__ import annotations

from studyrunner.analyses.sampling.predictors import Predictor
from studyrunner.analyses.sampling.subject import Subject, about
from studyrunner.analyses.verdict.evidence import gather
from studyrunner.analyses.verdict.rule import decide, verdict
from studyrunner.results.findings import Findings, SeedVerdict
from studyrunner.spec.analyses import Verdict


def analyse(subject: Subject, options: Verdict) -> Findings:
    """Each hypothesis's evidence as metrics, its fitted constants and its verdict."""
    samples, findings = subject.samples(options), Findings()
    evidence = gather(samples)
    decisions = decide(evidence)
    for hypothesis in subject.hypotheses:
        own, where = evidence[hypothesis.label], about(hypothesis)
        label, decision = verdict(decisions[hypothesis.label], own)
        findings.add("used", label == "used", **where)
        for name, value in own.metrics.items():
            findings.add(name, value, **where)
        if own.unexplained is not None:
            findings.add("unexplained", own.unexplained, **where)
        for name, value in Predictor(samples, hypothesis).constants.items():
            findings.add("constant", value, name=name, **where)
        findings.verdicts.append(
            SeedVerdict(
                where=where,
                verdict=label,
                reason=decision.reason,
                cites=list(decision.cites),
                basis=decision.basis,
                equivalent=list(decision.equivalent),
            )
        )
    return findings
