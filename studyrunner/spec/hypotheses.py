"""The declaration of a hypothesis."""

from __future__ import annotations

from typing import Self

from pydantic import model_validator

from studyrunner.expr import Expr
from studyrunner.spec.fields import Definitions, Expression, Invalid, Spec, Text, option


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
