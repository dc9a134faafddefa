"""From a table of recordings to the evenly spaced trajectories of one split."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from studyrunner.errors import StepError
from studyrunner.spec.systems import System
from studyrunner.systems.tables import Columns, read_table
from studyrunner.systems.trajectories import Trajectories, stream

UNEVEN = 0.05  # times may be off an even grid by this share of a step, which allows for rounding
BLOCKS = 60  # that one long recording is cut into, at most


def recorded(name: str, system: System, split: str, bound: Mapping[str, str], context: int) -> Trajectories:
    """`context` is the longest of the system's models, and is how far apart blocks are cut."""
    assert system.data
    table = read_table(system.data, bound)
    codes = _codes(table.labels)
    order = (
        np.lexsort((table.columns["t"], codes)) if "t" in table.columns else np.argsort(codes, kind="stable")
    )
    data = Trajectories(
        system, split, np.bincount(codes), {}, {key: v[order] for key, v in table.columns.items()}
    )
    if "t" in data.series:
        data = replace(data, constants={"dt": _spacing(data, table, order)})
    data = _with_constants(_blocks(data, context) if len(data) == 1 else data)
    rows = _members(name, data)
    points = np.repeat(np.isin(np.arange(len(data)), rows), data.lengths)
    constants = {key: value[rows] for key, value in data.constants.items()}
    part = Trajectories(
        system, split, data.lengths[rows], constants, {key: v[points] for key, v in data.series.items()}
    )
    return part.observed(stream(system.seed, name, split, "observation noise"))


def _codes(labels: np.ndarray) -> np.ndarray:
    """Recordings are numbered in the order of their labels, so the order of rows does not matter."""
    codes, names = pd.factorize(labels, sort=True)
    numbers = pd.to_numeric(pd.Series(names), errors="coerce")
    return (
        np.argsort(np.argsort(numbers.to_numpy(), kind="stable"))[codes] if numbers.notna().all() else codes
    )


def _spacing(data: Trajectories, table: Columns, order: np.ndarray) -> np.ndarray:
    times, first, lengths = data.series["t"], data.offsets, data.lengths
    if times.ndim > 1:
        raise StepError(f"{table.file}: time must be one number in each row")
    dt = (times[first + lengths - 1] - times[first]) / np.maximum(lengths - 1, 1)
    rows, steps = data.runs(1)
    gaps = np.diff(times, prepend=np.nan)
    for point in np.flatnonzero((steps > 0) & (gaps == 0))[:1]:
        hint = (
            ""
            if len(data) > 1
            else " If the file holds several recordings, name their column with trajectory:"
        )
        raise StepError(f"{table.at(order[point])}: the time {times[point]:.10g} is repeated.{hint}")
    for row in rows[np.abs(times - times[first][rows] - steps * dt[rows]) > UNEVEN * dt[rows]][:1]:
        own = gaps[first[row] + 1 : first[row] + lengths[row]]
        point = first[row] + 1 + np.argmax(np.abs(own - np.median(own)))
        raise StepError(
            f"{table.at(order[point])}: the time steps are uneven: {gaps[point]:.6g} here, but usually "
            f"{np.median(own):.6g}. Resample, start a new trajectory at each gap, or, if the times are "
            "only rounded, leave time out and give dt"
        )
    return dt


def _blocks(data: Trajectories, context: int) -> Trajectories:
    total = int(data.lengths[0])
    count = min(BLOCKS, total // (4 * (context + 1)))
    if count < 2:
        raise StepError(
            f"one recording of {total} points is too short to cut into blocks for a context of {context}"
        )
    length = total // count - context
    points = (np.arange(count)[:, None] * (total // count) + np.arange(length)).ravel()
    constants = {name: np.repeat(value, count, 0) for name, value in data.constants.items()}
    return replace(
        data,
        lengths=np.full(count, length),
        constants=constants,
        series={k: v[points] for k, v in data.series.items()},
    )


def _with_constants(data: Trajectories) -> Trajectories:
    """A column that never changes within a recording is one of its parameters."""
    starts = {name: value[data.offsets] for name, value in data.series.items()}
    fixed = {k: v for k, v in starts.items() if (np.repeat(v, data.lengths, 0) == data.series[k]).all()}
    return replace(
        data,
        constants=data.constants | fixed,
        series={k: v for k, v in data.series.items() if k not in fixed},
    )


def _members(name: str, data: Trajectories) -> np.ndarray:
    """The split's recordings. Those that a `where` takes are set aside before the fractions share the rest."""
    system, everyone = data.system, np.arange(len(data))
    scope = data.scope(everyone, np.zeros((len(data), 1), int))
    members = {}
    for split, spec in system.splits.items():
        if spec.where:
            if (test := scope(spec.where)).ndim != 2:
                raise StepError("a split's where must be one test, not a vector", spec.where.text)
            members[split] = everyone[np.broadcast_to(test, (len(data), 1))[:, 0] != 0]
    for split, rows in members.items():
        if split != "train" and np.isin(rows, members.get("train", [])).any():
            raise StepError(
                f"the splits train and {split} share recordings, so {split} would not be held out"
            )
    rest = stream(system.seed, name, "splits").permutation(
        np.setdiff1d(everyone, np.concatenate([[], *members.values()]))
    )
    shares = {split: spec.fraction for split, spec in system.splits.items() if spec.fraction}
    ends = np.round(np.cumsum(list(shares.values())) * len(rest)).astype(int)
    members |= dict(zip(shares, np.split(rest, ends), strict=False))
    if not len(members[data.split]):
        raise StepError(f"the split {data.split} gets none of the {len(data)} recordings")
    return np.sort(members[data.split])
