"""A causal pre-norm transformer on continuous tokens."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from studyrunner.models.architectures.attention import KINDS, rotate
from studyrunner.models.architectures.layers import Pass, linear, normalise, scaled, tap_heads
from studyrunner.models.architectures.residual import ResidualBlock, layer_norm
from studyrunner.spec.architectures import Transformer


class Block(ResidualBlock):
    """Attention and then an MLP, each added to the residual stream."""

    def __init__(self, options: Transformer) -> None:
        super().__init__()
        width, bias = options.width, options.bias
        self.heads, self.is_rotary = options.heads, options.positions == "rotary"
        self.weigh, self.attend = KINDS[options.attention]
        self.attn_norm = layer_norm(options)
        self.mlp_norm = layer_norm(options) if options.mlp else None
        self.qkv = nn.Linear(width, 3 * width, bias)
        self.attn_out = nn.Linear(width, width, bias)
        self.make_mlp(options)

    def forward(self, x: Tensor, run: Pass, layer: int, keep: int | None) -> Tensor:
        """The residual stream (batch, time, width) after this block, or its last `keep` positions."""
        qkv = linear(self.qkv, normalise(self.attn_norm, x, run), run)
        q, k, v = qkv.unflatten(2, (3, self.heads, -1)).unbind(2)  # (batch, time, head, unit)
        if self.is_rotary:
            q, k = rotate(q), rotate(k)
        if keep:
            q, x = q[:, -keep:], x[:, -keep:]
        if run.frozen:
            q, k = q.detach(), k.detach()
        if run.attended:
            run.attended(layer, self.weigh(q, k))
        heads = tap_heads(run.tap, layer, self.attend(q, k, v))
        x = x + run.tap(f"{layer}.attn", linear(self.attn_out, heads.flatten(2), run))
        return self.add_mlp(run.tap(f"{layer}.attn_resid", x), run, layer)


class Core(nn.Module):
    """An embedding with any learned positions, the blocks, and a linear readout."""

    def __init__(self, options: Transformer, features: int, outputs: int, context: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, options.width, options.bias)
        is_learned = options.positions == "learned"
        self.positions = nn.Parameter(torch.zeros(context, options.width)) if is_learned else None
        self.blocks = nn.ModuleList(Block(options) for _ in range(options.layers))
        self.final_norm = layer_norm(options)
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
        x = linear(self.embed, x, run)
        if self.positions is not None:
            x = x + scaled(self.positions[: x.shape[1]], run.positional)
        x = run.tap("embed", x)
        for index, block in enumerate(self.blocks):
            # Nothing attends to the last block's outputs, so it computes only those that are wanted.
            x = block(x, run, index, run.keep if index == len(self.blocks) - 1 else None)
        return linear(self.head, run.tap("final", normalise(self.final_norm, x, run)), run)


build = Core
