"""Drawing a split's trajectories."""

from __future__ import annotations

import graphlib
from dataclasses import replace

import numpy as np

from studyrunner.errors import StepError
from studyrunner.expr import Scope
from studyrunner.spec.systems import System
from studyrunner.systems.draws import Draws
from studyrunner.systems.dynamics import stepper_for
from studyrunner.systems.integrate import Stuck
from studyrunner.systems.layout import Values
from studyrunner.systems.trajectories import Trajectories, stream

MAX_BYTES = 8e9  # of one split


def simulate(name: str, system: System, split: str, count: int | None = None) -> Trajectories:
    """The split of the system called `name`; or `count` trajectories like it."""
    count, steps = count or system.splits[split].trajectories, system.steps
    assert count and steps
    keys = (system.seed, name, split)
    constants, state, inputs = _draw(system, split, count, steps, keys)
    _check_size(system.splits[split].trajectories or count, steps, state | inputs)
    drawn = {
        key: _spread(constants[key], count, 1)[:, 0] for key, e in system.constants(split).items() if e.draws
    }
    data = Trajectories(system, split, np.full(count, steps), drawn, {})
    series = inputs | (_evolve(data, constants, state, inputs, steps) if state else {})
    flat = {key: _spread(value, count, steps).reshape(-1, *value.shape[2:]) for key, value in series.items()}
    return replace(data, series=flat).observed(stream(*keys, "observation noise"))


def _check_size(count: int, steps: int, values: Values) -> None:
    if (size := 16 * count * steps * sum(value[0, 0].size for value in values.values())) > MAX_BYTES:
        raise StepError(f"this split would take {size / 1e9:.0f} GB; the limit is {MAX_BYTES / 1e9:.0f} GB")


def _spread(value: np.ndarray, count: int, steps: int) -> np.ndarray:
    return np.broadcast_to(value, (count, steps, *value.shape[2:])).copy()


def _draw(
    system: System, split: str, count: int, steps: int, keys: tuple[int | str, ...]
) -> tuple[Values, Values, Values]:
    """The constants, the initial state and the inputs. Each name has its own stream, so adding one
    parameter leaves the others' draws alone."""
    source = Draws()
    definitions = system.definitions(split) | system.state
    values: Values = {}
    graph = {name: expr.names for name, expr in definitions.items()} | {"t": ("dt",)}
    for name in graphlib.TopologicalSorter(graph).static_order():
        if name not in (*system.constants(), *system.state, *system.inputs):
            continue
        length = steps if name in system.inputs else 1
        source.batch, source.stream = (count, length), stream(*keys, name)
        step = np.arange(length, dtype=float)[None]
        clock = {"step": step, "t": step * values.get("dt", np.nan)}
        source.values = clock | {key: value[:, :length] for key, value in values.items()}
        values[name] = Scope(source, definitions)(definitions[name])
        if not np.isfinite(values[name]).all():
            raise StepError(f"{name} is not a finite number in every trajectory", definitions[name].text)
        if name == "dt" and (values[name].ndim > 2 or (values[name] <= 0).any()):
            raise StepError("dt must be a scalar above 0", definitions[name].text)
    constants, state, inputs = (
        {name: values[name] for name in names} for names in (system.constants(), system.state, system.inputs)
    )
    return constants, state, inputs


def _evolve(data: Trajectories, constants: Values, state: Values, inputs: Values, steps: int) -> Values:
    """The state at every point, each name as (trajectory, step, ...)."""
    state = {name: _spread(value, len(data), 1) for name, value in state.items()}
    history = {name: _spread(value, len(data), steps) for name, value in state.items()}
    initial = replace(data, constants=data.constants | {name: value[:, 0] for name, value in state.items()})
    stepper, dt = stepper_for(data.system, constants), constants["dt"]
    count = max(1, steps - 1) if stepper.runs_ahead else 1
    try:
        for step in range(0, steps - 1, count):
            now = {name: value[:, min(step, value.shape[1] - 1), None] for name, value in inputs.items()}
            with np.errstate(all="ignore"):
                state = stepper(state, now | {"step": np.full((1, 1), float(step)), "t": step * dt}, count)
            _check_finite(state, (step + 1) * dt)
            for name, value in state.items():
                history[name][:, step + 1 : step + 1 + count] = value
    except Stuck as stuck:
        raise stuck.error(initial.describe(stuck.row)) from None
    return history


def _check_finite(state: Values, t: np.ndarray) -> None:
    for name, value in state.items():
        if not np.isfinite(value).all():
            row = np.argwhere(~np.isfinite(value))[0, 0]
            raise Stuck(row, t[min(row, len(t) - 1), 0], f"{name} is not finite")
