"""A causal pre-norm transformer on continuous tokens."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from studyrunner.models.architectures.attention import attend, attention_weights
from studyrunner.models.architectures.layers import Pass, activate, linear, normalise, scaled, tap_heads
from studyrunner.spec.models import Transformer


class Block(nn.Module):
    """Attention and then an MLP, each added to the residual stream."""

    def __init__(self, options: Transformer) -> None:
        super().__init__()
        width, bias = options.width, options.bias
        self.heads, self.activation = options.heads, options.activation
        self.attn_norm, self.mlp_norm = _norm(options), _norm(options)
        self.qkv = nn.Linear(width, 3 * width, bias)
        self.attn_out = nn.Linear(width, width, bias)
        self.mlp_in = nn.Linear(width, 4 * width, bias)
        self.mlp_out = nn.Linear(4 * width, width, bias)

    def forward(self, x: Tensor, run: Pass, layer: int, keep: int | None) -> Tensor:
        """The residual stream (batch, time, width) after this block, or its last `keep` positions."""
        qkv = linear(self.qkv, normalise(self.attn_norm, x, run), run)
        q, k, v = qkv.unflatten(2, (3, self.heads, -1)).unbind(2)  # (batch, time, head, unit)
        if keep:
            q, x = q[:, -keep:], x[:, -keep:]
        if run.frozen:
            q, k = q.detach(), k.detach()
        if run.attended:
            run.attended(layer, attention_weights(q, k))
        heads = tap_heads(run.tap, layer, attend(q, k, v))
        x = x + run.tap(f"{layer}.attn", linear(self.attn_out, heads.flatten(2), run))
        x = run.tap(f"{layer}.attn_resid", x)
        hidden = activate(self.activation, linear(self.mlp_in, normalise(self.mlp_norm, x, run), run), run)
        x = x + run.tap(f"{layer}.mlp", linear(self.mlp_out, run.tap(f"{layer}.mlp_hidden", hidden), run))
        return run.tap(f"{layer}.mlp_resid", x)


class Core(nn.Module):
    """An embedding with learned positions, the blocks, and a linear readout."""

    def __init__(self, options: Transformer, features: int, outputs: int, context: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, options.width, options.bias)
        self.positions = nn.Parameter(torch.zeros(context, options.width))
        self.blocks = nn.ModuleList(Block(options) for _ in range(options.layers))
        self.final_norm = _norm(options)
        self.head = nn.Linear(options.width, outputs, options.bias)
        if options.init == "gpt2":
            for name, parameter in self.named_parameters():
                if name.endswith("bias"):
                    nn.init.zeros_(parameter)
                elif parameter.ndim == 2:
                    nn.init.normal_(
                        parameter, std=0.02 / (math.sqrt(2 * options.layers) if "_out." in name else 1)
                    )

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        """From (batch, time, features) to (batch, time, outputs), or only the last `run.keep` positions."""
        x = run.tap(
            "embed", linear(self.embed, x, run) + scaled(self.positions[: x.shape[1]], run.positional)
        )
        for index, block in enumerate(self.blocks):
            # Nothing attends to the last block's outputs, so it computes only those that are wanted.
            x = block(x, run, index, run.keep if index == len(self.blocks) - 1 else None)
        return linear(self.head, run.tap("final", normalise(self.final_norm, x, run)), run)


build = Core


def _norm(options: Transformer) -> nn.LayerNorm | None:
    return nn.LayerNorm(options.width, bias=options.bias) if options.norm == "layer" else None
