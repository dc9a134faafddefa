"""Networks that are wired to compute an algorithm."""

import torch
from torch import nn

from benchmarks.calibration.algorithms import late_rows, windows
from studyrunner.models.network import Network
from studyrunner.spec.models import Model

CLUTTER = 6  # hidden units that hold random functions of the input
NOISE = 0.02  # on the intermediates, relative to their spread
DORMANT_NOISE = 0.005


class Wired(nn.Module):
    """Two hidden sites hold the inputs, `used`'s intermediates, any `decoy`'s and some clutter, each in a mixed
    basis and with noise. The output is `used`'s formula, on what is read back from them.

    If `spread`, the second site works the intermediates out afresh and the output takes the mean of the two
    copies, so an edit at either site alone has half the effect. With a `dormant` path, further units that are
    zero on the data would move the output just as the decoy's intermediates should.
    """

    def __init__(self, train, context, used, decoy=None, spread=False, dormant=False, seed=0):
        super().__init__()
        self.used, self.decoy, self.spread, self.dormant = used, decoy, spread, dormant
        generator = torch.Generator().manual_seed(seed)

        def normal(*shape):
            return torch.randn(*shape, generator=generator, dtype=torch.float64)

        sample = windows(train, context, 20_000 // context, seed)
        self.centre, self.deviation = sample.mean((0, 1)), sample.std((0, 1))
        self.clutter = normal(2 * sample.shape[2], CLUTTER)
        parts = self.parts(sample)
        self.sizes = [part.shape[2] for part in parts]
        rows = [late_rows(part) for part in parts]
        self.mean = torch.cat([part.mean(0) for part in rows])
        rows[3] = rows[2][:, : self.sizes[3]]  # the dormant units are in the decoy's units
        self.scale = torch.cat(rows, 1).std(0) + 1e-12
        levels = (0, NOISE, NOISE, DORMANT_NOISE, NOISE)  # a formula may take small differences of the inputs
        self.noise = torch.cat([torch.full((n,), level) for n, level in zip(self.sizes, levels, strict=True)])
        self.width = len(self.mean)
        self.jitter = 1e4 * normal(2, 2 * sample.shape[2], self.width)
        turns = torch.linalg.qr(normal(2, 2, self.width, self.width)).Q
        self.mix = turns[0] * torch.logspace(-0.3, 0.3, self.width, dtype=torch.float64) @ turns[1]
        self.unmix = torch.linalg.inv(self.mix)
        self.precision = nn.Parameter(torch.zeros(1, dtype=torch.float64))  # asks for float64 inputs

    def recent(self, obs):
        """The newest two inputs at each position, standardised: (sample, time, entry)."""
        standard = (obs - self.centre) / self.deviation
        return torch.cat([standard, torch.cat([standard[:, :1], standard[:, :-1]], 1)], 2)

    def parts(self, obs):
        """The inputs, the intermediates, the decoy's, the dormant units and the clutter."""
        decoy = self.decoy.intermediates(obs) if self.decoy else obs[..., :0]
        dormant = torch.zeros_like(decoy if self.dormant else obs[..., :0])
        return [
            obs,
            self.used.intermediates(obs),
            decoy,
            dormant,
            torch.tanh(self.recent(obs) @ self.clutter),
        ]

    def through(self, layer, parts, obs, run):
        """The parts as read back from this layer's site, after any edit to it."""
        # A fixed, wildly varying function of the input: noise that is the same on every pass.
        noise = self.noise * 2**0.5 * torch.sin(self.recent(obs).detach() @ self.jitter[layer])
        hidden = ((torch.cat(parts, 2) - self.mean) / self.scale + noise) @ self.mix[layer]
        hidden = run.tap(f"{layer}.hidden", hidden)
        return list((hidden @ self.unmix[layer] * self.scale + self.mean).split(self.sizes, 2))

    def forward(self, obs, run):
        """The prediction at each position: (sample, time, output)."""
        fresh = self.parts(obs)
        first = self.through(0, fresh, obs, run)
        second = self.through(1, [first[0], fresh[1], *first[2:]] if self.spread else first, obs, run)
        inputs, held, decoy, dormant, _ = second
        output = self.used.predict(inputs, (first[1] + held) / 2 if self.spread else held)
        if self.dormant:
            output = output + self.decoy.predict(inputs, decoy + dormant) - self.decoy.predict(inputs, decoy)
        padded = nn.functional.pad(output, (0, self.width - output.shape[2]))
        return run.tap("final", padded)[..., : output.shape[2]]


def model(architecture, context, normalise="standard"):
    """At a context of 2 only the last position counts, as the first cannot be predicted."""
    training = {"supervise": "last" if context == 2 else "all"}
    return Model.model_validate(
        {"architecture": architecture, "context": context, "normalise": normalise, "training": training}
    )


def wired(train, context, used, seed=0, **options):
    """The network. Its untrained control is a random one with hidden layers of the same width."""
    core = Wired(train, context, used, seed=seed, **options)
    network = Network(model({"type": "mlp", "layers": 3, "width": core.width}, context, "none"), train, seed)
    network.core = core
    return network
