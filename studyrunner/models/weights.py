"""Weights in files: studyrunner's own format, and state dicts from elsewhere."""

from __future__ import annotations

import pickle
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch

from studyrunner.errors import StepError
from studyrunner.models.network import Network

FORMAT = "1"
_FORMAT_KEY = "studyrunner_format"


def save_weights(network: Network, path: Path) -> None:
    """The core's tensors under `core.`, and the normalisation beside them."""
    tensors = {
        name: value.detach().cpu().clone().contiguous() for name, value in network.state_dict().items()
    }
    safetensors.torch.save_file(tensors, path, {_FORMAT_KEY: FORMAT})


def load_weights(network: Network, path: Path) -> None:
    try:
        if path.suffix == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                version = (file.metadata() or {}).get(_FORMAT_KEY)
            tensors = safetensors.torch.load_file(path)
        else:
            version, tensors = None, torch.load(path, map_location="cpu", weights_only=True)
    except (
        safetensors.SafetensorError,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        KeyError,
        IndexError,
    ):
        raise StepError(
            f"{path.name} is not a plain set of tensors. Save the model's state_dict(), best as safetensors"
        ) from None
    if version not in (None, FORMAT):
        raise StepError(
            f"{path.name} has weights format {version}, and this release reads format {FORMAT}. Upgrade studyrunner"
        )
    # A state dict from elsewhere belongs to the user's own module, or to a built-in core.
    target = network if version else getattr(network.core, "module", network.core)
    try:
        target.load_state_dict(tensors)
    except (RuntimeError, TypeError, AttributeError) as error:
        raise StepError(
            f"{path.name} does not fit this architecture: {' '.join(str(error).split())[:600]}"
        ) from None


def to_arrays(network: Network) -> dict[str, np.ndarray]:
    state = network.state_dict()
    return {name: (v.float() if v.dtype == torch.bfloat16 else v).cpu().numpy() for name, v in state.items()}


def from_arrays(network: Network, arrays: dict[str, np.ndarray]) -> Network:
    network.load_state_dict({name: torch.from_numpy(arrays[name]) for name in network.state_dict()})
    return network
