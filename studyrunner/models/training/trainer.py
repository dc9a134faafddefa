"""Fitting a network, or a stack of networks of one shape, to predict the next observation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from studyrunner.errors import StepError
from studyrunner.models.architectures.layers import Pass
from studyrunner.models.network import Network
from studyrunner.models.training.learner import ROUND, Learner
from studyrunner.models.training.optimiser import Optimiser
from studyrunner.models.training.stream import Stream
from studyrunner.models.weights import from_arrays, load_weights, to_arrays
from studyrunner.spec.models import Model
from studyrunner.systems.trajectories import Trajectories


def initial(model: Model, train: Trajectories, seed: int) -> Network:
    network = Network(model, train, seed)
    if model.weights:
        load_weights(network, model.weights.path)
    return network


class Windows:
    """The training data on the device, normalised as this network takes it."""

    def __init__(self, network: Network, train: Trajectories, device: str = "cpu") -> None:
        model, self.device = network.model, device
        self.context, self.targets = (
            model.context,
            (1 if model.last_only else model.context) + model.horizon - 1,
        )
        length = model.context + model.steps_after(train.system)
        rows, steps = train.runs(length)
        self.starts = torch.from_numpy(train.offsets[rows] + steps).to(device)
        points = network.encode(torch.from_numpy(train.series["obs"])).to(device)
        self.views = points.unfold(0, length, 1).mT  # (start, time, feature)

    def take(self, picks: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs and targets of the windows with these numbers."""
        windows = self.views.index_select(0, self.starts.index_select(0, picks.flatten().to(self.device)))
        windows = windows.unflatten(0, picks.shape)
        return windows[..., : self.context, :], windows[..., -self.targets :, :]


