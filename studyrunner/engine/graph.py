"""A study as steps. Each holds just what it needs, so that it can be sent to a worker."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from studyrunner.engine.keys import key
from studyrunner.expr import Expr
from studyrunner.spec.analysis import Analysis
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.models import Model
from studyrunner.spec.study import Study, Variant, predicted_names
from studyrunner.spec.systems import System


@dataclass(frozen=True, eq=False)
class Step:
    kind: ClassVar[Literal["simulate", "train", "analyse"]]
    key: str
    part: str  # the system, model or analysis that it belongs to
    name: str

    @property
    def needs(self) -> list[Step]:
        return []


@dataclass(frozen=True, eq=False)
class Simulate(Step):
    kind = "simulate"
    system: System
    split: str
    columns: dict[str, str]
    context: int

    @property
    def pruned(self) -> System:
        return self.system.only(self.system.splits if self.system.data else [self.split])


@dataclass(frozen=True, eq=False)
class Train(Step):
    kind = "train"
    model: Variant[Model]
    seed: int
    data: Simulate
    device: str

    @property
    def needs(self) -> list[Step]:
        return [self.data]


@dataclass(frozen=True, eq=False)
class Analyse(Step):
    kind = "analyse"
    analysis: Variant[Analysis]
    group: str
    trained: Train
    splits: dict[str, Simulate]
    hypotheses: list[Variant[Hypothesis]]
    predictions: dict[str, tuple[dict[str, Expr], Expr]]

    @property
    def needs(self) -> list[Step]:
        return [self.trained, *self.splits.values()]


@dataclass(frozen=True, eq=False)
class Summarise(Step):
    """It runs even where some of its parts failed, to show the gaps."""

    kind = "analyse"
    parts: list[Analyse]

    @property
    def needs(self) -> list[Step]:
        return list(self.parts)


@dataclass
class Graph:
    study: Study
    device: str = "cpu"
    simulations: dict[tuple[str, str], Simulate] = field(default_factory=dict)
    trainings: dict[tuple[str, int], Train] = field(default_factory=dict)
    summaries: dict[str, Summarise] = field(default_factory=dict)

    def __post_init__(self) -> None:
        study = self.study
        self._systems = {name: self._settings(system) for name, system in study.systems.items()}
        for model in study.models:
            data, settings = self._simulate(model.spec.system, "train"), model.spec.settings()
            for seed in study.seeds_of(model.spec):
                step_key = key(
                    "train", data.key, settings, model.spec.architecture.source(), seed, self.device
                )
                self.trainings[model.label, seed] = Train(
                    step_key, model.name, f"{model.label}, seed {seed}", model, seed, data, self.device
                )
        for name in dict.fromkeys(analysis.name for analysis in study.analyses):
            parts = [
                step
                for analysis in study.analyses
                if analysis.name == name
                for step in self._analyse(analysis)
            ]
            labels = [(part.key, part.name, part.group) for part in parts]
            self.summaries[name] = Summarise(key("summary", labels), name, name, parts)

    @staticmethod
    def _settings(system: System) -> list[Any]:
        return [system.settings(), system.dynamics and system.dynamics.source()]

    def _simulate(self, name: str, split: str) -> Simulate:
        if (name, split) not in self.simulations:
            system = self.study.systems[name]
            context = (
                max((m.spec.context for m in self.study.models if m.spec.system == name), default=1)
                if system.data
                else 0
            )
            step = Simulate("", name, f"{name}.{split}", system, split, self.study.columns[name], context)
            step_key = key("simulate", name, split, self._settings(step.pruned), step.columns, context)
            self.simulations[name, split] = replace(step, key=step_key)
        return self.simulations[name, split]

    def _analyse(self, analysis: Variant[Analysis]) -> Iterator[Analyse]:
        study, spec = self.study, analysis.spec
        settings = spec.model_dump(mode="json", exclude={"title", "text", "models", "hypotheses"})
        wanted = predicted_names(spec)
        for group, models in study.groups_of(spec).items():
            for model in models:
                splits = {
                    name: self._simulate(*study.split(name, spec, model.spec)) for name in spec.split_names()
                }
                hypotheses = study.hypotheses_of(spec, model.spec)
                called = [h for h in study.hypotheses if h.name in wanted]
                predictions = {h.name: (h.spec.local, h.spec.predicts) for h in called if h.spec.predicts}
                inputs = [
                    settings,
                    spec.source(),
                    [(name, step.key, self._systems[step.part]) for name, step in splits.items()],
                    [(h.name, h.coordinates, h.spec.settings()) for h in (*hypotheses, *called)],
                ]
                shared = key("analyse", *inputs)
                for seed in study.seeds_of(model.spec):
                    trained = self.trainings[model.label, seed]
                    name = f"{analysis.label}: {trained.name}"
                    yield Analyse(
                        key("analyse", shared, trained.key),
                        analysis.name,
                        name,
                        analysis,
                        group,
                        trained,
                        splits,
                        hypotheses,
                        predictions,
                    )

    def steps(self, only: Collection[str] = ()) -> list[Step]:
        """Every step, after those it needs; with `only`, just what those analyses need."""
        found: dict[int, Step] = {}

        def visit(step: Step) -> None:
            if id(step) not in found:
                for need in step.needs:
                    visit(need)
                found[id(step)] = step

        everything: list[Step] = [*self.trainings.values(), *self.summaries.values()]
        for step in [self.summaries[name] for name in only] or everything:
            visit(step)
        order = (Simulate, Train, Analyse, Summarise)
        return sorted(found.values(), key=lambda step: order.index(type(step)))
