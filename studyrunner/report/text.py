"""Numbers and the user's text, written for each medium so that text stays text."""

from __future__ import annotations

import csv
import io
import math
import re

from studyrunner.errors import printable
from studyrunner.results.records import ClaimResult, Estimate, Table

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "²": r"\textsuperscript{2}", "[": "{[}", "]": "{]}", "\n": " ",
}  # fmt: skip


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "undefined"
    text = f"{value:.{digits}g}" if not 10**digits <= abs(value) < 1e6 else f"{value:.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{digits - 1}e}" if 0 < abs(value) < 1e-3 else text)


def _digits(estimate: Estimate) -> int:
    """Three significant digits, or more where the interval is too narrow to show in three."""
    if not estimate.ci or not estimate.value or estimate.ci[0] == estimate.ci[1]:
        return 3
    return min(6, max(3, math.ceil(math.log10(abs(estimate.value) / (estimate.ci[1] - estimate.ci[0]))) + 1))


def value(estimate: Estimate) -> str:
    return number(estimate.value, _digits(estimate))


def interval(estimate: Estimate) -> str:
    if not estimate.ci or estimate.ci[0] == estimate.ci[1]:
        return ""
    low, high = (number(end, _digits(estimate)) for end in estimate.ci)
    return f"[{low}, {high}]" + " this model only" * (estimate.interval == "this model only")


def bounds(claim: ClaimResult) -> str:
    low, high = claim.bounds
    return f"below {high:g}" if low is None else f"above {low:g}" if high is None else f"{low:g} to {high:g}"


def status(claim: ClaimResult) -> str:
    return (
        f"provisional: {'holds' if claim.holds else 'fails'}"
        if claim.status == "provisional"
        else claim.status
    )


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-").lower()[:60] or "x"


def markdown(text: object) -> str:
    flat = " ".join(printable(text).split())
    flat = re.sub(r"[\\`*\[\]<>|$#&~]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)", r"\\\g<0>", flat)
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", flat)


def markdown_code(text: object) -> str:
    """A code span, for a table's cell."""
    flat = " ".join(printable(text).split()).replace("|", "\\|")
    ticks = "`" * (max(map(len, re.findall("`+", flat)), default=0) + 1)
    return f"{ticks}{' ' * (len(ticks) > 1)}{flat}{' ' * (len(ticks) > 1)}{ticks}" if flat else ""


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return (
        f"'{text}"
        if re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text)
        else text
    )


def as_csv(table: Table) -> str:
    """A column of estimates becomes three: the value, and its interval's ends."""
    numeric = [any(isinstance(row[i], Estimate) for row in table.rows) for i in range(len(table.columns))]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(
        _inert(name + end)
        for name, n in zip(table.columns, numeric, strict=True)
        for end in ("", " low", " high")[: 1 + 2 * n]
    )
    for row in table.rows:
        cells = (
            (c.value, *(c.ci or (None, None))) if isinstance(c, Estimate) else (_inert(c), None, None)
            for c in row
        )
        writer.writerow(part for cell, n in zip(cells, numeric, strict=True) for part in cell[: 1 + 2 * n])
    return out.getvalue()


def as_latex(table: Table) -> str:
    """A tabular for the booktabs package."""

    def row(cells: list[str | Estimate] | list[str]) -> str:
        texts = (
            f"{value(cell)} {interval(cell)}".strip() if isinstance(cell, Estimate) else cell
            for cell in cells
        )
        return " & ".join(text.translate(str.maketrans(_LATEX)) for text in texts) + r" \\"

    body = [r"\toprule", row(table.columns), r"\midrule", *map(row, table.rows), r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}", *body, r"\end{tabular}", ""])
