"""Finding the header of a file of recordings, and which column each of the study's names means."""

from __future__ import annotations

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from studyrunner.errors import StepError, suggest
from studyrunner.spec.fields import GIVEN, Invalid
from studyrunner.spec.systems import System

MAX_BYTES = 2_000_000_000
_HEAD = 200  # lines searched for the header
_NUMBER = re.compile(r"\s*[-+\u2212]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class Layout:
    separator: str
    line: int  # of the header, from 0
    headers: list[str]


def decode(path: Path) -> str:
    import charset_normalizer

    if path.stat().st_size > MAX_BYTES:
        raise StepError(f"{path.name} is larger than the limit of {MAX_BYTES:,} bytes")
    encodings = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
    text = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1.0).best()
    if text is None:
        raise StepError(f"{path.name} is not text. Save it as CSV or NPZ")
    return str(text).removeprefix("\ufeff")


def layout(text: str, name: str) -> Layout:
    """The header is the last line of words before the numbers start, under the separator that fits best."""
    lines = re.split("\r\n|\r|\n", text[:1_000_000], maxsplit=_HEAD)[:_HEAD]
    best: tuple[tuple[int, int], Layout] | None = None
    for separator in ("\t", ";", "|", ",", " "):
        try:
            rows = [
                next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
                for line in lines
            ]
        except csv.Error:
            continue
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        numeric = [index for index, row in enumerate(rows) if any(_NUMBER.fullmatch(cell) for cell in row)]
        if not numeric:
            continue
        width = Counter(filled[index] for index in numeric).most_common(1)[0][0]
        first = next(index for index in numeric if filled[index] == width)
        # A data frame's index column has no header, so the header may be one short.
        above = [i for i in range(first) if filled[i] >= max(1, width - 1) and i not in numeric]
        if above:
            line = next((i for i in reversed(above) if not _is_units(rows[i])), above[-1])
            score = (sum(filled[index] == width for index in numeric) * min(width, 2), filled[line] > 1)
            if best is None or score > best[0]:
                best = (
                    score,
                    Layout(separator, line, [cell.strip().lstrip("#").strip() for cell in rows[line]]),
                )
    if best is None:
        raise StepError(f"{name} needs a line of column names, and rows of numbers below it")
    return best[1]


def _is_units(row: list[str]) -> bool:
    return all(re.fullmatch(r"\s*([(\[].*[)\]]|-*)\s*", cell) for cell in row)


def headers(path: Path) -> list[str]:
    if path.suffix.lower() != ".npz":
        return [header for header in layout(decode(path), path.name).headers if header]
    try:
        with zipfile.ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    except zipfile.BadZipFile:
        raise StepError(f"{path.name} is not an NPZ file") from None


def _fold(text: str) -> str:
    return re.sub(r"\W+", "_", text.strip()).strip("_").casefold()


def bind_columns(system: System, used: Collection[str]) -> dict[str, str]:
    """Name: header, for each column that the study mentions. Case and spacing in headers do not matter.

    The names `t` and `#` stand for the time and trajectory columns.
    """
    data = system.data
    assert data
    present = headers(data.path.path)

    def find(name: str, *keys: str) -> str | None:
        matches = [h for h in present if h == name] or [h for h in present if _fold(h) == _fold(name)]
        if len(matches) > 1:
            raise Invalid(f'"{name}" could be any of the columns {", ".join(matches)}. Rename one', "path")
        if keys and not matches:
            raise Invalid(f'unknown column "{name}". {suggest(name, present)}', *keys)
        return matches[0] if matches else None

    own = {*system.definitions(), *GIVEN}
    folded = set(map(_fold, present))
    bound = {name: find(name) for name in sorted(used) if name not in own and _fold(name) in folded}
    for name, header in data.columns.items():
        # Renamings are name: header, but one written the other way round can mean only one thing.
        if find(header) is None and find(name):
            name, header = header, name
        if name in own:
            raise Invalid(f'"{name}" is taken. Choose another name', "columns", name)
        bound[name] = find(header, "columns", name)
    for name, key in (("t", "time"), ("#", "trajectory")):
        if header := getattr(data, key):
            bound[name] = find(header, key)
    return {name: header for name, header in bound.items() if header}
