"""Running the steps that are not cached, longest first."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from studyrunner.engine import trial, worker
from studyrunner.engine.graph import Analyse, Step, Summarise, Train
from studyrunner.engine.groups import crews
from studyrunner.engine.keys import key
from studyrunner.engine.pools import Pool
from studyrunner.engine.store import Store
from studyrunner.errors import InputError, StepError
from studyrunner.results.records import StepRecord
from studyrunner.results.runs import grouped
from studyrunner.spec.study import Study

TRIES = 3


def _lost(error: BaseException | None) -> str:
    """Why a task gave no result. Faults in a step come back as results, so this is about its worker."""
    if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":  # the latter is Dask's
        return f"its worker died {TRIES} times; is memory short? Try fewer --jobs"
    return f"it could not be run on a worker: {type(error).__name__}: {error}"


class Progress(Protocol):
    """Told how a run is going."""

    def phase(self, text: str) -> None: ...

    def advance(self, done: float, total: float, running: list[str]) -> None:
        """`done` and `total` are estimated seconds of work."""

    def finished(self, record: StepRecord) -> None: ...


class Silent:
    def phase(self, text: str) -> None:
        pass

    def advance(self, done: float, total: float, running: list[str]) -> None:
        pass

    def finished(self, record: StepRecord) -> None:
        pass


def run_all(pool: Pool, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """`function` of each item, in order; a StepError in place of one whose worker kept dying."""
    waiting = [(index, item, 1) for index, item in enumerate(items)][::-1]
    running: dict[Future[Any], tuple[int, Any, int]] = {}
    results: list[Any] = [None] * len(waiting)
    while waiting or running:
        while waiting and len(running) < pool.size:
            running[pool.submit(function, waiting[-1][1])] = waiting[-1]
            waiting.pop()
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            index, item, tries = running.pop(future)
            if future.exception() is None:
                results[index] = future.result()
            elif tries < TRIES:
                waiting.append((index, item, tries + 1))
            else:
                results[index] = StepError(_lost(future.exception()))
    return results


def try_out(study: Study, pending: Sequence[Step], pool: Pool) -> dict[str, trial.Cost]:
    """Refuse the study if a trial fails; otherwise estimate each pending step's cost."""
    groups = trial.trials(pending)[::-1]
    measured: dict[str, trial.Cost] = {}
    problems = []
    for steps, outcome in zip(groups, run_all(pool, trial.attempt, groups), strict=True):
        if isinstance(outcome, StepError):
            raise StepError(f"trying {steps[0].name}: {outcome}")
        measured |= outcome.costs
        problems += [study.problem(keys, error) for keys, error in outcome.faults]
    if problems:
        raise InputError(*problems)
    return trial.spread_costs(pending, measured)


@dataclass(eq=False)
class _Task:
    steps: list[Step]
    seconds: float
    waits_for: set[str] = field(default_factory=set)
    tries: int = 0

    @property
    def name(self) -> str:
        first, others = self.steps[0], len(self.steps) - 1
        return f"{first.kind} {first.name}" + f" and {others} more" * (others > 0)


class Scheduler:
    """Steps with one key are computed once. `failures` has a message for each key that could not be."""

    def __init__(
        self,
        pending: Sequence[Step],
        costs: dict[str, trial.Cost],
        store: Store,
        pool: Pool,
        progress: Progress,
    ) -> None:
        self.store, self.pool, self.progress = store, pool, progress
        self.records: dict[str, StepRecord] = {}
        self.failures: dict[str, str] = {}
        self.partial: dict[str, str] = {}  # a summary's key to the key of its version with gaps
        steps = {step.key: step for step in pending}
        bundles: list[Any] = crews(
            (step for step in steps.values() if isinstance(step, Train)),
            lambda step: costs[step.key].bytes - trial.BASE_BYTES,
        )
        bundles += grouped(
            (step for step in steps.values() if not isinstance(step, Train)),
            lambda step: (step.trained.key,) if isinstance(step, Analyse) else step.key,
        )
        tasks = [_Task(bundle, sum(costs[step.key].seconds for step in bundle)) for bundle in bundles]
        self.total, self.done = sum(task.seconds for task in tasks), 0.0
        self.ready: list[tuple[float, int, _Task]] = []
        self.dependants: dict[str, list[_Task]] = defaultdict(list)
        for task in tasks:
            task.waits_for = {need.key for step in task.steps for need in step.needs} & steps.keys()
            for need in task.waits_for:
                self.dependants[need].append(task)
            self._offer(task)

    def _offer(self, task: _Task) -> None:
        if not task.waits_for:
            heapq.heappush(self.ready, (-task.seconds, id(task), task))

    def run(self) -> None:
        running: dict[Future[Any], _Task] = {}
        while self.ready or running:
            while self.ready and len(running) < self.pool.size:
                task = heapq.heappop(self.ready)[2]
                if future := self._start(task):
                    running[future] = task
            partly = sum(task.seconds * self.store.progress(task.steps[0].key) for task in running.values())
            self.progress.advance(
                self.done + partly,
                self.total,
                [task.name for task in running.values()],
            )
            for future in wait(running, 0.5, FIRST_COMPLETED).done:
                task = running.pop(future)
                if future.exception() is None:
                    self._finish(task, task.steps, future.result())
                elif task.tries < TRIES:
                    self._offer(task)
                else:
                    self._fail(
                        task,
                        {
                            step: _lost(future.exception())
                            for step in task.steps
                            if not self.store.has(step.key)
                        },
                    )

    def _start(self, task: _Task) -> Future[Any] | None:
        task.tries += 1
        first, gaps = task.steps[0], {}
        steps = task.steps
        if isinstance(first, Summarise):
            if gaps := {
                part.key: self.failures[part.key] for part in first.parts if part.key in self.failures
            }:
                self.partial[first.key] = key("summary", first.key, gaps)
                steps = [replace(first, key=self.partial[first.key])]
        else:
            blocked = {
                step: self.failures[need.key]
                for step in steps
                for need in step.needs
                if need.key in self.failures
            }
            task.steps = steps = [step for step in steps if step not in blocked]
            self._finish(
                _Task([], 0),
                list(blocked),
                [self._record(step, why) for step, why in blocked.items()],
                quiet=True,
            )
        if not steps:
            self.done += task.seconds
            return None
        return self.pool.submit(worker.perform, steps, self.store, gaps)

    @staticmethod
    def _record(step: Step, error: str | None) -> StepRecord:
        return StepRecord(kind=step.kind, name=step.name, cached=False, seconds=0, error=error)

    def _fail(self, task: _Task, errors: dict[Step, str]) -> None:
        self._finish(task, task.steps, [self._record(step, errors.get(step)) for step in task.steps])

    def _finish(self, task: _Task, steps: list[Step], records: list[StepRecord], quiet: bool = False) -> None:
        self.done += task.seconds
        for step, record in zip(steps, records, strict=True):
            self.records[step.key] = record
            if record.error:
                self.failures[step.key] = record.error
            if not quiet:
                self.progress.finished(record)
            for dependant in self.dependants[step.key]:
                dependant.waits_for.remove(step.key)
                self._offer(dependant)
