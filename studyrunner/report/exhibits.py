"""Numbered figures and tables, as a page shows them. Reports, diffs and comparisons all use these."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from studyrunner.grouping import grouped
from studyrunner.report import text
from studyrunner.report.drawing.tiles import Job
from studyrunner.report.words import Words
from studyrunner.results.figures import Figure
from studyrunner.results.records import Estimate, Table

Kind = Literal["text", "strong", "name", "finding", "code", "math", "number", "status", "mark"]
WIDTHS = (24, 32, 42, 54, 63)  # ems: the steps at which a page stacks a table that no longer fits
_EM = 0.6  # of a character, in a wide font


@dataclass
class Span:
    """A table's cell, or part of a sentence.

    A `name` is a hypothesis's, and a `finding` that of one which the sentence is about. `detail` is smaller text that follows, such as an interval. `tone` names the colour of a status or a
    mark, and `hint` spells a mark out. `anchor` lets links lead here.
    """

    text: str
    kind: Kind = "text"
    href: str = ""
    detail: str = ""
    tone: str = ""
    hint: str = ""
    anchor: str = ""
    is_repeat: bool = False  # whether it only repeats the cell above

    @classmethod
    def of(cls, estimate: Estimate) -> Span:
        """A value with its interval, or with the reason why it has none."""
        detail = text.interval(estimate) if estimate.value is not None else estimate.reason
        return cls(text.value(estimate), "number", detail=detail or "")

    @classmethod
    def status(cls, name: str, href: str = "") -> Span:
        """A claim's status or a verdict, as a badge."""
        return cls(name.replace("_", " "), "status", href, tone=name.replace(":", ""))

    @property
    def classes(self) -> str:
        """Those of its cell in HTML. A `long` one has a line to itself when its table is stacked."""
        is_long = self.kind == "math" or max(len(self.text), len(self.detail) - 12) > 28
        if is_long:
            return "long"
        return self.kind if self.kind in ("number", "mark") else ""

    @property
    def least_width(self) -> float:
        """The characters of its widest part that cannot break."""
        if self.kind == "math":
            return min(len(self.text), 26)
        if self.kind == "status":
            return len(self.text) + 2
        words = [*self.text.split(), *self.detail.split()]
        interval = self.detail.partition("]")[0] if self.detail.startswith("[") else ""
        return max(0.85 * len(interval), min(len(self.text) / 3, 24), *map(len, words), 0)


Sentence = list[Span]


@dataclass
class ShownFigure:
    """A figure in words. `name` is that of its files, and `problem` says why it could not be drawn, if so."""

    name: str
    number: int
    figure: Figure
    problem: str = ""

    @property
    def anchor(self) -> str:
        """Where links to it lead."""
        return f"figure-{self.name}"


@dataclass
class ShownTable:
    """A table: `table` is what its files hold, and `headers`, `rows` and `caption` what a page shows."""

    name: str
    number: int
    table: Table
    title: str
    caption: str
    glosses: list[tuple[str, str]]  # what its terms mean
    headers: list[str]
    rows: list[list[Span]]
    unfolded: int = 24  # the rows beyond which a screen shows only the first few, until asked
    keeps_all_rows: bool = False  # whether a page must show every row, however many
    above_headers: tuple[int, str] | None = None  # a header over the columns from this one on

    @property
    def anchor(self) -> str:
        """Where links to it lead."""
        return f"table-{self.name}"

    def first(self, count: int) -> list[list[Span]]:
        """The first rows, and those after them that a link leads to."""
        if self.keeps_all_rows:
            return self.rows
        return [row for index, row in enumerate(self.rows) if index < count or any(c.anchor for c in row)]

    def merge_heads(self) -> None:
        """Show a row's first cell only where it differs from the one above."""
        for run in grouped(self.rows, lambda row: row[0].text):
            for row in run[1:]:
                row[0].is_repeat = True

    @property
    def short_headers(self) -> list[str]:
        """The headers, without what the header above them says."""
        prefix = f"{self.above_headers[1]} = " if self.above_headers else ""
        return [header.removeprefix(prefix) for header in self.headers]

    @property
    def width(self) -> int:
        """The step of WIDTHS that it needs to stand unstacked; 0 if it is wider than any page."""
        columns = zip(map(Span, self.short_headers), *self.rows[:400], strict=True)
        needed = sum(_EM * max(cell.least_width for cell in column) + 0.9 for column in columns)
        return next((width for width in WIDTHS if needed <= width), 0)


def distinct(headers: Sequence[str]) -> list[str]:
    """Headers of which none repeats: one such as `published` says which column it stands beside."""
    result: list[str] = []
    beside = ""
    for header in headers:
        is_repeated = headers.count(header) > 1
        wanted = f"{beside}, {header}" if is_repeated and beside else header
        beside = beside if is_repeated else header
        copy, unique = 1, wanted
        while unique in result:
            copy += 1
            unique = f"{wanted} ({copy})"
        result.append(unique)
    return result


def _cell(value: str | Estimate, words: Words, kind: Kind) -> Span:
    if isinstance(value, Estimate):
        return Span.of(value)
    if kind != "text":
        return Span(value, kind)
    return Span(value, "number") if text.is_number(value) else Span(words.name(value))


@dataclass
class Exhibits:
    """A page's figures and tables, numbered in the order in which they are added."""

    figures: list[ShownFigure] = field(default_factory=list)
    tables: list[ShownTable] = field(default_factory=list)
    _taken: set[tuple[str, str]] = field(default_factory=set)

    def unique(self, kind: str, name: str) -> str:
        """The name, lengthened if something else of this kind has it."""
        while (kind, name) in self._taken:
            name += "_"
        self._taken.add((kind, name))
        return name

    def figure(self, name: str, figure: Figure, words: Words) -> ShownFigure:
        """Add a figure, and return it as it is shown."""
        self.figures.append(
            ShownFigure(self.unique("figure", name), len(self.figures) + 1, words.figure(figure))
        )
        return self.figures[-1]

    def table(self, name: str, table: Table, words: Words, code: Kind = "code") -> ShownTable:
        """Add a table, and return it as it is shown, for the caller to link its cells.

        `code` says how to show the columns that hold expressions.
        """
        rows = [
            [_cell(value, words, code if index in table.code else "text") for index, value in enumerate(row)]
            for row in table.rows
        ]
        if table.rows and 0 not in table.code and all(isinstance(row[0], str) for row in table.rows):
            for row, head in zip(rows, words.series([str(row[0]) for row in table.rows]), strict=True):
                row[0].text = head
        caption, glosses = words.caption(table.caption, table.columns)
        shown = ShownTable(
            name=self.unique("table", name),
            number=len(self.tables) + 1,
            table=table,
            title=words.name(table.title),
            caption=caption,
            glosses=glosses,
            headers=distinct([words.heading(column) for column in table.columns]),
            rows=rows,
        )
        self.tables.append(shown)
        return shown

    def jobs(self, tones: Sequence[str], formats: Sequence[str] = ()) -> Mapping[str, Job]:
        """What to draw, by name. Each of `tones` keeps one colour throughout, by its place among them."""
        jobs = {}
        for shown in self.figures:
            used = {series.tone for panel in shown.figure.panels for series in panel.series}
            palette = {tone: place for place, tone in enumerate(tones) if tone in used}
            jobs[shown.name] = Job(shown.figure, palette, ("png", *formats))
        return jobs
