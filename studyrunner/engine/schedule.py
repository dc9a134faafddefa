"""Running the steps that are not cached, each after those it needs, and the longest first."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from studyrunner.engine import worker
from studyrunner.engine.jobs import JobQueue
from studyrunner.engine.pools import Pool
from studyrunner.engine.progress import Progress
from studyrunner.engine.step import Cost, Step
from studyrunner.engine.store import Store
from studyrunner.errors import StepError
from studyrunner.grouping import grouped
from studyrunner.results.records import StepRecord


@dataclass
class Execution:
    """What became of a study's steps, whether they ran, failed or were cached."""

    store: Store
    _records: dict[str, StepRecord] = field(default_factory=dict)
    _substitutes: dict[str, Step] = field(default_factory=dict)  # that ran in a step's place, by its key

    def note(self, step: Step, record: StepRecord, substitute: Step | None = None) -> None:
        """Remember how a step ended, and the step that ran in its place, if any."""
        self._records[step.key] = record
        self._substitutes[step.key] = substitute or step

    def record(self, step: Step) -> StepRecord:
        """The step's record. One that was not scheduled counts as cached."""
        if step.key in self._records:
            return self._records[step.key].model_copy(update={"name": step.name})
        return StepRecord(kind=step.kind, name=step.name, cached=True, seconds=0)

    def failure(self, step: Step) -> str | None:
        """Why the step failed, if it did."""
        return self._records[step.key].error if step.key in self._records else None

    def stored(self, steps: Mapping[Any, Step]) -> dict[Any, Any]:
        """What the store holds for these steps besides arrays, under the same names. Gaps are left out."""
        keys = {name: self._substitutes.get(step.key, step).key for name, step in steps.items()}
        return {name: self.store.meta(key) for name, key in keys.items() if self.store.has(key)}


def execute(
    pending: Sequence[Step], costs: Mapping[str, Cost], store: Store, pool: Pool, progress: Progress
) -> Execution:
    """Run the steps, those with one key once. A failure stops only the steps that need what failed."""
    return _Scheduler(pending, costs, store, pool, progress).run()


@dataclass(eq=False)
class _Task:
    steps: Sequence[Step]
    seconds: float
    waits_for: set[str]
    sent: dict[Step, Step] = field(
        default_factory=dict
    )  # for each step that can run, itself or its substitute

    @property
    def name(self) -> str:
        first, *others = self.sent
        return f"{first.kind} {first.name}" + (f" and {len(others)} more" if others else "")


def _failed(step: Step, why: str | None) -> StepRecord:
    return StepRecord(kind=step.kind, name=step.name, cached=False, seconds=0, error=why)


class _Scheduler:
    def __init__(
        self, pending: Sequence[Step], costs: Mapping[str, Cost], store: Store, pool: Pool, progress: Progress
    ) -> None:
        self.store, self.progress = store, progress
        self.execution, self.queue = Execution(store), JobQueue[_Task](pool)
        steps = {step.key: step for step in pending}
        self.tasks = [
            _Task(
                task,
                sum(costs[step.key].seconds for step in task),
                {need.key for step in task for need in step.needs if need.key in steps},
            )
            for alike in grouped(steps.values(), type)
            for task in alike[0].tasks(alike, costs)
        ]
        self.total, self.done = sum(task.seconds for task in self.tasks), 0.0
        self.dependants: dict[str, list[_Task]] = defaultdict(list)
        for task in self.tasks:
            for key in task.waits_for:
                self.dependants[key].append(task)

    def run(self) -> Execution:
        for task in [task for task in self.tasks if not task.waits_for]:
            self._start(task)
        for task, records in self.queue.results(self._show):
            if isinstance(records, StepError):  # its worker was lost, perhaps after some of the steps
                records = [
                    _failed(step, None if self.store.has(step.key) else str(records))
                    for step in task.sent.values()
                ]
            self.done += task.seconds
            for (step, sent), record in zip(task.sent.items(), records, strict=True):
                self.progress.finished(record)
                self._finish(step, record, sent)
        return self.execution

    def _start(self, task: _Task) -> None:
        """Queue a task that waits for nothing more. Its steps that lack an input fail as that input did."""
        for step in task.steps:
            failures = {need.key: why for need in step.needs if (why := self.execution.failure(need))}
            if runnable := step.despite(failures) if failures else step:
                task.sent[step] = runnable
            else:
                self._finish(step, _failed(step, next(iter(failures.values()))))
        if task.sent:
            call = functools.partial(worker.perform, list(task.sent.values()), self.store)
            self.queue.add(task, call, priority=task.seconds)
        else:
            self.done += task.seconds

    def _finish(self, step: Step, record: StepRecord, substitute: Step | None = None) -> None:
        self.execution.note(step, record, substitute)
        for dependant in self.dependants[step.key]:
            dependant.waits_for.remove(step.key)
            if not dependant.waits_for:
                self._start(dependant)

    def _show(self, running: list[_Task]) -> None:
        partly = sum(task.seconds * self.store.progress(task.steps[0].key) for task in running)
        self.progress.advance(self.done + partly, self.total, [task.name for task in running])
