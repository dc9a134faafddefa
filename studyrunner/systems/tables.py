"""Reading the columns of a CSV or NPZ file."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studyrunner.errors import StepError
from studyrunner.spec.reading.columns import MAX_BYTES, decode, layout
from studyrunner.spec.systems import Data

_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+"  # 1,234 or 1.234.567


@dataclass(frozen=True)
class Columns:
    """`columns` hold numbers, one row for each point; `labels` say which recording a row belongs to."""

    file: str
    columns: dict[str, np.ndarray]
    labels: np.ndarray
    lines: np.ndarray | None

    def at(self, row: int) -> str:
        return f"{self.file}, " + (f"row {row}" if self.lines is None else f"line {self.lines[row]}")


def read_table(data: Data, bound: Mapping[str, str]) -> Columns:
    """The columns that `bound` names (name: header, with `#` for the trajectory column)."""
    table = _npz(data, bound) if data.path.path.suffix.lower() == ".npz" else _csv(data, bound)
    for name, values in table.columns.items():
        for row, *_ in np.argwhere(~np.isfinite(values))[:1]:
            raise StepError(
                f'{table.at(row)}: "{bound[name]}" has no value. Fill the gap, or start a new trajectory after it'
            )
    return table


def _npz(data: Data, bound: Mapping[str, str]) -> Columns:
    """Arrays are rows, as in a CSV; or, with no trajectory column, (trajectory, time, ...) if all have two axes."""
    file = data.path.path.name
    try:
        with np.load(data.path.path, allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > 4 * MAX_BYTES:
                raise StepError(f"{file} unpacks to more than the limit of {4 * MAX_BYTES:,} bytes")
            arrays = {name: archive[header] for name, header in bound.items()}
        labels = arrays.pop("#", None)
        arrays = {name: value.astype(float, casting="same_kind") for name, value in arrays.items()}
    except (ValueError, TypeError, zipfile.BadZipFile, EOFError) as error:
        raise StepError(f"{file} must hold arrays of numbers: {error}") from None
    shapes = {name: value.shape for name, value in arrays.items()}
    grids = {shape[:2] for shape in shapes.values() if len(shape) > 1}
    times = arrays.get("t", np.zeros((0, 0)))
    is_grid = labels is None and len(grids) == 1 and times.shape != next(iter(grids))[:1]
    if labels is None and len(grids) == 1 and len(set(next(iter(grids)))) == 1 and times.ndim == 1:
        raise StepError(
            f"{file}: its arrays are square, so rows could be trajectories or times. Give time both axes"
        )
    if is_grid:
        ((count, steps),) = grids
        labels = np.repeat(np.arange(count), steps)
        for name, value in arrays.items():
            if value.ndim > 1:
                arrays[name] = value.reshape(-1, *value.shape[2:])
            else:
                arrays[name] = (
                    np.tile(value, count)
                    if bound[name] == bound.get("t")
                    else np.repeat(value, steps if value.ndim else count * steps)
                )
    rows = {value.shape[:1] for value in (*arrays.values(), *([] if labels is None else [labels]))}
    if len(rows) != 1 or rows == {()} or rows == {(0,)} or any(value.ndim > 3 for value in arrays.values()):
        raise StepError(
            f"{file}: the arrays' shapes do not fit together: {', '.join(f'{bound[k]} {v}' for k, v in shapes.items())}"
        )
    return Columns(file, arrays, np.zeros(rows.pop(), int) if labels is None else labels, None)


def _csv(data: Data, bound: Mapping[str, str]) -> Columns:
    file, text = data.path.path.name, decode(data.path.path)
    found = layout(text, file)
    positions = {name: found.headers.index(header) for name, header in bound.items()}
    try:
        frame = pd.read_csv(
            io.StringIO(text, newline=None),
            sep=r"\s+" if found.separator == " " else found.separator,
            header=None,
            names=range(len(found.headers) + 1),  # one spare, to notice rows that are too long
            index_col=False,
            skiprows=found.line + 1,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            dtype={positions["#"]: str} if "#" in positions else None,
            low_memory=False,
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise StepError(
            f"{file}: its rows do not fit its header. {str(error).rpartition('error: ')[2].strip()}"
        ) from None
    frame.index += found.line + 2
    frame = frame[_is_data(frame, found.headers)]
    if frame.empty:
        raise StepError(f"{file} has no rows of data")
    for line in frame.index[frame[len(found.headers)].notna()][:1]:
        raise StepError(
            f"{file}, line {line}: more values than column names. Are commas both separators and decimal marks?"
        )
    texts = {name: frame[at] for name, at in positions.items() if name != "#"}
    decimal = data.decimal or _decimal_mark(
        file, frame.drop(columns=[positions["#"]] if "#" in positions else [])
    )
    columns = {
        name: _numbers(column, decimal, f'{file}, line {{}}: "{bound[name]}"', name == "t")
        for name, column in texts.items()
    }
    labels = frame[positions["#"]].str.strip() if "#" in positions else pd.Series(0, frame.index)
    for line in labels.index[labels.isna()][:1]:
        raise StepError(f'{file}, line {line}: "{bound["#"]}" has no value')
    return Columns(file, columns, labels.to_numpy(), frame.index.to_numpy())


def _is_data(frame: pd.DataFrame, headers: list[str]) -> pd.Series:
    """Empty rows, comments, a row of units and repeated headers are not data."""
    keep = frame.notna().any(axis=1)
    if pd.api.types.is_string_dtype(frame[0].dtype):
        first = frame[0].str.strip()
        rest_empty = frame.iloc[:, 1:].isna().all(axis=1)
        keep &= ~(first.eq("") & rest_empty) & ~(first.str.startswith("#", na=False) & rest_empty)
        keep &= ~(first.eq(headers[0]) & frame[len(headers) - 1].astype(str).str.strip().eq(headers[-1]))
        keep.iloc[0] &= not all(
            re.fullmatch(r"\s*([(\[].*[)\]]|-+|nan)\s*", str(cell)) for cell in frame.iloc[0]
        )
    return keep


def _decimal_mark(file: str, frame: pd.DataFrame) -> str:
    """Whichever mark the file uses in a way that cannot be digit grouping."""
    cells = pd.concat(
        [frame[c].dropna().iloc[:: max(1, len(frame) // 5000)].astype(str).str.strip() for c in frame]
    )
    cells = cells[cells.str.fullmatch(r"[-+\u2212]?[\d.,]+([eE][-+]?\d+)?")]
    if not cells.str.contains(",").any():
        return "."
    for mark in (",", "."):
        ends_in_mark = cells.str.contains(rf"{re.escape(mark)}\d*(?:[eE][-+]?\d+)?$")
        if (ends_in_mark & ~cells.str.fullmatch(_GROUPED.format(mark=re.escape(mark)))).any():
            return mark
    example = cells[cells.str.contains(",")].iloc[0]
    raise StepError(
        f'{file}: in {example} the comma could be a decimal mark or group digits. Say which with decimal: "," or "."'
    )


def _numbers(column: pd.Series, decimal: str, place: str, is_time: bool) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column.dtype) and (
        decimal == "." or pd.api.types.is_integer_dtype(column.dtype)
    ):
        return column.to_numpy(float)
    text = column.astype(str).str.strip().str.replace("\u2212", "-")
    other = "," if decimal == "." else "."
    if text.str.contains(other, regex=False).any():
        grouped = text.str.fullmatch(
            _GROUPED.format(mark=re.escape(other)) + rf"(?:{re.escape(decimal)}\d*)?"
        )
        stray = text.str.contains(other, regex=False) & ~grouped
        text = text.mask(grouped, text.str.replace(other, ""))
        for line in text.index[stray & (decimal == ",")][:1]:
            raise StepError(
                f'{place.format(line)} holds {column[line]}, but the file\'s decimal mark is "{decimal}"'
            )
    text = text.str.replace(decimal, ".").mask(column.isna())
    try:
        return text.to_numpy(float, na_value=np.nan)
    except ValueError:
        if (
            is_time
            and (stamps := pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)).notna().all()
        ):
            return (stamps - stamps.min()).dt.total_seconds().to_numpy()
        line = text.index[pd.to_numeric(text, errors="coerce").isna() & text.notna()][0]
        raise StepError(f'{place.format(line)} holds "{column[line]}", which is not a number') from None
