"""How a run tells its caller where it stands."""

from __future__ import annotations

from typing import Protocol

from studyrunner.results.records import StepRecord


class Progress(Protocol):
    """Told how a run is going."""

    def phase(self, text: str) -> None:
        """A new part of the run begins."""

    def advance(self, done: float, total: float, running: list[str]) -> None:
        """`done` and `total` are estimated seconds of work; `running` names the steps now at work."""

    def finished(self, record: StepRecord) -> None:
        """A step has ended."""


class Silent:
    """Progress that shows nothing."""

    def phase(self, text: str) -> None:
        pass

    def advance(self, done: float, total: float, running: list[str]) -> None:
        pass

    def finished(self, record: StepRecord) -> None:
        pass
