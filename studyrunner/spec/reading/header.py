"""Finding the line of column names in a text file of recordings, by the columns that a study names."""

from __future__ import annotations

import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from studyrunner.errors import StepError

MAX_BYTES = 2_000_000_000
SEPARATORS = ("\t", ";", "|", ",", " ")  # a space stands for any run of white space
HEAD = 1000  # lines that are searched for the header
# LabVIEW names this column, and leaves out its cell where it is empty.
OPTIONAL_LAST = ("comment", "comments")

# A number, a date or a time of day.
_VALUE = re.compile(r"[-+\u2212]?[.,]?\d[-+\d.,:/'\sTZeEdD]*([AP]M|UTC)?")
_COMMENT_MARK = re.compile(r"^ *(#+|%+|//) *(\w+: +)?")
_UNIT = r"([pnuµμmcdkMG]?(s|m|g|A|V|N|J|W|K|T|Hz|Pa|rad)|sec|min|h|deg|°[CF]?|px|%|1|-+)(\^?-?[23]|[²³])?"
_UNITS = re.compile(rf"[(\[].*[)\]]|{_UNIT}([/*· ]{_UNIT})*")


@dataclass(frozen=True)
class Header:
    """The column names, on `line` (counted from 0). `separator` is that of the rows below."""

    line: int
    names: tuple[str, ...]
    separator: str

    @functools.cached_property
    def width(self) -> int:
        """How many cells a row must have."""
        named = [index for index, name in enumerate(self.names) if name]
        if len(named) > 1 and folded(self.names[named[-1]]) in OPTIONAL_LAST:
            return named[-1]
        return named[-1] + 1

    def fits(self, row: Sequence[str]) -> bool:
        """Whether the row has one cell for each name. Empty cells after the last do not count."""
        return len(row) >= self.width and not any(cell.strip() for cell in row[len(self.names) :])


