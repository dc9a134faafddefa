"""One step of each kind of dynamics."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from studyrunner.errors import StepError
from studyrunner.expr import Expr, Scope, Source
from studyrunner.expr.functions import OPERATORS, describe, entries, expm
from studyrunner.spec.systems import System, closure
from studyrunner.systems.integrate import integrate
from studyrunner.systems.solvers import Derivative

Values = dict[str, np.ndarray]  # each (trajectory, time, ...), where either axis may have length 1


class Stepper:
    """Steps states under given constants (parameters and dt), which must all be there."""

    def __init__(self, system: System, constants: Values) -> None:
        self.system, self.constants = system, constants
        self.transition: np.ndarray | None = None

    @property
    def runs_ahead(self) -> bool:
        """Whether it can take many steps in one call: an ODE with nothing that changes from step to step."""
        system = self.system
        return bool(system.ode) and not closure(system.ode.values(), system.quantities) & {
            "step",
            *system.inputs,
        }

    def __call__(self, state: Values, now: Values, count: int = 1) -> Values:
        """The next state, or the next `count` along the time axis. `now` holds t, step and the inputs."""
        system = self.system
        scope = Scope(Source(self.constants | now | state), system.quantities)
        if system.ode:
            return self._ode(state, self.constants | now, count)
        if system.linear:
            return self._linear(system.linear, state, scope)
        if system.dynamics:
            new = system.dynamics.module().advance(system.dynamics, state, scope)
            return {
                name: _fitted(np.asarray(new[name], float), value, name, "") for name, value in state.items()
            }
        return {name: _fitted(scope(rule), state[name], name, rule.text) for name, rule in system.map.items()}

    def _linear(self, matrix: Expr, state: Values, scope: Scope) -> Values:
        vector = entries(np, *state.values())
        if self.transition is None or closure([matrix], self.system.quantities) & {
            "step",
            *self.system.inputs,
        }:
            if (a := scope(matrix)).shape[2:] != (size := vector.shape[2], size):
                raise StepError(
                    f"the state has {size} entries, so this must be {size} x {size}, not {describe(a)}",
                    matrix.text,
                )
            self.transition = expm(np, OPERATORS["*"](np, a, scope["dt"]))
        return _parts(OPERATORS["@"](np, self.transition, vector), state)

    def _ode(self, state: Values, given: Values, count: int) -> Values:
        system = self.system
        batch = np.broadcast_shapes(*(value.shape[:2] for value in (given | state).values()))

        def flat(value: np.ndarray) -> np.ndarray:
            return np.broadcast_to(value, (*batch, *value.shape[2:])).reshape(-1, 1, *value.shape[2:])

        needed = closure(system.ode.values(), system.quantities) & given.keys()
        shared = {name: given[name] for name in needed if given[name].shape[:2] == (1, 1)}
        own = {name: flat(given[name]) for name in needed - shared.keys()}

        def bind(rows: np.ndarray) -> Derivative:
            fixed = shared | {name: value[rows] for name, value in own.items()}

            def derivative(t: np.ndarray, y: np.ndarray) -> np.ndarray:
                current = _parts(y.T[:, None], state)
                scope = Scope(Source(fixed | current | {"t": t[:, None]}), system.quantities)
                slope = np.empty_like(y)
                for name, part in _parts(slope.T[:, None], state).items():
                    part[...] = _fitted(scope(system.ode[name]), part, name, system.ode[name].text)
                return slope

            return derivative

        y = np.ascontiguousarray(flat(entries(np, *state.values()))[:, 0].T)
        y = integrate(bind, y, flat(given["t"])[:, 0], flat(given["dt"])[:, 0], count)
        return _parts(y.reshape(batch[0], batch[1] * count, -1), state)


def _parts(vector: np.ndarray, like: Mapping[str, np.ndarray]) -> Values:
    """Views of a state vector's parts, by name."""
    parts, start = {}, 0
    for name, value in like.items():
        stop = start + math.prod(value.shape[2:])
        parts[name], start = vector[..., start:stop].reshape(*vector.shape[:2], *value.shape[2:]), stop
    return parts


def _fitted(value: np.ndarray, like: np.ndarray, name: str, text: str) -> np.ndarray:
    if value.shape[2:] == like.shape[2:]:
        return value
    if value.ndim != 2 or like.ndim == 2:
        raise StepError(f"{name} is {describe(like)}, but its rule gives {describe(value)}", text)
    return OPERATORS["+"](np, value, np.zeros_like(like))
