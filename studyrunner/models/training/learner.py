"""One model's side of training: its random draws, its learning rates, its losses, and when it stops."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from studyrunner.errors import StepError
from studyrunner.models.network import Network
from studyrunner.models.training.data import TrainingData
from studyrunner.models.training.optimiser import REFRESH
from studyrunner.models.weights import from_arrays, to_arrays
from studyrunner.spec.models import Training
from studyrunner.systems.trajectories import stream

ROUND = REFRESH  # steps that are drawn, taken and judged together
CURVE_POINTS = 100
_SNAPSHOT = "snapshot."
PROGRESS = 0.99  # a loss counts as progress below this share of the last that did

Curve = dict[str, list[float]]  # "steps", and the mean "loss" since the entry before


def snapshot_prefix(steps: int) -> str:
    """What the names of a snapshot's arrays start with."""
    return f"{_SNAPSHOT}{steps}."


def learning_rate(training: Training, step: int) -> float:
    """The rate of this step, counted from 0: the schedule's, times the warm-up's."""
    done = step / training.steps
    factor = {
        "linear": min(1, (1 - done) / 0.7),
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "step": 1 if done < 0.5 else 0.1,
        "constant": 1,
    }[training.schedule]
    warmup = max(1, min(training.warmup, training.steps // 5))
    return training.lr * factor * min(1, (step + 1) / warmup)


class Learner:
    """A round's batches, noise and dropout depend only on the seed and the steps done, so a run that resumes
    ends on the same bits as one that was never stopped."""

    def __init__(self, network: Network, seed: int) -> None:
        assert network.model.training
        self.network, self.training, self.seed = network, network.model.training, seed
        self.done, self.diverged = 0, False
        self.losses = np.zeros((min(CURVE_POINTS, self.training.steps), 2))  # sums and counts
        self.finished = False
        # The network's arrays, each name after its snapshot's prefix.
        self.snapshots: dict[str, np.ndarray] = {}
        self.keep_snapshot(0)

    def keep_snapshot(self, steps: int) -> None:
        """Copy the network's arrays, if it is to be kept as it is after so many steps."""
        if steps in self.training.snapshots and not self.finished:
            arrays = to_arrays(self.network)
            self.snapshots |= {snapshot_prefix(steps) + name: value.copy() for name, value in arrays.items()}

    def round_seed(self, purpose: str) -> int:
        """A seed for the next round's draws of one kind."""
        return int(stream(self.seed, purpose, self.done).integers(2**32))

    def draw(self, data: TrainingData, shape: tuple[int, ...]) -> tuple[Tensor, Tensor | None]:
        """A round's windows by number (step, batch), and any noise (step, *shape) for inputs of that `shape`.

        They are drawn on the CPU, so that every device trains on the same batches.
        """
        generator = torch.Generator().manual_seed(self.round_seed("batches"))
        picks = torch.randint(len(data), (ROUND, shape[0]), generator=generator)
        if not self.training.noise:
            return picks, None
        in_units = torch.from_numpy(self.training.noise_deviation(data.spread))
        deviation = (in_units * self.network.scale.reciprocal()).float()
        return picks, torch.randn(ROUND, *shape, generator=generator) * deviation

    def rates(self) -> list[float]:
        """The learning rate of each step that it has yet to take in this round."""
        steps = range(self.done, min(self.done + ROUND, self.training.steps))
        return [] if self.finished else [learning_rate(self.training, step) for step in steps]

    def record(self, losses: list[float]) -> None:
        """Take a round's losses, and decide whether to go on."""
        before = self._point()
        for loss in losses[: self.training.steps - self.done]:
            if not math.isfinite(loss):
                self.diverged = self.finished = True
                return
            self.losses[self._point()] += loss, 1
            self.done += 1
        completed_a_point = self._point() > before
        self.finished = self.done == self.training.steps or (completed_a_point and self._may_stop())

    def checkpoint(self) -> dict[str, np.ndarray]:
        """Its network's arrays, its losses and its snapshots so far, by name."""
        return to_arrays(self.network) | self.snapshots | {"losses": self.losses}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Go on from a `checkpoint`."""
        from_arrays(self.network, arrays)
        self.snapshots = {name: value for name, value in arrays.items() if name.startswith(_SNAPSHOT)}
        self.losses, self.done = arrays["losses"], int(arrays["losses"][:, 1].sum())

    def _point(self) -> int:
        """The point of the loss curve that the next step belongs to."""
        return self.done * len(self.losses) // self.training.steps

    def _may_stop(self) -> bool:
        sums, counts = self.losses[: self._point()].T
        means, best, waited = sums / counts, math.inf, 0
        for loss, count in zip(means, counts, strict=True):
            if loss < PROGRESS * best:
                best, waited = loss, 0
            else:
                waited += count
        reached_target = means.min() <= (self.training.stop_at or -math.inf)
        out_of_patience = waited >= (self.training.patience or math.inf)
        return bool(reached_target or out_of_patience)

    def finish(self) -> Curve:
        """Leave the network ready to use, and give its loss curve."""
        self.network.eval()
        if self.diverged:
            raise StepError(
                f"the loss or its gradient stopped being finite at step {self.done + 1}. Try a lower lr, or normalise: standard"
            )
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        if not all(parameter.isfinite().all() for parameter in trained):
            raise StepError(f"the weights stopped being finite at step {self.done}. Try a lower lr")
        sums, counts = self.losses[self.losses[:, 1] > 0].T
        return {"steps": counts.cumsum().tolist(), "loss": (sums / counts).tolist()}
