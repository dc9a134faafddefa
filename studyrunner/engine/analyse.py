"""What a worker does for an analysis of one model, and for an analysis's summary."""

from __future__ import annotations

from collections.abc import Mapping

from studyrunner.analyses.apply import analyse, summarise
from studyrunner.analyses.sampling.subject import Subject, Trained
from studyrunner.engine.graph import Analyse, Summarise, Train
from studyrunner.engine.simulate import stored_network, stored_trajectories
from studyrunner.engine.store import Store
from studyrunner.results.findings import Findings
from studyrunner.results.runs import Run, Runs


def load_trained(step: Train, store: Store) -> Trained:
    network = stored_network(step, store)
    network.core.to(step.device)
    return Trained(network, stored_trajectories(step.data, store), step.seed)


def run_analysis(step: Analyse, store: Store, trained: Trained) -> None:
    splits = {name: stored_trajectories(split, store) for name, split in step.splits.items()}
    findings = analyse(Subject(trained, splits, step.hypotheses, step.predictions), step.analysis.spec)
    store.save(step.key, findings.model_dump(exclude_defaults=True))


def run_summary(step: Summarise, store: Store, failures: Mapping[str, str]) -> None:
    runs = []
    for part in step.parts:
        findings = Findings() if part.key in failures else Findings.model_validate(store.meta(part.key))
        runs.append(
            Run(
                part.analysis,
                part.trained.model,
                part.group,
                part.trained.seed,
                findings,
                failures.get(part.key),
            )
        )
    store.save(step.key, summarise(Runs(runs)).model_dump(exclude_defaults=True))