def read_lines(path: Path) -> list[str]:
    """The lines of a text file, whatever its encoding and line ends."""
    import charset_normalizer

    if path.stat().st_size > MAX_BYTES:
        raise StepError(f"{path.name} is larger than the limit of {MAX_BYTES:,} bytes")
    encodings = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
    text = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1.0).best()
    if text is None:
        raise StepError(f"{path.name} is not text. Save it as CSV or NPZ")
    return str(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def reader(lines: Sequence[str], separator: str) -> csv.Reader:  # type: ignore[name-defined]
    """An iterator over the lines' rows of cells."""
    single_spaced = (" ".join(line.split()) for line in lines)
    return csv.reader(
        single_spaced if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )


def cells_of(line: str, separator: str) -> tuple[str, ...]:
    """One line's cells, without padding. A quote that is left open ends with the line."""
    return tuple(cell.strip() for cell in next(reader([line[: csv.field_size_limit()]], separator)))


def sample_rows(lines: Sequence[str], separator: str, count: int) -> list[tuple[str, ...]]:
    """About `count` rows that hold values, evenly spread over the lines."""
    rows = (cells_of(line, separator) for line in lines[:: max(1, len(lines) // count)])
    return [row for row in rows if any(map(is_value, row))]


def is_value(cell: str) -> bool:
    """Whether a cell is written as a number, a date or a time of day."""
    return _VALUE.fullmatch(cell) is not None


def folded(text: str) -> str:
    """The text as a name: in lower case, with _ for each run of other characters."""
    return re.sub(r"\W+", "_", text).strip("_").casefold()


def named(name: str, headers: Sequence[str]) -> list[str]:
    """The headers that a name means: as written; or else in any case and spacing; or else with a unit in brackets."""
    bare = [re.sub(r"[(\[].*[)\]]$", "", header) for header in headers]
    key = folded(name) or name
    return (
        [header for header in headers if header == name]
        or [header for header in headers if folded(header) == key]
        or [header for header, word in zip(headers, bare, strict=True) if folded(word) == key]
    )


def find_header(lines: Sequence[str], wanted: Collection[str], file: str, line: int | None = None) -> Header:
    """The line that has the most `wanted` columns, split so that each cell of the rows below has one name.

    `line` (counted from 1) says where it is, if the study does.
    """
    filled = [text for text in lines if text.strip()]
    samples = {separator: sample_rows(filled[len(filled) // 2 :], separator, 50) for separator in SEPARATORS}
    samples = {separator: rows for separator, rows in samples.items() if rows}
    starts = {separator: _start_of_data(lines[:HEAD], separator, rows) for separator, rows in samples.items()}

    def fits(header: Header) -> bool:
        rows = samples[header.separator]
        return 2 * sum(map(header.fits, rows)) > len(rows)

    def rank(header: Header, same_separator: bool) -> tuple[int, bool, bool, bool, bool]:
        found = sum(bool(named(name, header.names)) for name in wanted)
        is_above_data = header.line < starts[header.separator]
        return found, fits(header), is_above_data, same_separator, header.width > 1

    if line is None:
        searched = [index for index in range(min(HEAD, len(lines))) if _has_words(lines[index])]
        searched = [index for index in searched if not _is_units(lines, index, samples)]
    else:
        searched = [line - 1] if line <= len(lines) else []
    ranked = [
        (rank(header, same_separator), header)
        for index in searched
        for header, same_separator in _readings(lines[index], index, samples)
    ]
    if not ranked:
        where = f" on line {line}" if line else ""
        raise StepError(f"{file} needs a line of column names{where}, and rows of numbers below it")
    best = max(score for score, _ in ranked)
    header = _choose([header for score, header in ranked if score == best], lines, wanted, file)
    if not fits(header):
        count = Counter(map(len, samples[header.separator])).most_common(1)[0][0]
        raise StepError(
            f"{file}, line {header.line + 1}: this names {header.width} columns ({', '.join(header.names)}), "
            f"but the rows have {count} cells. Give each column one name, and quote any name or number "
            "that holds the separator"
        )
    return header


def _start_of_data(lines: Sequence[str], separator: str, sample: Sequence[Sequence[str]]) -> int:
    """The first of three lines in a row that have their values where most rows do."""
    usual = Counter(tuple(map(is_value, row)) for row in sample).most_common(1)[0][0]
    run = 0
    for index, line in enumerate(lines):
        run = run + 1 if tuple(map(is_value, cells_of(line, separator))) == usual else 0
        if run == 3:
            return index - 2
    return len(lines)


def _readings(text: str, line: int, separators: Collection[str]) -> Iterator[tuple[Header, bool]]:
    """Each way to take a line as the header, and whether its own separator is that of the rows.

    They may differ: np.savetxt writes its header as it is given, after a #.
    """
    bare = _COMMENT_MARK.sub("", text)
    forms = [bare] if bare == text else [bare, bare.lstrip()]
    for form, own in itertools.product(forms, SEPARATORS):
        # Between spaces, a unit in brackets belongs to the name before it.
        names = cells_of(re.sub(r"(?<=\w)\s+(?=[(\[])", "", form) if own == " " else form, own)
        if any(names):
            yield from ((Header(line, names, separator), own == separator) for separator in separators)


def _has_words(line: str) -> bool:
    """Whether it has letters other than those of exponents and dates."""
    return any(map(str.isalpha, re.sub(r"(?<=\d)[eETZ]", "", line)))


def _is_units(lines: Sequence[str], index: int, separators: Collection[str]) -> bool:
    """Whether the line is mostly units, under a line with a word for each of them."""
    if index == 0:
        return False
    for separator in separators:
        above, own = (
            cells_of(_COMMENT_MARK.sub("", line), separator) for line in lines[index - 1 : index + 1]
        )
        filled, words = (
            [cell for cell in own if cell],
            [cell for cell in above if cell and not is_value(cell)],
        )
        mostly_units = 2 * sum(bool(_UNITS.fullmatch(cell)) for cell in filled) > len(filled)
        if mostly_units and len(own) > 1 and len(words) >= max(2, len(filled)):
            return True
    return False


def _choose(tied: Sequence[Header], lines: Sequence[str], wanted: Collection[str], file: str) -> Header:
    """Of lines that suit equally, the one nearest the data, unless another could as well be meant and puts
    the columns elsewhere. A header that is repeated counts where it first is."""
    distinct: dict[tuple[str, ...], Header] = {}
    for header in tied:
        distinct.setdefault(header.names, header)
    chosen = max(distinct.values(), key=lambda header: (header.line, header.width))

    def positions(header: Header) -> list[list[int]]:
        return [[header.names.index(match) for match in named(name, header.names)] for name in wanted]

    def is_comment(header: Header) -> bool:
        return _COMMENT_MARK.match(lines[header.line]) is not None

    for other in distinct.values():
        if positions(other) == positions(chosen):
            continue
        if other.line == chosen.line and is_comment(chosen):
            raise StepError(
                f"{file}, line {chosen.line + 1}: its first mark could begin a comment or name a column. "
                "Remove it, or write a name in its place"
            )
        if other.line == chosen.line - 1 or (is_comment(chosen) and not is_comment(other)):
            raise StepError(
                f"{file}: the column names could be on line {other.line + 1} or on line {chosen.line + 1}. "
                f"Say which, as in header: {other.line + 1}"
            )
    return chosen
