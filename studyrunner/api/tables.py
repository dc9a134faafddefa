"""A data frame or a dict of arrays as an NPZ file, which is then read like any other recordings."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def write_table(table: Any, path: Path) -> None:
    """Equal tables give equal bytes. Raises ValueError, with a message for the user, if it is not a table."""
    columns = _columns(table)
    with zipfile.ZipFile(path, "w") as archive:
        for name in sorted(columns):
            try:
                values = _array(columns[name])
            except (ValueError, TypeError) as error:
                raise ValueError(f'"{name}" is not an array of one shape: {error}') from None
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values, order="C"), allow_pickle=False)


def _columns(table: Any) -> dict[str, Any]:
    if isinstance(table, pd.DataFrame):
        # An index with a name, or of times, is a column too.
        levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
        indexes = [(one.name or "index", one) for one in levels if one.name or one.dtype.kind in "mM"]
        pairs = [*table.items(), *((name, one) for name, one in indexes if name not in table.columns)]
    elif isinstance(table, Mapping):
        pairs = list(table.items())
    else:
        raise ValueError(f"give a pandas data frame, or a dict of arrays by name, not {type(table).__name__}")
    names = [str(name) for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f'two columns are called "{repeated[0]}". Rename one')
    return {str(name): values for name, values in pairs}


def _array(values: Any) -> np.ndarray:
    """Numbers with NaN where one is missing, or text. Dates become seconds since the earliest."""
    if hasattr(values, "detach"):  # a tensor, perhaps on a GPU or of a type that NumPy lacks
        values = values.detach().cpu()
        return (values.double() if values.is_floating_point() else values).numpy()
    if np.ma.is_masked(values):
        return values.astype(float).filled(np.nan)
    if isinstance(getattr(values, "dtype", None), pd.DatetimeTZDtype):
        values = pd.DatetimeIndex(values).tz_convert(None)
    array = np.asarray(values)
    if array.dtype.kind == "M":
        array = array - np.nanmin(array)
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    return _from_objects(array) if array.dtype.kind == "O" else array


def _from_objects(array: np.ndarray) -> np.ndarray:
    if array.size and np.ndim(array.flat[0]):  # a column with a vector in each row
        return np.stack([_array(cell) for cell in array])
    missing = pd.isna(array)
    if pd.api.types.infer_dtype(array.ravel()) in (
        "integer",
        "floating",
        "mixed-integer-float",
        "decimal",
        "boolean",
    ):
        return np.where(missing, np.nan, array).astype(float)
    return np.where(missing, "", array).astype(str)
