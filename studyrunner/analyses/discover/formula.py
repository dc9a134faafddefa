"""A formula that the search found, and its text."""

from __future__ import annotations

import re

import numpy as np

from studyrunner.grouping import grouped
from studyrunner.results.figures import Record

DIGITS = 5  # of a printed coefficient, at least


class Formula(Record):
    """`coefficients` are (output, term). A term that `is_vector` gives each output its own entry.

    `entangled` names the terms of a best fit that the data could not tell from other formulas. Where no
    other formula then followed the model, it is not `identified`.
    """

    terms: list[str]
    is_vector: list[bool]
    coefficients: list[list[float]]
    digits: int = DIGITS
    entangled: list[str] = []
    identified: bool = True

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
                parts.append(f"{value:.{self.digits}g}")
            elif value:
                parts.append(f"{value:.{self.digits}g} * {factor}{index if is_vector else ''}")
        return " + ".join(parts).replace(" + -", " - ") or "0"


def consensus(formulas: list[Formula]) -> tuple[Formula, int]:
    """The formula to show for these seeds, and how many of them have all of its terms.

    It has the terms and signs that differ least from all the seeds', and the mean coefficients of the seeds
    with just those. It is not identified unless half of the seeds identify a formula.
    """
    found = [formula for formula in formulas if formula.identified]
    if 2 * len(found) < len(formulas):
        return next(formula for formula in formulas if not formula.identified), len(formulas) - len(found)
    # Seeds can differ in their default terms, where one barely adds anything to the others.
    found = max(grouped(found, lambda formula: tuple(formula.terms)), key=len)
    coefficients = np.array([formula.coefficients for formula in found])  # (seed, output, term)
    signs = np.sign(coefficients)
    central = int(np.argmin([np.abs(signs - own).sum() for own in signs]))
    same, used = signs == signs[central], signs[central] != 0
    mean = coefficients[same.all((1, 2))].mean(0)
    having = same[:, used].all(1) if used.any() else same.all((1, 2))
    return found[central].model_copy(update={"coefficients": mean.tolist()}), int(having.sum())
