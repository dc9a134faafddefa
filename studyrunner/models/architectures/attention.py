"""Causal attention: the plain forms, and faster ones of softmax for the shortest and the longest contexts.

Queries, keys and values are (batch, time, head, unit), and the queries are those of the last positions.
"""

from __future__ import annotations

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional

FEW_KEYS = 4
MANY_KEYS = 160
ROTARY_BASE = 10_000


def attention_weights(q: Tensor, k: Tensor) -> Tensor:
    """softmax(q kᵀ / √d) over each query's own position and the earlier ones: (batch, head, query, key)."""
    batch, _, heads, size = q.shape
    mask = _mask(q.shape[1], k.shape[1], q.dtype, q.device)
    scores = torch.baddbmm(mask, _by_head(q), _by_head(k).mT, alpha=size**-0.5)
    return scores.softmax(-1).unflatten(0, (batch, heads))


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Each head's output (batch, query, head, unit), by the form that is fastest at this length."""
    if k.shape[1] <= FEW_KEYS:
        return _attend_elementwise(q, k, v)
    if k.shape[1] > MANY_KEYS:
        return _attend_fused(q, k, v)
    return _weighted(attention_weights(q, k), v)


def linear_weights(q: Tensor, k: Tensor) -> Tensor:
    """q kᵀ / √d with no softmax, and 0 for later positions: (batch, head, query, key)."""
    batch, _, heads, size = q.shape
    past = _mask(q.shape[1], k.shape[1], q.dtype, q.device).exp() * size**-0.5
    return (torch.bmm(_by_head(q), _by_head(k).mT) * past).unflatten(0, (batch, heads))


def attend_linearly(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Each head's output (batch, query, head, unit) under `linear_weights`."""
    return _weighted(linear_weights(q, k), v)


# For each kind of attention: the function that gives its weights, and the one that gives its heads' outputs.
KINDS = {"softmax": (attention_weights, attend), "linear": (linear_weights, attend_linearly)}


def rotate(value: Tensor) -> Tensor:
    """Queries or keys with rotary positions (Su et al. 2021), so that their products depend on the lag alone.

    Unit i of d is paired with unit i + d/2, and the pair turns by ROTARY_BASE^(-2i/d) radians at each position.
    """
    cos, sin = _rotation(value.shape[1], value.shape[3], value.dtype, value.device)
    first, second = value.chunk(2, dim=3)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], 3)


def _weighted(weights: Tensor, v: Tensor) -> Tensor:
    return torch.bmm(weights.flatten(0, 1), _by_head(v)).unflatten(0, weights.shape[:2]).transpose(1, 2)


def _attend_elementwise(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Products of 2 x 2 matrices, and a softmax along a short last axis, do not vectorise."""
    mask = _mask(q.shape[1], k.shape[1], q.dtype, q.device)
    scores = (q[:, :, None] * k[:, None]).sum(-1).permute(2, 1, 0, 3)  # (key, query, batch, head)
    weights = torch.add(mask.T[..., None, None], scores, alpha=q.shape[3] ** -0.5).softmax(0)
    return (weights.permute(2, 1, 0, 3)[..., None] * v[:, None]).sum(2)


def _attend_fused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    # The kernel's own causal mask takes the queries for the first positions.
    mask = None if q.shape[1] == k.shape[1] else _mask(q.shape[1], k.shape[1], q.dtype, q.device)
    return functional.scaled_dot_product_attention(
        q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), mask, is_causal=mask is None
    ).transpose(1, 2)


def _by_head(value: Tensor) -> Tensor:
    """As (batch x head, time, unit)."""
    return value.transpose(1, 2).flatten(0, 1)


@functools.cache  # a recorded step points at these, so none may be dropped
def _mask(queries: int, keys: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.full((queries, keys), -math.inf, dtype=dtype).triu(keys - queries + 1).to(device)


@functools.cache  # as for the masks
def _rotation(length: int, size: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """The cosines and sines (time, 1, pair) of rotary positions."""
    rates = ROTARY_BASE ** (-torch.arange(0, size, 2, dtype=torch.float64) / size)
    angles = torch.arange(length)[:, None, None] * rates
    return angles.cos().to(device, dtype), angles.sin().to(device, dtype)
