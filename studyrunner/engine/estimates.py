"""Measuring some work at two small sizes, and extending the line through them to its real size."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from studyrunner.engine import memory
from studyrunner.engine.step import Cost
from studyrunner.errors import StepError
from studyrunner.metering import Meter

T = TypeVar("T")


@dataclass(frozen=True)
class Usage:
    """What some work took on `count` windows or trajectories. Only `seconds` and `bytes` may grow with that
    count. `bytes` are those that it added to the process's, at its peak."""

    count: int
    fixed_seconds: float
    seconds: float
    bytes: float


NO_USAGE = Usage(0, 0, 0, 0)


def clock(device: str) -> Callable[[], float]:
    """The processor's time, which other programs do not lengthen; but the wall's where another device works."""
    return time.process_time if device == "cpu" else time.perf_counter


def measured(work: Callable[[], T], count: int, real: float, device: str = "cpu") -> tuple[T, Usage]:
    """The result of `work`, run as a dry run on `count` of the `real` windows or trajectories, and what it took."""
    memory.reset_peak()
    held, code = memory.resident(), memory.mapped()
    meter = Meter(count / real, clock(device))
    with meter.running():
        result = work()
    added = memory.peak() - held - (memory.mapped() - code)
    return result, Usage(count, meter.fixed, meter.rest, max(0, added))


def extrapolated(small: Usage, large: Usage, real: float) -> Cost:
    """The seconds and the added bytes at the `real` count. Neither falls, nor grows faster than the count."""

    def extended(first: float, second: float) -> float:
        slope = (second - first) / (large.count - small.count)
        return second + max(0, min(slope, second / large.count)) * (real - large.count)

    seconds = large.fixed_seconds + extended(small.seconds, large.seconds)
    return Cost(seconds, extended(small.bytes, large.bytes))


def refuse_if_too_large(what: str, needed: float, way_out: str, available: float | None = None) -> None:
    """Raise StepError if `needed` bytes are more than are `available`: by default, to this process."""
    available = memory.limit() if available is None else available
    if needed > available:
        raise StepError(
            f"{what} would take about {needed / 1e9:,.1f} GB of memory, and there are {available / 1e9:,.1f} GB. {way_out}"
        )
