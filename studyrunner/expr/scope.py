"""The evaluator. A scope resolves names by dependency; its source supplies the ones that are data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from studyrunner.errors import StepError, suggest
from studyrunner.expr.functions import OPERATORS, Array, align, block, describe, take, whole
from studyrunner.expr.parse import Expr, Node
from studyrunner.expr.vocabulary import FUNCTIONS

Definitions = Mapping[str, Expr]
Reach = tuple[int, int]  # the earliest and latest step that a value looks at, relative to its own


class Source:
    """Given values. Subclasses add time, draws or a model."""

    def __init__(self, values: Mapping[str, Array] | None = None, xp: Any = np) -> None:
        self.values, self.xp = values or {}, xp

    def value(self, name: str) -> Array | None:
        """The name's value (trajectory, time, ...), or None if it is not data."""
        return self.values.get(name)

    def reach(self, name: str) -> Reach:
        """The steps that a name of the data looks at."""
        return 0, 0

    def shifted(self, steps: int) -> Source:
        """The same source, `steps` later."""
        raise StepError("prev and next cannot be used here")

    def call(self, name: str, args: list[Array], keywords: dict[str, Array]) -> Array:
        """A function that only a source can compute, such as a draw."""
        raise StepError(f"{name} cannot be used here")

    def predicted(self, hypothesis: str) -> Array:
        """The named hypothesis's prediction."""
        raise StepError("predicted cannot be used here")

    def reach_of_predicted(self, hypothesis: str) -> Reach:
        """The steps that this prediction looks at."""
        raise StepError("predicted cannot be used here")

    def metric(self, analysis: str, metric: str, where: dict[str, Any]) -> Array:
        """An analysis's metric at these coordinates."""
        raise StepError("only a claim can use a metric")

    def select(self, values: list[Array], reach: Reach) -> list[np.ndarray]:
        """The samples that a reduction runs over, flat."""
        return [value.reshape(-1) for value in np.broadcast_arrays(*values)]


