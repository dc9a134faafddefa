"""What the architectures with a residual stream share."""

from __future__ import annotations

from torch import Tensor, nn

from studyrunner.models.architectures.layers import Pass, activate, linear, normalise
from studyrunner.spec.architectures import Residual


def layer_norm(options: Residual) -> nn.LayerNorm | None:
    """A norm for the residual stream, if the architecture has norms."""
    return nn.LayerNorm(options.width, bias=options.bias) if options.norm == "layer" else None


class ResidualBlock(nn.Module):
    """A layer that mixes positions, which a subclass supplies, and then an MLP unless the architecture has none."""

    mlp_norm: nn.LayerNorm | None  # the subclass makes it

    def make_mlp(self, options: Residual) -> None:
        """Draw the MLP's weights. A subclass calls it after it has drawn its own."""
        self.has_mlp, self.activation = options.mlp, options.activation
        if options.mlp:
            self.mlp_in = nn.Linear(options.width, 4 * options.width, options.bias)
            self.mlp_out = nn.Linear(4 * options.width, options.width, options.bias)

    def add_mlp(self, x: Tensor, run: Pass, layer: int) -> Tensor:
        """The residual stream (batch, time, width) after the MLP."""
        if not self.has_mlp:
            return x
        hidden = activate(self.activation, linear(self.mlp_in, normalise(self.mlp_norm, x, run), run), run)
        x = x + run.tap(f"{layer}.mlp", linear(self.mlp_out, run.tap(f"{layer}.mlp_hidden", hidden), run))
        return run.tap(f"{layer}.mlp_resid", x)
