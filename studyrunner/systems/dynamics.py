"""One step of each kind of dynamics."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from studyrunner.errors import StepError
from studyrunner.expr import Expr, Node, Scope, Source
from studyrunner.expr.functions import OPERATORS, describe, entries
from studyrunner.spec.systems import System, closure
from studyrunner.systems.equations import Equations
from studyrunner.systems.exponential import transition
from studyrunner.systems.integrate import integrate
from studyrunner.systems.layout import Values, check_rule, named, stack


class Stepper:
    """Steps a system's state under given constants: all of its parameters, and dt."""

    def __init__(self, system: System, constants: Values) -> None:
        self.system, self.constants = system, constants
        self.definitions = system.quantities

    @property
    def runs_ahead(self) -> bool:
        """Whether it can take any number of steps in one call."""
        return False

    def __call__(self, state: Values, now: Values, count: int = 1) -> Values:
        """The next `count` states, each as (trajectory, count, ...). `now` holds t, step and the inputs."""
        raise NotImplementedError

    def _scope(self, state: Values, now: Values) -> Scope:
        return Scope(Source(self.constants | now | state), self.definitions)

    def _changes_by_step(self, exprs: Iterable[Expr]) -> bool:
        return not closure(exprs, self.definitions).isdisjoint({"step", *self.system.inputs})


def stepper_for(system: System, constants: Values) -> Stepper:
    """The stepper for the system's kind of dynamics."""
    return {"ode": _Ode, "linear": _Linear, "map": _Map, "dynamics": _Plugin}[system.kind](system, constants)


def _shaped(name: str, state: np.ndarray, value: np.ndarray, text: str = "") -> np.ndarray:
    """A rule's value, with a scalar spread over its state's entries."""
    check_rule(name, state, value, text)
    return value if value.ndim == state.ndim else OPERATORS["+"](np, value, np.zeros_like(state))


class _Map(Stepper):
    def __call__(self, state: Values, now: Values, count: int = 1) -> Values:
        scope = self._scope(state, now)
        return {
            name: _shaped(name, state[name], scope(rule), rule.text) for name, rule in self.system.map.items()
        }


class _Plugin(Stepper):
    def __init__(self, system: System, constants: Values) -> None:
        super().__init__(system, constants)
        observed = Node("call", "concat", tuple(expr.tree for expr in system.observed))
        self.definitions = system.quantities | {"obs": Expr("obs", observed)}

    def __call__(self, state: Values, now: Values, count: int = 1) -> Values:
        dynamics = self.system.dynamics
        assert dynamics
        new = dynamics.module().advance(dynamics, state, self._scope(state, now))
        if missing := [name for name in state if not isinstance(new, Mapping) or name not in new]:
            raise StepError(
                f"advance must return a dict with every state, but {', '.join(missing)} is missing"
            )
        return {name: _shaped(name, value, np.asarray(new[name], float)) for name, value in state.items()}


class _Linear(Stepper):
    _transition: np.ndarray | None = None

    def __call__(self, state: Values, now: Values, count: int = 1) -> Values:
        rule, vector = self.system.linear, entries(np, *state.values())
        assert rule
        if self._transition is None or self._changes_by_step([rule]):
            scope, size = self._scope(state, now), vector.shape[2]
            if (matrix := scope(rule)).shape[2:] != (size, size):
                message = (
                    f"the state has {size} entries, so this must be {size} x {size}, not {describe(matrix)}"
                )
                raise StepError(message, rule.text)
            self._transition = transition(OPERATORS["*"](np, matrix, scope["dt"]))
        return named(OPERATORS["@"](np, self._transition, vector), state)


class _Ode(Stepper):
    @property
    def runs_ahead(self) -> bool:
        return not self._changes_by_step(self.system.ode.values())

    def __call__(self, state: Values, now: Values, count: int = 1) -> Values:
        given = self.constants | now
        batch = np.broadcast_shapes(*(value.shape[:2] for value in (given | state).values()))

        def flat(value: np.ndarray) -> np.ndarray:
            """With each (trajectory, time) as a trajectory of its own."""
            return np.broadcast_to(value, (*batch, *value.shape[2:])).reshape(-1, 1, *value.shape[2:])

        needed = closure(self.system.ode.values(), self.definitions) & (given.keys() - {"t"})
        constants = {
            name: given[name] if given[name].shape[:2] == (1, 1) else flat(given[name]) for name in needed
        }
        start, t, dt = (
            {name: flat(value) for name, value in state.items()},
            flat(given["t"]),
            flat(given["dt"]),
        )
        equations = Equations(self.system.ode, self.definitions, constants, start, t)
        y = integrate(equations, stack(list(start.values()), len(t)), t[:, 0], dt[:, 0], count)
        return named(y.reshape(batch[0], batch[1] * count, -1), state)
