"""Matrix products between fixed tensors, for a trace.

They go to NumPy's OpenBLAS. At these sizes, torch's MKL takes about twice as long on an AMD EPYC.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from torch import Tensor

SMALL = 1e6  # multiplications, up to which OpenBLAS does not copy the operands first
SHORTEST = 64  # rows in a piece


def _pieces(length: int, width: int) -> int:
    """Into how many equal pieces to cut a long side, so that each product is small; 1 if there is no way."""
    counts = range(1, length // SHORTEST + 1)
    return next((n for n in counts if length % n == 0 and length // n * width <= SMALL), 1)


def product(left: Tensor, right: Tensor, result: Tensor) -> Iterator[Callable[[], Any]]:
    """The calls that write left @ right to result."""
    a, b, out = left.numpy(), right.numpy(), result.numpy()
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if a.ndim == 2 and (pieces := _pieces(rows, inner * columns)) > 1:  # a layer on many tokens
        if not b.flags.c_contiguous:
            weights, b = b, b.copy()
            yield functools.partial(np.copyto, b, weights)
        yield functools.partial(np.matmul, a.reshape(pieces, -1, inner), b, out.reshape(pieces, -1, columns))
    elif a.ndim == 2 and (pieces := _pieces(inner, rows * columns)) > 1:  # its weights' gradient
        parts = np.empty((pieces, rows, columns), out.dtype)
        yield functools.partial(
            np.matmul, a.T.reshape(pieces, -1, rows).mT, b.reshape(pieces, -1, columns), parts
        )
        yield functools.partial(np.add.reduce, parts, 0, None, out)
    else:
        yield functools.partial(np.matmul, a, b, out)
