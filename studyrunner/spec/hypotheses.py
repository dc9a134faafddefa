"""The declaration of a hypothesis."""

from __future__ import annotations

from collections.abc import Collection
from typing import Self

from pydantic import model_validator

from studyrunner.expr import Expr, parse
from studyrunner.spec.fields import Definitions, Expression, Invalid, Spec, Text, option
from studyrunner.spec.systems import System, closure


class Hypothesis(Spec):
    """A candidate algorithm."""

    title: Text = option("", "A heading for the report.")
    text: Text = option("", "A paragraph for the report.")
    system: Text = option("", "Apply it only to this system's models.")
    define: Definitions = option({}, "Local names that are not themselves looked for.")
    intermediates: Definitions = option({}, "What the algorithm would have to compute.")
    predicts: Expression | None = option(None, "Its next observation.")
    linear_map: list[Expression] = option([], "Its matrix for each lag, newest first.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.intermediates or self.predicts or self.linear_map):
            raise Invalid("needs intermediates, predicts or linear_map")
        for name in self.define.keys() & self.intermediates.keys():
            raise Invalid("is also an intermediate", "define", name)
        return self

    @property
    def local(self) -> dict[str, Expr]:
        return self.define | self.intermediates

    @property
    def read(self) -> list[str]:
        """The names under which `predicts` uses the intermediates: their own, or the one that they stand for."""
        used = closure(filter(None, [self.predicts]), self.local)
        return sorted(used & {name for own, expr in self.intermediates.items() for name in (own, expr.text)})

    def sources(self, system: System) -> set[str]:
        """Every name behind its intermediates and its prediction, down to the draws and the state."""
        local = closure((expr for _, expr in self.expressions()), self.local) - self.local.keys()
        derived = {
            name: expr
            for name, expr in system.definitions().items()
            if not expr.draws and parse(name) not in system.observed
        }
        return closure(map(parse, local), derived)

    def inferred(self, system: System, drawn: Collection[str]) -> bool:
        """Whether it uses anything that a model is not shown: a drawn parameter, an input or the time."""
        shown = {expr.text for expr in system.observed}
        return bool((self.sources(system) - shown) & {*drawn, *system.inputs, "t", "step"})
