"""The same trajectories under other parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from studyrunner.errors import StepError
from studyrunner.expr import Array, Scope, Source
from studyrunner.expr.functions import entries
from studyrunner.systems.dynamics import stepper_for
from studyrunner.systems.integrate import Stuck
from studyrunner.systems.trajectories import Frames, Trajectories


class Counterfactual(Frames):
    """`changes` replace their names. Other draws, the state and the clock stay; derived values follow."""

    def __init__(
        self,
        data: Trajectories,
        rows: np.ndarray,
        steps: np.ndarray,
        changes: Mapping[str, np.ndarray],
        xp: Any = np,
    ) -> None:
        super().__init__(data, rows, steps, xp)
        self.changes = changes

    def value(self, name: str) -> Array | None:
        return self.xp.asarray(self.changes[name]) if name in self.changes else super().value(name)

    def shifted(self, steps: int) -> Source:
        # A changed state or time holds for this step only; `prev` still sees the true past.
        lasting = {name: v for name, v in self.changes.items() if name in self.data.system.constants()}
        return Counterfactual(self.data, self.rows, self.steps + steps, lasting, self.xp)

    def scope(self) -> Scope:
        return Scope(self, self.data.system.definitions(self.data.split))


def next_observation(
    data: Trajectories, rows: np.ndarray, steps: np.ndarray, changes: Mapping[str, np.ndarray]
) -> np.ndarray:
    """What a model should predict at `steps` in the other world: one step on from the true state."""
    system, now = data.system, Counterfactual(data, rows, steps, changes).scope()
    if data.ahead:
        constants = {name: now[name] for name in system.constants()}
        clock = {name: now[name] for name in ("t", "step", *system.inputs)}
        state = {name: now[name] for name in system.state}
        try:
            state = stepper_for(system, constants)(state, clock) if state else {}
        except Stuck as stuck:
            raise stuck.error(", under the changed parameters") from None
        now = Counterfactual(data, rows, steps + 1, {**changes, **state, "t": now["t"] + now["dt"]}).scope()
    elif system.state:
        raise StepError(
            "with tokens, a step's state is already fixed when it is predicted, so no parameter can change it"
        )
    obs = entries(np, *(now(expr) for expr in system.observed))
    return np.broadcast_to(obs, (*steps.shape, obs.shape[2]))[..., data.predicted]
