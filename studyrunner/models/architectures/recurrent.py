"""Stacks of GRU, LSTM or plain tanh layers."""

from __future__ import annotations

from torch import Tensor, nn

from studyrunner.models.architectures.layers import Pass
from studyrunner.spec.architectures import GRU

LAYERS = {"lstm": nn.LSTM, "rnn": nn.RNN}


class Core(nn.Module):
    """A site is a layer's output. Writing to it changes what the next layer sees, not its own memory."""

    def __init__(self, options: GRU, features: int, outputs: int, context: int) -> None:
        super().__init__()
        kind = LAYERS.get(options.type, nn.GRU)  # a plug-in may subclass GRU under a name of its own
        self.recurrent_sites = options.site_names()[1:]
        self.embed = nn.Linear(features, options.width)
        self.layers = nn.ModuleList(
            kind(options.width, options.width, batch_first=True) for _ in self.recurrent_sites
        )
        self.head = nn.Linear(options.width, outputs)

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        """From (batch, time, features) to (batch, time, outputs). Each window starts from a state of zeros."""
        x = run.tap("embed", self.embed(x))
        for site, layer in zip(self.recurrent_sites, self.layers, strict=True):
            x = run.tap(site, layer(x)[0])
        return self.head(x)


build = Core
