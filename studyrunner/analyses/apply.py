"""Running any analysis, built in or not, and holding it to its declaration."""

from __future__ import annotations

from dataclasses import replace

from studyrunner.analyses.sampling.subject import Subject
from studyrunner.errors import StepError, suggest
from studyrunner.results.findings import Findings
from studyrunner.results.intervals import around
from studyrunner.results.layout import plain_section
from studyrunner.results.records import Summary
from studyrunner.results.runs import Runs
from studyrunner.spec.analysis import Analysis

REPLICATES = 30
RECURRENT_NOTE = (
    'The site "{}" is a recurrent layer\'s output: an edit there reaches the layers above it, and not that '
    "layer's own memory. An edit of the layer's input does."
)


def analyse(subject: Subject, options: Analysis) -> Findings:
    findings: Findings = options.module().analyse(subject, options)
    declared = options.metric_table()
    for value in findings.values:
        if value.metric not in declared:
            raise StepError(
                f'the analysis gave the metric "{value.metric}" without declaring it. {suggest(value.metric, declared)}'
            )
        if missing := set(declared[value.metric].coordinates) - value.where.keys():
            raise StepError(
                f'the analysis gave the metric "{value.metric}" without its coordinate {missing.pop()}'
            )
    if options.needs & {"sites", "hypothesis"}:
        findings.notes += [RECURRENT_NOTE.format(site) for site in subject.network.recurrent_sites]
    if subject.network.model.fixed and options.bootstraps and not subject.dry_run:
        _bootstrap(subject, options, findings)
    return findings


def _bootstrap(subject: Subject, options: Analysis, findings: Findings) -> None:
    """Seeds do not vary fixed weights, so their intervals come from resampling the trajectories."""
    replicates = []
    for index in range(REPLICATES):
        try:
            again: Findings = options.module().analyse(replace(subject, replicate=index + 1), options)
        except StepError:  # too few trajectories to resample: no interval
            return
        replicates.append({(v.metric, *v.where.items()): v.value for v in again.values})
    for value in findings.values:
        drawn = [
            found
            for one in replicates
            if (found := one.get((value.metric, *value.where.items()))) is not None
        ]
        if value.value is not None and len(drawn) == REPLICATES:
            value.ci = around(value.value, drawn)


def summarise(runs: Runs) -> Summary:
    section = getattr(runs.options.module(), "summarise", plain_section)(runs)
    failures = [f"{run.label}, seed {run.seed}, is missing: {run.failure}" for run in runs.all if run.failure]
    notes = list(
        dict.fromkeys(
            [*section.notes, *failures, *(note for run in runs.done for note in run.findings.notes)]
        )
    )
    section.notes = notes[:20] + [f"... and {len(notes) - 20} more."] * (len(notes) > 20)
    return Summary(section=section, metrics=runs.metrics, verdicts=runs.verdicts())
