"""How a dry run does a little of a step's work, and still learns what all of it would take.

Outside a dry run, nothing here changes anything. Inside, the work is done on a `share` of the samples, long loops
are cut short, and time is booked as the whole loop would have taken it.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")
R = TypeVar("R")
SLOW_SECONDS = 0.005  # work that takes longer is done `once`
SURE_SECONDS = 0.05  # or twice, if it takes less than this: the first time may be mostly cold caches


class Timed(NamedTuple):
    """A result, the seconds that it took, and whether those can be trusted."""

    result: Any
    seconds: float
    is_sure: bool


@dataclass
class Meter:
    """The seconds that some work would take on a `share` of its samples, if no loop were cut short.

    `fixed` are known not to depend on the number of samples, and the `rest` may. If it `abridges`, a few
    windows stand for all in a pass through a network, and one slow result for others of its kind.
    """

    share: float = 1.0
    clock: Callable[[], float] = time.process_time
    abridges: bool = True
    slow: dict[Hashable, Timed] = field(default_factory=dict)  # for `once`
    before_marked: Callable[[], object] = lambda: None  # is called off the clock
    fixed: float = 0.0
    rest: float = 0.0
    # Whether the work now running is fixed, or one of many turns. Its memory does not grow with the samples.
    is_marked: bool = field(default=False, init=False)
    _repeats: float = field(default=1.0, init=False)
    _is_fixed: bool = field(default=False, init=False)
    _since: float = field(default=0.0, init=False)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Make what runs inside a dry run, and time it."""
        token, self._since = _METER.set(self), self.clock()
        try:
            yield
        finally:
            self._book()
            _METER.reset(token)

    @contextlib.contextmanager
    def booking(self, repeats: float, is_fixed: bool = False) -> Iterator[None]:
        """Count the time inside `repeats` times over, and as fixed if so told here or further out."""
        self._book()
        if not self.is_marked:
            self.before_marked()
            self._since = self.clock()
        outer = self._repeats, self._is_fixed, self.is_marked
        self.is_marked = True
        self._repeats, self._is_fixed = self._repeats * repeats, self._is_fixed or is_fixed
        try:
            yield
        finally:
            self._book()
            self._repeats, self._is_fixed, self.is_marked = outer

    def add(self, seconds: float) -> None:
        """Book so many seconds as if they had just passed."""
        if self._is_fixed:
            self.fixed += seconds * self._repeats
        else:
            self.rest += seconds * self._repeats

    def _book(self) -> None:
        now = self.clock()
        self.add(now - self._since)
        self._since = now


_METER: ContextVar[Meter | None] = ContextVar("meter", default=None)


def active_meter() -> Meter | None:
    """The meter of the dry run that is under way, if one is."""
    return _METER.get()


def is_dry_run() -> bool:
    """Whether a meter is running."""
    return _METER.get() is not None


def scaled(count: float, least: int = 1) -> int:
    """A limit on the samples or their bytes: `count` itself, or a dry run's share of it, but `least` or more."""
    meter = _METER.get()
    return int(count) if meter is None else int(min(count, max(least, math.ceil(count * meter.share))))


@contextlib.contextmanager
def repeated(times: float) -> Iterator[None]:
    """Marks work of which a real run does so many `times` as much."""
    meter = _METER.get()
    with meter.booking(times) if meter else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def fixed_cost() -> Iterator[None]:
    """Marks work, or a function, that takes as long on a few samples as on many."""
    meter = _METER.get()
    with meter.booking(1, is_fixed=True) if meter else contextlib.nullcontext():
        yield


def turns(items: Collection[T]) -> Iterator[T]:
    """The items of a loop whose turns cost alike. A dry run takes two: the first, which may have to set things
    up, and the second, which stands for all the others."""
    if not is_dry_run():
        yield from items
        return
    for repeats, item in zip((1, len(items) - 1), items, strict=False):
        with repeated(repeats):
            yield item


def each(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, where all but the last give results of one shape, at one cost. A dry run calls it
    on the first and the last, and repeats the first result for those between."""
    if not is_dry_run() or len(items) < 2:
        return [function(item) for item in items]
    with repeated(len(items) - 1):
        first = function(items[0])
    with repeated(1):
        return [first] * (len(items) - 1) + [function(items[-1])]


def once(kind: Hashable, function: Callable[[], R]) -> R:
    """`function()`, whose cost and whose result's shape follow from its `kind`. If it is slow, a dry run calls it
    once for each kind, and from then on gives that result and books that time."""
    meter = _METER.get()
    if meter is None or not meter.abridges:
        return function()
    if (known := meter.slow.get(kind)) and known.is_sure:
        meter.add(known.seconds)
        return cast(R, known.result)
    began, result = meter.clock(), function()
    seconds = min(meter.clock() - began, known.seconds if known else math.inf)
    if seconds > SLOW_SECONDS:
        meter.slow[kind] = Timed(result, seconds, known is not None or seconds > SURE_SECONDS)
    else:
        meter.slow.pop(kind, None)
    return result