class Scope:
    """Evaluates expressions, computing each name once.

    A name comes from the `source` or else the `definitions`. With a `parent`, it comes from the
    `definitions` or else the parent.
    """

    def __init__(
        self,
        source: Source,
        definitions: Definitions | None = None,
        parent: Scope | None = None,
    ) -> None:
        self.source, self.xp, self.parent = source, source.xp, parent
        self.definitions = definitions or {}
        self._values: dict[str, Array] = {}
        self._reaches: dict[str, Reach] = {}
        self._shifts: dict[int, Scope] = {}

    def __call__(self, expr: Expr) -> Array:
        """The expression's value (trajectory, time, ...). An error carries the text of the expression at fault."""
        try:
            with np.errstate(all="ignore"):
                return self.evaluate(expr.tree)
        except StepError as error:
            raise StepError(error.message, error.text or expr.text) from None
        except RecursionError:
            raise StepError("too many names are defined through one another", expr.text) from None

    def __getitem__(self, name: str) -> Array:
        if name not in self._values:
            self._values[name] = self.resolve(name)
        return self._values[name]

    def within(self, definitions: Definitions) -> Scope:
        """A scope with local names, which hide this one's but are not seen by them."""
        return Scope(self.source, definitions, self)

    def shifted(self, steps: int) -> Scope:
        """The same scope, `steps` later."""
        if steps not in self._shifts:
            self._shifts[steps] = (
                self.parent.shifted(steps).within(self.definitions)
                if self.parent
                else Scope(self.source.shifted(steps), self.definitions)
            )
        return self._shifts[steps]

    def number(self, value: float) -> Array:
        """A scalar that is the same for all samples: (1, 1)."""
        return self.xp.full((1, 1), value, dtype=self.xp.float64)

    def resolve(self, name: str) -> Array:
        """A name's value, worked out afresh; indexing the scope remembers it."""
        if self.parent:
            return self(self.definitions[name]) if name in self.definitions else self.parent[name]
        if (given := self.source.value(name)) is not None:
            return given
        if name in self.definitions:
            return self(self.definitions[name])
        if name == "pi":
            return self.number(math.pi)
        raise StepError(
            f'unknown name "{name}". {suggest(name, [*self.definitions, *self.source.values, "pi"])}'
        )

    def evaluate(self, node: Node) -> Array:
        """The value of a part of an expression."""
        match node.kind:
            case "number":
                return self.number(node.value)
            case "text":
                return node.value
            case "name":
                return self[node.value]
            case "operator":
                return OPERATORS[node.value](self.xp, *map(self.evaluate, node.args))
            case "index":
                return self._index(node)
            case "metric":
                analysis, metric, where = node.value
                return self.source.metric(analysis, metric, dict(where))
        return self.call(node)

    def call(self, node: Node) -> Array:
        """The value of a function call."""
        function = FUNCTIONS[node.value]
        if function.kind == "shift":
            return self.shifted(self.steps_of(node)).evaluate(node.args[0])
        if node.value == "predicted":
            return self.source.predicted(node.args[0].value)
        if node.value == "block":
            return self._block(node.args[0])
        args = [self.evaluate(arg) for arg in node.args]
        if function.apply is None:
            return self.source.call(node.value, args, {key: self.evaluate(v) for key, v in node.keywords})
        try:
            if function.kind == "pure":
                return function.apply(self.xp, *args)
            samples = self.source.select(align(*args), self._widest(node.args))
            return self.number(float(function.apply(*samples)) if len(samples[0]) else math.nan)
        except StepError as error:
            raise StepError(f"{node.value}: {error.message}") from None
        except self.xp.linalg.LinAlgError:
            raise StepError(f"{node.value}: the matrix is singular") from None

    def _block(self, rows: Node) -> Array:
        if any((part.kind, part.value) != ("operator", "list") for part in (rows, *rows.args)):
            raise StepError("write block([[A, B], [C, D]])")
        return block(self.xp, [[self.evaluate(cell) for cell in row.args] for row in rows.args])

    def _index(self, node: Node) -> Array:
        value, parts = self.evaluate(node.args[0]), node.args[1:]
        if len(parts) > value.ndim - 2:
            raise StepError(f"too many indices for {describe(value)}")
        for axis, part in reversed(list(enumerate(parts, 2))):
            if part.kind != "slice":
                value = take(self.xp, value, axis, self.evaluate(part))
                continue
            bounds = {key: whole(self.evaluate(bound), "an index") for key, bound in part.keywords}
            span = slice(bounds.get("start"), bounds.get("stop"), bounds.get("step"))
            if bounds.get("step", 1) < 1 or not range(value.shape[axis])[span]:
                raise StepError(f"this slice of {describe(value)} is empty or runs backwards")
            value = value[(slice(None),) * axis + (span,)]
        return value

    def steps_of(self, node: Node) -> int:
        """How many steps later a call of prev or next looks; below 0 for earlier."""
        steps = whole(self.evaluate(node.args[1]), "the number of steps", 0) if node.args[1:] else 1
        return steps if node.value == "next" else -steps

    def reach(self, *exprs: Expr) -> Reach:
        """How far the expressions look back and ahead, which says which samples lack a neighbour."""
        return self._widest(tuple(expr.tree for expr in exprs))

    def _widest(self, nodes: tuple[Node, ...]) -> Reach:
        reaches = [(0, 0), *map(self._reach, nodes)]
        return min(back for back, _ in reaches), max(ahead for _, ahead in reaches)

    def _reach(self, node: Node) -> Reach:
        if node.kind == "name":
            if node.value not in self.definitions:
                return self.parent._reach(node) if self.parent else self.source.reach(node.value)
            if node.value not in self._reaches:
                self._reaches[node.value] = self.reach(self.definitions[node.value])
            return self._reaches[node.value]
        if node.kind == "call":
            if node.value == "predicted":
                return self.source.reach_of_predicted(node.args[0].value)
            if FUNCTIONS[node.value].kind == "shift":
                (back, ahead), steps = self._reach(node.args[0]), self.steps_of(node)
                return back + steps, ahead + steps
        return self._widest(node.args)


def constant(expr: Expr) -> float:
    """The value of an expression that stands where a number is expected."""
    value = Scope(Source())(expr)
    if value.ndim != 2 or not np.isfinite(value).all():
        raise StepError("must be one finite number", expr.text)
    return float(value[0, 0])
