"""Causal softmax attention: the plain form, and faster ones for the shortest and the longest contexts.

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
    weights = attention_weights(q, k)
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
