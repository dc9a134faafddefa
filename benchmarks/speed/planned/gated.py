"""A user's module: two gated causal convolutions."""

from torch import nn
from torch.nn import functional


class Gated(nn.Module):
    """Mixes each step with the four before it."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.convolution = nn.Conv1d(inputs, 2 * outputs, kernel_size=5)

    def forward(self, x):
        """(batch, time, outputs), from (batch, time, inputs)."""
        return functional.glu(self.convolution(functional.pad(x.mT, (4, 0))), 1).mT


def build(features, context):
    """A module from (batch, time, features) to the next observations, in the same shape."""
    model = nn.Sequential()
    model.add_module("first", Gated(features, 80))
    model.add_module("second", Gated(80, 80))
    model.add_module("head", nn.Linear(80, features))
    return model
