"""Networks whose mechanism is known by construction."""

import numpy as np
import torch
from torch import nn

from studyrunner.expr import Scope, Source
from studyrunner.expr.functions import entries
from studyrunner.models.architectures.layers import Pass
from studyrunner.models.network import Network
from studyrunner.models.training.learner import learning_rate
from studyrunner.models.training.optimiser import Optimiser
from studyrunner.spec.models import Model, Training

CLUTTER = 6  # hidden units that hold random functions of the input


class Window(Source):
    """The observed names, at every position of a window. Before its start lies a made-up step."""

    def __init__(self, names, obs):
        super().__init__({"obs": obs} | dict(zip(names, obs.unbind(2), strict=True)), torch)
        self.names, self.obs = names, obs

    def shifted(self, steps):
        assert steps == -1
        return Window(self.names, before(self.obs))


def before(obs):
    return torch.cat([0.9 * obs[:, :1] + 0.01, obs[:, :-1]], 1)


class Wired(nn.Module):
    """Writes its inputs, `used`'s intermediates, the `decoys`' and some clutter into one site, in a mixed
    basis and with noise. Its output is `used`'s formula, on the inputs and intermediates read back from there."""

    def __init__(self, train, estimates, used, decoys, seed, noise=0.02):
        super().__init__()
        self.names, self.definitions = train.features, train.system.definitions() | estimates
        self.used, self.decoys, self.noise = used, decoys, noise
        generator = torch.Generator().manual_seed(seed)

        def normal(*shape):
            return torch.randn(*shape, generator=generator, dtype=torch.float64)

        sample = windows(train, 2, 2000, np.random.default_rng(seed))
        self.centre, self.spread = sample.mean((0, 1)), sample.std((0, 1))
        self.clutter = normal(2 * len(self.names), CLUTTER)
        contents = self.contents(sample)[:, -1]
        self.mean, self.scale, self.width = contents.mean(0), contents.std(0) + 1e-12, contents.shape[1]
        turns = [torch.linalg.qr(normal(self.width, self.width)).Q for _ in range(2)]
        self.mix = turns[0] * torch.logspace(-0.3, 0.3, self.width, dtype=torch.float64) @ turns[1]
        self.jitter = 1e4 * normal(2 * len(self.names), self.width)
        # The inputs' own channels are quieter, as a formula may take small differences of them.
        self.loudness = torch.ones(self.width, dtype=torch.float64)
        self.loudness[: 2 * len(self.names)] = 0.02
        self.precision = nn.Parameter(torch.zeros(1, dtype=torch.float64))  # asks for float64 inputs

    def scope(self, hypothesis, obs, previous=None, given=None):
        source = Window(self.names, obs)
        if previous is not None:
            source.shifted = lambda steps: Window(self.names, previous)
        return Scope(source, self.definitions).within(hypothesis.local, given)

    def standard(self, obs):
        return torch.cat([(part - self.centre) / self.spread for part in (obs, before(obs))], 2)

    def contents(self, obs):
        held = [self.scope(h, obs)[name] for h in (self.used, *self.decoys) for name in h.intermediates]
        return entries(torch, obs, before(obs), *held, torch.tanh(self.standard(obs) @ self.clutter))

    def forward(self, obs, run):
        # A fixed, wildly varying function of the input: noise that is the same on every pass.
        noise = self.noise * self.loudness * 2**0.5 * torch.sin(self.standard(obs).detach() @ self.jitter)
        hidden = run.tap("final", ((self.contents(obs) - self.mean) / self.scale + noise) @ self.mix)
        contents = hidden @ torch.linalg.inv(self.mix) * self.scale + self.mean
        now, previous, rest = contents.tensor_split([len(self.names), 2 * len(self.names)], 2)
        given, shapes = {}, self.scope(self.used, obs)
        for name in self.used.intermediates:
            shape = shapes[name].shape[2:]
            given[name], rest = (
                rest[..., : shape.numel()].reshape(*obs.shape[:2], *shape),
                rest[..., shape.numel() :],
            )
        return entries(torch, self.scope(self.used, now, previous, given)(self.used.predicts))


