"""A study as steps."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator

from studyrunner.engine.analyse import Analyse, Summarise
from studyrunner.engine.simulate import Simulate
from studyrunner.engine.step import Step
from studyrunner.engine.train import Train
from studyrunner.grouping import grouped
from studyrunner.spec.analysis import Analysis
from studyrunner.spec.study import Study, predicted_names
from studyrunner.spec.variants import Variant


class Graph:
    """`simulations` go by system and split, `trainings` by model label and seed, `summaries` by analysis."""

    def __init__(self, study: Study, device: str = "cpu") -> None:
        self.study, self.device = study, device
        self.simulations: dict[tuple[str, str], Simulate] = {}
        self.trainings: dict[tuple[str, int], Train] = {}
        self.summaries: dict[str, Summarise] = {}
        for model in study.models:
            data = self._simulate(model.spec.system, "train")
            for seed in study.seeds_of(model.spec):
                name = f"{model.label}, seed {seed}"
                self.trainings[model.label, seed] = Train(model.name, name, model, seed, data, device)
        for sweep in grouped(study.analyses, lambda analysis: analysis.name):
            name = sweep[0].name
            parts = [step for analysis in sweep for step in self._analyse(analysis)]
            self.summaries[name] = Summarise(name, name, parts)

    def _simulate(self, name: str, split: str) -> Simulate:
        if (name, split) not in self.simulations:
            system = self.study.systems[name]
            contexts = [model.spec.context for model in self.study.models if model.spec.system == name]
            context = max(contexts, default=1) if system.data else 0
            self.simulations[name, split] = Simulate(
                name, f"{name}.{split}", system, split, self.study.columns[name], context
            )
        return self.simulations[name, split]

    def _analyse(self, analysis: Variant[Analysis]) -> Iterator[Analyse]:
        study, spec = self.study, analysis.spec
        wanted = predicted_names(spec)
        called = [hypothesis for hypothesis in study.hypotheses if hypothesis.name in wanted]
        for group, models in study.groups_of(spec).items():
            for model in models:
                splits = {
                    name: self._simulate(*study.split(name, spec, model.spec)) for name in spec.split_names()
                }
                hypotheses = study.hypotheses_of(spec, model.spec)
                for seed in study.seeds_of(model.spec):
                    trained = self.trainings[model.label, seed]
                    name = f"{analysis.label}: {trained.name}"
                    yield Analyse(analysis.name, name, analysis, group, trained, splits, hypotheses, called)

    def steps(self, only: Collection[str] = ()) -> list[Step]:
        """Every step, after those it needs; with `only`, just what those analyses need."""
        found: list[Step] = []

        @functools.cache
        def depth(step: Step) -> int:
            below = max(map(depth, step.needs), default=0)
            found.append(step)
            return below + 1

        everything: list[Step] = [*self.trainings.values(), *self.summaries.values()]
        for step in [self.summaries[name] for name in only] or everything:
            depth(step)
        return sorted(found, key=depth)
