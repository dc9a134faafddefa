"""A feed-forward network on the window of past steps."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from studyrunner.models.architectures.layers import Pass, activate, linear
from studyrunner.spec.architectures import MLP


class Core(nn.Module):
    """At each position, an MLP on the last `context` steps, with zeros before the window's start."""

    def __init__(self, options: MLP, features: int, outputs: int, context: int) -> None:
        super().__init__()
        self.context, self.activation, self.sites = context, options.activation, options.site_names()
        sizes = [features * context] + [options.width] * (options.layers - 1)
        self.hidden = nn.ModuleList(nn.Linear(size, options.width, options.bias) for size in sizes)
        self.head = nn.Linear(options.width, outputs, options.bias)

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        """From (batch, time, features) to (batch, time, outputs), or only the last `run.keep` positions."""
        windows = functional.pad(x, (0, 0, self.context - 1, 0)).unfold(1, self.context, 1)
        x = windows[:, -(run.keep or 0) :].flatten(2)  # (batch, time, feature x lag)
        for site, layer in zip(self.sites, self.hidden, strict=True):
            assert isinstance(layer, nn.Linear)
            x = run.tap(site, activate(self.activation, linear(layer, x, run), run))
        return linear(self.head, x, run)


build = Core
