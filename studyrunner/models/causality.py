"""Checks that a model is one that the analyses can be trusted on."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from studyrunner.errors import StepError
from studyrunner.models.architectures.layers import Pass
from studyrunner.models.network import Network


def check_causal(network: Network, obs: Tensor) -> None:
    """Refuse a model whose predictions or sites depend on later steps, on other samples, or on chance."""

    def trace(windows: Tensor) -> list[Tensor]:
        seen: list[Tensor] = []

        def tap(site: str, value: Tensor) -> Tensor:
            seen.append(value)
            return value

        with torch.no_grad():
            return [network.raw(network.encode(windows), Pass(tap)), *seen]

    cut = obs.shape[1] // 2
    later, others = obs.clone(), obs.clone()
    later[:, cut:], others[1:] = obs.roll(1, 0)[:, cut:], obs[1:].flip(1) + network.scale
    base = trace(obs)
    for windows, part, fault in (
        (obs, np.s_[:], "gives different outputs for the same input in eval mode; is dropout forced on?"),
        (others, np.s_[:1], "mixes the samples of a batch; does a layer need batch_first=True?"),
        (
            later,
            np.s_[:, : 0 if network.model.last_only else cut],
            "sees the future: it needs a causal mask",
        ),
    ):
        for before, after in zip(base, trace(windows), strict=True):
            if ((before[part] - after[part]).abs() > 1e-5 * before.abs().max()).any():
                raise StepError(f"this model {fault}")
