"""A causal pre-norm transformer on continuous tokens."""

from __future__ import annotations

import functools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from studyrunner.models.architectures.layers import Pass, activate, linear, normalise, scaled
from studyrunner.spec.models import Transformer


class Block(nn.Module):
    def __init__(self, options: Transformer) -> None:
        super().__init__()
        width, bias = options.width, options.bias
        self.heads, self.activation = options.heads, options.activation
        self.attn_norm, self.mlp_norm = _norm(options), _norm(options)
        self.qkv = nn.Linear(width, 3 * width, bias)
        self.attn_out = nn.Linear(width, width, bias)
        self.mlp_in = nn.Linear(width, 4 * width, bias)
        self.mlp_out = nn.Linear(4 * width, width, bias)

    def forward(self, x: Tensor, run: Pass, name: str, keep: int | None) -> Tensor:
        qkv = linear(self.qkv, normalise(self.attn_norm, x, run), run)
        q, k, v = qkv.unflatten(2, (3, self.heads, -1)).unbind(2)  # (batch, time, head, feature)
        if keep:
            q, x = q[:, -keep:], x[:, -keep:]
        if run.frozen:
            q, k = q.detach(), k.detach()
        x = x + run.tap(f"{name}.attn", linear(self.attn_out, attend(q, k, v).flatten(2), run))
        x = run.tap(f"{name}.attn_resid", x)
        hidden = activate(self.activation, linear(self.mlp_in, normalise(self.mlp_norm, x, run), run), run)
        hidden = run.tap(f"{name}.mlp_hidden", hidden)
        x = x + run.tap(f"{name}.mlp", linear(self.mlp_out, hidden, run))
        return run.tap(f"{name}.mlp_resid", x)


class Core(nn.Module):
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
        x = run.tap(
            "embed", linear(self.embed, x, run) + scaled(self.positions[: x.shape[1]], run.positional)
        )
        for index, block in enumerate(self.blocks):
            # Nothing attends to the last block's outputs, so it computes only those that are wanted.
            x = block(x, run, str(index), run.keep if index == len(self.blocks) - 1 else None)
        return linear(self.head, run.tap("final", normalise(self.final_norm, x, run)), run)


build = Core


def _norm(options: Transformer) -> nn.LayerNorm | None:
    return nn.LayerNorm(options.width, bias=options.bias) if options.norm == "layer" else None


@functools.cache  # a recorded step points at these, so none may be dropped
def _mask(queries: int, keys: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.full((queries, keys), -math.inf, dtype=dtype).triu(keys - queries + 1).to(device)


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Causal attention, where the queries are the last positions. All are (batch, time, head, feature).

    The fused kernel is the fastest only for long contexts.
    """
    (batch, queries, heads, size), keys = q.shape, k.shape[1]
    if keys > 160:
        past = None if queries == keys else _mask(queries, keys, q.dtype, q.device)
        return functional.scaled_dot_product_attention(
            q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), past, is_causal=past is None
        ).transpose(1, 2)
    mask = _mask(queries, keys, q.dtype, q.device)
    if keys <= 4:
        # Products of 2 x 2 matrices, and a softmax along a short last axis, do not vectorise.
        scores = (q[:, :, None] * k[:, None]).sum(-1).permute(2, 1, 0, 3)  # (key, query, batch, head)
        weights = torch.add(mask.T[..., None, None], scores, alpha=size**-0.5).softmax(0)
        return (weights.permute(2, 1, 0, 3)[..., None] * v[:, None]).sum(2)
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))
    weights = torch.baddbmm(mask, q.flatten(0, 1), k.flatten(0, 1).mT, alpha=size**-0.5).softmax(-1)
    return torch.bmm(weights, v.flatten(0, 1)).unflatten(0, (batch, heads)).transpose(1, 2)
