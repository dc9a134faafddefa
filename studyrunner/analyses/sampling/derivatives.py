"""Batched derivatives of the last prediction: the true Jacobian, and the equivalent linear map."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from studyrunner.models.architectures.layers import Pass
from studyrunner.models.network import Network

CHUNK = 4096  # positions in one backward pass


@dataclass(frozen=True)
class Terms:
    """output = sum over lags of maps[lag] @ input[lag] + positional + bias. `maps` is (sample, lag, output, feature)."""

    maps: Tensor
    positional: Tensor
    bias: Tensor
    output: Tensor  # of the ordinary forward pass


def _derivatives(function: Callable[..., Tensor], *inputs: Tensor, whole: bool = False) -> list[Tensor]:
    """For each input (sample, time, feature), the derivative (sample, time, output, feature).

    Samples do not affect one another, so one backward pass for each output serves all of them.
    """
    chunks, size = [], len(inputs[0]) if whole else max(1, CHUNK // inputs[0].shape[1])
    for parts in zip(*(value.split(size) for value in inputs), strict=True):
        leaves = [part.clone().requires_grad_() for part in parts]
        with torch.enable_grad():
            outputs = function(*leaves).sum(0)
            rows = [
                torch.autograd.grad(
                    output, leaves, retain_graph=True, allow_unused=True, materialize_grads=True
                )
                if output.requires_grad
                else [torch.zeros_like(leaf) for leaf in leaves]
                for output in outputs
            ]
        chunks.append([torch.stack(same, 2) for same in zip(*rows, strict=True)])
    return [torch.cat(same) for same in zip(*chunks, strict=True)]


def jacobians(function: Callable[[Tensor], Tensor], obs: Tensor, whole: bool = False) -> Tensor:
    """(sample, lag, output, feature), for a function from windows to (sample, output). With
    `whole`, it is called on all samples at once."""
    return _derivatives(function, obs, whole=whole)[0].flip(1)


def last_predictions(network: Network, obs: Tensor) -> Tensor:
    """(sample, output), in chunks and without gradients."""
    with torch.no_grad():
        return torch.cat(
            [network.run(part, last=True).pred[:, -1] for part in obs.split(max(1, CHUNK // obs.shape[1]))]
        )


def linear_terms(network: Network, obs: Tensor) -> Terms:
    """The equivalent linear map of each window's last prediction."""

    def frozen(windows: Tensor, bias: Tensor, positional: Tensor) -> Tensor:
        return network(windows, Pass(keep=1, bias=bias, positional=positional))[:, -1]

    ones = obs.new_ones(len(obs), 1, 1)
    maps, bias, positional = _derivatives(frozen, obs, ones, ones)
    output = last_predictions(network, obs)
    return Terms(maps.flip(1), positional.flatten(1), bias.flatten(1), output)
