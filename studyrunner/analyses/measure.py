"""The user's own metrics and plots."""

from studyrunner.analyses.plots import measure
from studyrunner.analyses.sampling.subject import Subject
from studyrunner.results.findings import Findings
from studyrunner.spec.analyses import Measure


def analyse(subject: Subject, options: Measure) -> Findings:
    """The metrics and figures that the options declare."""
    findings, samples = Findings(), subject.samples(options).beyond_fit()
    measure(findings, samples, options, samples.scope)
    return findings
