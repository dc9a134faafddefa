"""A formula that the search found, and its text."""

from __future__ import annotations

import re

import numpy as np

from studyrunner.results.figures import Record


class Formula(Record):
    """`coefficients` are (output, term). A term that `is_vector` gives each output its own entry.

    `entangled` names the terms of a best fit that the data could not tell from other formulas. Where no
    other formula then followed the model, it is not `identified`.
    """

    terms: list[str]
    is_vector: list[bool]
    coefficients: list[list[float]]
    entangled: list[str] = []
    identified: bool = True

    @property
    def selected(self) -> tuple[bool, ...]:
        """Whether each coefficient is in use, output after output."""
        return tuple(value != 0 for row in self.coefficients for value in row)

    def text(self) -> str:
        """As an expression of the study language."""
        if all(self.is_vector) or len(self.coefficients) == 1:
            return self._sum(self.coefficients[0], "")
        return f"[{', '.join(self._sum(row, f'[{entry}]') for entry, row in enumerate(self.coefficients))}]"

    def _sum(self, coefficients: list[float], index: str) -> str:
        parts = []
        for term, is_vector, value in zip(self.terms, self.is_vector, coefficients, strict=True):
            factor = term if re.fullmatch(r"\w+(\([\w, ]*\)|\[\d+\])?", term) else f"({term})"
            if value and term == "1":
                parts.append(f"{value:.5g}")
            elif value:
                parts.append(f"{value:.5g} * {factor}{index if is_vector else ''}")
        return " + ".join(parts).replace(" + -", " - ") or "0"


def mean_formula(formulas: list[Formula]) -> Formula:
    """The formula with the mean coefficients of these, which have the same terms."""
    mean = np.mean([formula.coefficients for formula in formulas], 0)
    return formulas[0].model_copy(update={"coefficients": mean.tolist()})