class Objective(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.run = network, Pass(keep=1 if network.model.last_only else None)

    def forward(self, x: Tensor, target: Tensor) -> Tensor:
        return self.network.loss(x, target, self.run)


class Trainer:
    """Trains the learners in `slots` as one stacked model, a round at a time. An empty slot holds a stand-in.

    A learner's bits depend on the number of slots and on its own place, and not on what the others hold.
    """

    def __init__(self, slots: Sequence[Learner | None], windows: Windows, batch: int | None = None) -> None:
        self.learners = {slot: learner for slot, learner in enumerate(slots) if learner}
        first = next(iter(self.learners.values()))
        self.windows, self.stream, self.width = windows, Stream(windows.device), len(slots)
        self.objective, self.batch = Objective(first.network), batch or first.network.model.batch
        self.steady = first.network.model.architecture.steady(windows.device)
        with self.stream.entered():
            self._stack([(learner or first).network for learner in slots], first.training.optimizer == "soap")
            # A step reads its batch and controls from these, and leaves its loss here.
            self.inputs = [part[0].clone(memory_format=torch.contiguous_format) for part in self._deal()]
            self.losses = torch.zeros(ROUND, self.width, dtype=first.network.dtype, device=windows.device)
            self.loss = self.losses[0].clone()
            self.take: Callable[[], None] = self._step
            self.refresh: Callable[[], None] = self.optimiser.refresh
            if self.steady:
                values = self.optimiser.values.clone()
                self.take = self.stream.recorded(self.take)
                if self.optimiser.soap:
                    self.refresh = self.stream.recorded(self.refresh)
                self.optimiser.values.copy_(values)
            self.optimiser.start(self._gradients(), self.inputs[2])

    def _stack(self, networks: list[Network], soap: bool) -> None:
        for network in networks:
            network.train().core.to(self.windows.device)
        own = [{name: p for name, p in Objective(n).named_parameters() if p.requires_grad} for n in networks]
        if not own[0]:
            raise StepError("this model has no parameters to train; give it training: none")
        self.parameters: dict[str, Tensor] = dict(own[0])
        if self.width > 1:
            self.parameters = {
                name: nn.Parameter(torch.stack([held[name] for held in own])) for name in own[0]
            }
        self.optimiser = Optimiser(list(self.parameters.values()), soap, stacked=self.width > 1)
        for slot in self.learners if self.width > 1 else ():
            for name, parameter in own[slot].items():
                parameter.data = self.parameters[name].data[slot]

    def _deal(self) -> tuple[Tensor, Tensor, Tensor]:
        """A round's inputs, targets and controls, each with the step first."""
        windows = self.windows
        picks = torch.zeros(ROUND, self.width, self.batch, dtype=torch.long)
        controls = np.tile(self.optimiser.controls(1, 0, 0, 0), (ROUND, self.width, 1))  # these stand still
        noises = {}
        for slot, learner in self.learners.items():
            shape = (self.batch, windows.context, windows.views.shape[2])
            picks[:, slot], noises[slot] = learner.draw(len(windows.starts), shape)
            for step, lr in enumerate(learner.rates()):
                controls[step, slot] = self.optimiser.controls(
                    learner.done + step + 1, lr, learner.training.weight_decay, learner.training.clip
                )
            if not self.steady:
                torch.manual_seed(learner.round_seed("dropout"))
        x, target = windows.take(picks)
        x = x.clone()  # it shares memory with the targets
        for slot, noise in noises.items():
            if noise is not None:
                x[:, slot] += noise.to(x)
        return x, target, torch.from_numpy(controls).to(self.optimiser.values).mT[..., None]

    def _gradients(self) -> Sequence[Tensor]:
        x, target, _ = self.inputs
        if self.width == 1:
            loss = self.objective(x[0], target[0])
        else:
            loss = torch.vmap(lambda own, *batch: torch.func.functional_call(self.objective, own, batch))(
                self.parameters, x, target
            )
        self.loss.copy_(loss.detach())
        return torch.autograd.grad(
            loss.sum(), self.optimiser.parameters, allow_unused=True, materialize_grads=True
        )

    def _step(self) -> None:
        self.optimiser.update(self._gradients(), self.inputs[2])

    @property
    def finished(self) -> bool:
        return all(learner.finished for learner in self.learners.values())

    def launch(self) -> None:
        """Queue a round. On a GPU it returns at once, so that other trainers can queue theirs."""
        steps = max(len(learner.rates()) for learner in self.learners.values())
        with self.stream.entered():
            dealt = self._deal()
            for step in range(steps):
                for held, part in zip(self.inputs, dealt, strict=True):
                    held.copy_(part[step])
                self.take()
                self.losses[step] = self.loss
            self.refresh()

    def collect(self) -> list[Learner]:
        """Wait for the round, and give the learners that it finished."""
        with self.stream.entered():
            losses = self.losses.T.tolist()
        active = {slot: learner for slot, learner in self.learners.items() if not learner.finished}
        for slot, learner in active.items():
            learner.record(losses[slot])
        return [learner for learner in active.values() if learner.finished]

    def snapshot(self, slot: int) -> dict[str, np.ndarray]:
        learner = self.learners[slot]
        state = {f"optimiser.{i}": part[slot].cpu().numpy() for i, part in enumerate(self.optimiser.state())}
        return to_arrays(learner.network) | state | {"losses": learner.losses}

    def restore(self, slot: int, arrays: dict[str, np.ndarray]) -> None:
        learner = self.learners[slot]
        with self.stream.entered():
            from_arrays(learner.network, arrays)
            for index, part in enumerate(self.optimiser.state()):
                part[slot] = torch.from_numpy(arrays[f"optimiser.{index}"])
        learner.losses, learner.done = arrays["losses"], int(arrays["losses"][:, 1].sum())


def fit(network: Network, train: Trajectories, seed: int) -> dict[str, list[float]]:
    """Train one network to the end, here and on the CPU. Gives its loss curve."""
    learner = Learner(network, seed)
    trainer = Trainer([learner], Windows(network, train))
    while not trainer.finished:
        trainer.launch()
        trainer.collect()
    return learner.finish()