def windows(train, context, count, rng):
    rows, starts = train.runs(context)
    at = rng.integers(len(rows), size=count)
    return train.scope(rows[at], starts[at, None] + np.arange(context), torch)["obs"]


def model(architecture, normalise="standard", context=2, supervise="last"):
    settings = {"architecture": architecture, "context": context, "normalise": normalise}
    return Model.model_validate(settings | {"training": {"supervise": supervise}})


def wired(train, estimates, used, decoys=(), seed=0, noise=0.02, **settings):
    """Its untrained control is a random network with a hidden layer of the same width."""
    core = Wired(train, estimates, used, decoys, seed, noise)
    network = Network(
        model({"type": "mlp", "layers": 1, "width": core.width}, "none", **settings), train, seed
    )
    network.core = core
    return network


def imitator(train, estimates, used, architecture, seed, steps=2000):
    """An ordinary network, trained on a hypothesis's predictions.

    On the data, many mechanisms give the same predictions, so imitation there alone would not fix one.
    Where the hypothesis needs nothing inferred, the inputs are jittered, so that it is imitated beside the
    data too. Otherwise one site is also trained to carry the intermediates, by swapping them between samples.
    """
    teacher, rng = wired(train, estimates, used, noise=0).core, np.random.default_rng(seed)
    network, recipe = Network(model(architecture), train, seed), Training(steps=steps)
    obs, inferred = windows(train, 2, 50_000, rng), used.inferred(train.system, train.constants)
    if not inferred:
        obs = obs + 0.3 * (obs[:, 1] - obs[:, 0]).abs().median(0).values * torch.from_numpy(
            rng.standard_normal(obs.shape)
        )
    own = {name: teacher.scope(used, obs)[name] for name in used.intermediates}
    held = entries(torch, *own.values())[:, -1:]
    held = ((held - held.mean(0)) / held.std(0))[..., held.std(0)[0] > 1e-9].float()
    donors = torch.arange(len(obs)).view(-1, 2).flip(1).flatten()  # neighbours swap, in a batch as here
    swapped = {name: value[donors] for name, value in own.items()}
    y, other = (
        network.encode(entries(torch, teacher.scope(used, obs, given=given)(used.predicts))[:, -1:])
        for given in (own, swapped)
    )
    x, site = network.encode(obs), "0.mlp_resid" if architecture["type"] == "transformer" else "1.hidden"
    basis = torch.linalg.qr(
        torch.from_numpy(rng.standard_normal((architecture["width"], held.shape[2])))
    ).Q.float()
    optimiser = Optimiser(list(network.parameters()), soap=True)
    carried = []

    def swap(name, value):
        if name != site:
            return value
        carried.append(last := value[:, -1:] @ basis)
        return torch.cat([value[:, :-1], value[:, -1:] + (last[donors[: len(last)]] - last) @ basis.T], 1)

    miss = nn.SmoothL1Loss(beta=0.1)
    for step in range(steps):
        at = (2 * rng.integers(len(x) // 2, size=(128, 1)) + [0, 1]).ravel()
        loss = miss(network.raw(x[at], Pass(keep=1)), y[at])
        if inferred:
            loss = (
                loss + miss(network.raw(x[at], Pass(swap, keep=1)), other[at]) + miss(carried.pop(), held[at])
            )
        optimiser.step(torch.autograd.grad(loss, optimiser.parameters), learning_rate(recipe, step))
    return network


def present_anyway(train, estimates, hypothesis, used, decoys):
    """Whether a wired network's other contents give this hypothesis's intermediates linearly, at R² of 0.9.
    Then wiring them in or leaving them out does not settle whether they are encoded."""
    core = Wired(train, estimates, used, [h for h in decoys if h is not hypothesis], 0)
    obs = windows(train, 2, 4000, np.random.default_rng(0))
    x = core.contents(obs)[:, -1, :-CLUTTER].numpy()
    y = entries(torch, *(core.scope(hypothesis, obs)[name] for name in hypothesis.intermediates))[
        :, -1
    ].numpy()
    x, y = x - x.mean(0), (y - y.mean(0))[:, y.std(0) > 1e-9]
    return np.mean(1 - (y - x @ np.linalg.lstsq(x, y)[0]).var(0) / y.var(0)) >= 0.9
