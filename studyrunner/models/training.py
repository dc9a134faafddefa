"""Fitting a network to predict the next observation."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

import numpy as np
import torch

from studyrunner.errors import StepError
from studyrunner.models.layers import Pass
from studyrunner.models.network import Network
from studyrunner.models.optimiser import Optimiser
from studyrunner.models.weights import from_arrays, load_weights, to_arrays
from studyrunner.spec.models import Model, Training
from studyrunner.systems.trajectories import Trajectories, stream

CURVE_POINTS = 100


def initial(model: Model, train: Trajectories, seed: int) -> Network:
    network = Network(model, train, seed)
    if model.weights:
        load_weights(network, model.weights.path)
    return network


@contextlib.contextmanager
def flushing_denormals() -> Iterator[None]:
    """Sharp attention produces denormal floats, on which a CPU can be many times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def learning_rate(training: Training, step: int) -> float:
    done = step / training.steps
    factor = {
        "linear": min(1, (1 - done) / 0.7),
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "step": 1 if done < 0.5 else 0.1,
        "constant": 1,
    }[training.schedule]
    return training.lr * factor * min(1, (step + 1) / max(1, min(training.warmup, training.steps // 5)))


class Trainer:
    """Each step's batch, noise and dropout depend only on the seed and the step's number, so a run that
    resumes from `snapshot` ends on the same bits as one that was never stopped."""

    def __init__(self, network: Network, train: Trajectories, seed: int, device: str = "cpu") -> None:
        model = network.model
        assert model.training
        self.network, self.training, self.batch, self.device = network, model.training, model.batch, device
        network.core.to(device)
        parameters = [parameter for parameter in network.core.parameters() if parameter.requires_grad]
        if not parameters:
            raise StepError("this model has no parameters to train; give it training: none")
        soap = self.training.optimizer == "soap"
        self.optimiser = Optimiser(parameters, soap, self.training.weight_decay, self.training.clip)
        rows, steps = train.runs(model.context + train.ahead)
        self.starts = torch.from_numpy(train.offsets[rows] + steps).to(device)
        points = network.encode(torch.from_numpy(train.series["obs"])).to(device)
        self.windows = points.unfold(0, model.context + train.ahead, 1).mT  # (start, time, feature), a view
        self.noise = (self.training.noise / network.scale).to(points)
        self.context, self.run = model.context, Pass(keep=1 if model.last_only else None)
        self.first_seed = int(stream(seed, "batches").integers(2**32))
        self.done = 0
        self.losses = np.zeros((min(CURVE_POINTS, self.training.steps), 2))  # sums and counts

    @property
    def finished(self) -> bool:
        training, points = self.training, len(self.losses)
        point = (self.done - 1) * points // training.steps
        if training.stop_at and self.done and point < self.done * points // training.steps:
            total, count = self.losses[point]
            return total / count <= training.stop_at or self.done == training.steps
        return self.done >= training.steps

    def step(self) -> None:
        # torch.manual_seed reaches every device, which costs too much for each small step on a CPU.
        (torch.default_generator if self.device == "cpu" else torch).manual_seed(
            (self.first_seed + self.done) % 2**32
        )
        windows = self.windows[self.starts[torch.randint(len(self.starts), (self.batch,)).to(self.device)]]
        x, target = windows[:, : self.context], windows[:, -(self.run.keep or self.context) :]
        if self.training.noise:
            x = torch.addcmul(x, torch.randn(x.shape).to(x), self.noise)
        if not self.network.training:
            self.network.train()
        loss = self.network.loss(x, target, self.run)
        gradients = torch.autograd.grad(
            loss, self.optimiser.parameters, allow_unused=True, materialize_grads=True
        )
        if not math.isfinite(value := loss.item()) or (
            self.done == 0 and not all(g.isfinite().all() for g in gradients)
        ):
            raise StepError(
                f"the loss or its gradient stopped being finite at step {self.done + 1}. Try a lower lr, or normalise: standard"
            )
        self.optimiser.step(gradients, learning_rate(self.training, self.done))
        self.losses[self.done * len(self.losses) // self.training.steps] += value, 1
        self.done += 1

    def finish(self) -> dict[str, list[float]]:
        """Leave the network ready to use, and give its loss curve."""
        self.network.eval()
        if not self.optimiser.values.isfinite().all():
            raise StepError(f"the weights stopped being finite at step {self.done}. Try a lower lr")
        sums, counts = self.losses[self.losses[:, 1] > 0].T
        return {"steps": counts.cumsum().tolist(), "loss": (sums / counts).tolist()}

    def snapshot(self) -> dict[str, np.ndarray]:
        state = {
            f"optimiser.{index}": tensor.cpu().numpy() for index, tensor in enumerate(self.optimiser.state())
        }
        return (
            to_arrays(self.network)
            | state
            | {"losses": self.losses, "counts": np.array([self.done, self.optimiser.count])}
        )

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        from_arrays(self.network, arrays)
        for index, tensor in enumerate(self.optimiser.state()):
            tensor.copy_(torch.from_numpy(arrays[f"optimiser.{index}"]))
        self.losses, (self.done, self.optimiser.count) = arrays["losses"], arrays["counts"].tolist()
