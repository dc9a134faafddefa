"""One seed for every random generator that a user's code may draw from."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from unittest import mock

import numpy as np
import torch


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch on the CPU, NumPy and `random` within the block, and put their states back after it."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    # NumPy calls `randbits` for the entropy of a generator that is given no seed, as in `default_rng()`.
    entropy = mock.patch.object(
        np.random.bit_generator, "randbits", random.Random(seed).getrandbits, create=True
    )
    with torch.random.fork_rng([]), entropy:
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
