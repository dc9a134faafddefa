"""The values that a metric can take, and those of an expression, which decide the form of its interval."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from studyrunner.expr.parse import Expr, Node


@dataclass(frozen=True)
class Range:
    """Values from `low` to `high`. One with a `step` moves only by that much or more, as a count does."""

    low: float = -math.inf
    high: float = math.inf
    step: float = 0

    @property
    def width(self) -> float:
        """`high - low`."""
        return self.high - self.low

    @property
    def is_count(self) -> bool:
        """Whether each seed gives a whole number, such as 1 for yes and 0 for no."""
        return self.step >= 1

    def clip(self, value: float) -> float:
        """The nearest value within the range."""
        return min(max(value, self.low), self.high)


REAL = Range()
NONNEGATIVE = Range(low=0)  # errors, sizes and their ratios
R2 = Range(high=1)
CORRELATION = Range(-1, 1)
SHARE = Range(0, 1)
YES_OR_NO = Range(0, 1, step=1)  # its mean is a share of seeds
COUNT = Range(low=0, step=1)

_FIXED = {
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!=", "and", "or", "not"), YES_OR_NO),
    **dict.fromkeys(("sqrt", "exp", "norm", "std"), NONNEGATIVE),
    **dict.fromkeys(("corr", "sin", "cos", "tanh"), CORRELATION),
    "sign": Range(-1, 1, step=1),
}


def range_of(node: Node, given: Callable[[Node], Range], size: Callable[[Node], float]) -> Range:
    """A range that holds every value of an expression, by interval arithmetic.

    `given` is the range of a name or a metric. `size` is how many numbers a part of the expression holds,
    and is infinite for values over samples.
    """
    if node.kind == "number":
        return Range(node.value, node.value)
    if node.kind in ("name", "metric"):
        return given(node)
    if node.kind == "index":
        return range_of(node.args[0], given, size)
    if node.value in _FIXED:
        return _FIXED[node.value]
    match node.value, [range_of(arg, given, size) for arg in node.args]:
        case "negative", [a]:
            return _product(a, Range(-1, -1))
        case "+", [a, b]:
            return _sum(a, b)
        case "-", [a, b]:
            return _sum(a, _product(b, Range(-1, -1)))
        case "*", [a, b]:
            return _product(a, b)
        case "/", [a, b]:
            return _product(a, _reciprocal(b))
        case "^", [a, b] if a.low >= 0 or (b.width == 0 and b.low % 2 == 0):
            return SHARE if max(-a.low, a.high) <= 1 and b.low > 0 else NONNEGATIVE
        case "abs", [a]:
            return Range(max(0, a.low, -a.high), max(a.high, -a.low), a.step)
        case "min", parts:
            return replace(_hull(parts), high=min(part.high for part in parts))
        case "max", parts:
            return replace(_hull(parts), low=max(part.low for part in parts))
        case (("list" | "concat"), parts) | ("where", [_, *parts]):
            return _hull(parts)
        case "mean", [a]:
            return replace(a, step=a.step / size(node.args[0]))
        case (("median" | "quantile" | "prev" | "next"), [a, *_]):
            return a
        case "sum", [a]:
            count = size(node.args[0])
            return replace(_product(a, Range(count if count < math.inf else 1, count)), step=a.step)
    return REAL


@functools.lru_cache(maxsize=4096)
def range_over_samples(expr: Expr, define: tuple[tuple[str, Expr], ...]) -> Range:
    """The range of a user's metric, given the analysis's local names. Any other name may be anything."""
    known: dict[str, Range] = {}

    def of(part: Expr) -> Range:
        return range_of(part.tree, lambda name: known.get(name.value, REAL), lambda _: math.inf)

    for name, definition in define:
        known[name] = of(definition)
    return of(expr)


def _step(parts: Sequence[Range]) -> float:
    return min((part.step for part in parts if part.width > 0), default=0)


def _hull(parts: Sequence[Range]) -> Range:
    return Range(min(part.low for part in parts), max(part.high for part in parts), _step(parts))


def _sum(a: Range, b: Range) -> Range:
    return Range(a.low + b.low, a.high + b.high, _step([a, b]))


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in (a.low, a.high) for y in (b.low, b.high)]  # 0 · ∞ is 0 here
    step_a, step_b = (abs(part.low) if part.width == 0 else part.step for part in (a, b))
    return Range(min(corners), max(corners), step_a * step_b)


def _reciprocal(a: Range) -> Range:
    if a.low > 0 or a.high < 0:
        return Range(1 / a.high, 1 / a.low)
    return Range(low=1 / a.high) if a.low == 0 < a.high else REAL
