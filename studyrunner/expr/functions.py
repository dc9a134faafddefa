"""The language's functions and operators, written once for NumPy and torch.

Every value is a float64 array with two leading batch axes, (trajectory, time), either of which may
have length 1. The axes after them are the user's: none for a scalar, one for a vector, two for a matrix.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from studyrunner.errors import StepError

Array = Any  # a NumPy array or a torch tensor; `xp` is its module
Kind = Literal["pure", "draw", "delay", "shift", "reduction", "model", "hypothesis"]
MAX_LENGTH = 1024  # of a vector, or of a matrix's side
MANY = 64


@dataclass(frozen=True)
class Function:
    """`kind` says where it may be used. Only `pure` functions and reductions have an `apply`."""

    usage: str
    doc: str
    fewest: int
    most: int
    kind: Kind = "pure"
    apply: Callable[..., Array] | None = None


def describe(value: Array) -> str:
    shape = tuple(value.shape[2:])
    if not shape:
        return "a scalar"
    return f"a vector of {shape[0]}" if len(shape) == 1 else f"a {shape[0]} x {shape[1]} matrix"


def whole(value: Array, what: str, low: int = -MAX_LENGTH) -> int:
    """A value that has to be one whole number for all samples, such as a size or an index."""
    number = float(value.reshape(-1)[0]) if tuple(value.shape) == (1, 1) else np.nan
    if not (low <= number <= MAX_LENGTH and number.is_integer()):
        raise StepError(f"{what} must be a constant whole number from {low} to {MAX_LENGTH}")
    return int(number)


def take(xp: Any, value: Array, axis: int, position: Array) -> Array:
    """Along one of the user's axes, the entry at each sample's own `position`, a scalar."""
    length = value.shape[axis]
    if position.ndim != 2:
        raise StepError(f"an index must be a scalar, not {describe(position)}")
    if (
        tuple(position.shape) == (1, 1)
        and (number := float(position[0, 0])).is_integer()
        and -length <= number < length
    ):
        return value[(slice(None),) * axis + (int(number),)]
    is_valid = (position == xp.round(position)) & (position >= -length) & (position < length)
    if not is_valid.all():
        raise StepError(f"{describe(value)} has no index {float(position[~is_valid][0]):g}; the first is 0")
    value, position = _share_batch(xp, (xp.moveaxis(value, axis, 2), position))
    rows, steps = (xp.arange(size) for size in position.shape)
    return value[rows[:, None], steps, position.astype(int) if xp is np else position.long()]


def align(*values: Array) -> list[Array]:
    """Give values one rank, so that a scalar spreads over a vector and a vector over a matrix's rows."""
    ndim = max(value.ndim for value in values)
    if ndim == 2:
        return list(values)
    aligned = [v.reshape(*v.shape[:2], *[1] * (ndim - v.ndim), *v.shape[2:]) for v in values]
    if any(len({v.shape[axis] for v in aligned} - {1}) > 1 for axis in range(2, ndim)):
        raise StepError(f"cannot combine {' with '.join(map(describe, values))}")
    return aligned


def _share_batch(xp: Any, values: Any) -> list[Array]:
    batch = np.broadcast_shapes(*(tuple(value.shape[:2]) for value in values))
    return [xp.broadcast_to(value, (*batch, *value.shape[2:])) for value in values]


def entries(xp: Any, *values: Array) -> Array:
    """All entries of the values, in one vector."""
    return xp.concatenate([v.reshape(*v.shape[:2], -1) for v in _share_batch(xp, values)], 2)


def _need(value: Array, rank: int, square: bool = False) -> Array:
    if value.ndim - 2 != rank or (square and value.shape[2] != value.shape[3]):
        wanted = "a square matrix" if square else ("a scalar", "a vector", "a matrix")[rank]
        raise StepError(f"needs {wanted}, not {describe(value)}")
    return value


def _number(xp: Any, truth: Array) -> Array:
    return xp.asarray(truth, dtype=xp.float64)


def _list(xp: Any, *items: Array) -> Array:
    if len({tuple(item.shape[2:]) for item in items}) > 1 or items[0].ndim > 3:
        kinds = ", ".join(dict.fromkeys(map(describe, items)))
        raise StepError(f"a list holds scalars, or vectors of one length, not {kinds}; concat joins vectors")
    return xp.stack(_share_batch(xp, items), 2)


def _matmul(xp: Any, a: Array, b: Array) -> Array:
    if min(a.ndim, b.ndim) == 2 or a.shape[-1] != b.shape[2]:
        raise StepError(f"cannot multiply {describe(a)} by {describe(b)} with @")
    if b.ndim == 3:
        return operator.mul(*align(a, b)).sum(-1)
    return a @ b if a.ndim == 4 else (a[..., None] * b).sum(2)


def _dot(xp: Any, a: Array, b: Array) -> Array:
    return _matmul(xp, _need(a, 1), _need(b, 1))


def _cross(xp: Any, a: Array, b: Array) -> Array:
    if a.shape[2:] != b.shape[2:] or tuple(a.shape[2:]) not in ((2,), (3,)):
        raise StepError(f"needs two vectors of 2 or of 3, not {describe(a)} and {describe(b)}")
    if a.shape[2] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def expm(xp: Any, matrix: Array) -> Array:
    if xp is np:
        import scipy.linalg

        return scipy.linalg.expm(_need(matrix, 2, square=True))
    return xp.linalg.matrix_exp(_need(matrix, 2, square=True).contiguous())


def _solve(xp: Any, matrix: Array, right: Array) -> Array:
    if right.ndim == 2 or right.shape[2] != _need(matrix, 2, square=True).shape[2]:
        raise StepError(f"cannot solve {describe(matrix)} for {describe(right)}")
    matrix, right = _share_batch(xp, (matrix, right))
    return (
        xp.linalg.solve(matrix, right)
        if right.ndim == 4
        else xp.linalg.solve(matrix, right[..., None])[..., 0]
    )


def _softmax(xp: Any, value: Array) -> Array:
    if value.ndim == 2:
        raise StepError("needs a vector or a matrix, not a scalar")
    weights = xp.exp(value - xp.amax(value, -1)[..., None])
    return weights / weights.sum(-1)[..., None]


def _eigvals(xp: Any, matrix: Array, part: str = "real") -> Array:
    # Both libraries refuse a whole batch for one matrix that is not finite.
    finite = xp.isfinite(entries(xp, _need(matrix, 2, square=True))).all(2)[..., None]
    values = xp.linalg.eigvals(xp.where(finite[..., None], matrix, 0))
    take = np.take_along_axis if xp is np else xp.take_along_dim
    for key in (xp.imag, xp.real):
        values = take(values, xp.argsort(key(values), stable=True), 2)
    return xp.where(finite, getattr(xp, part)(values), np.nan)


def _diag(xp: Any, value: Array) -> Array:
    if value.ndim == 3:
        return value[..., None] * xp.eye(value.shape[2], dtype=xp.float64)
    return xp.diagonal(_need(value, 2, square=True), 0, 2, 3)


def _joined(xp: Any, values: Any, axis: int) -> Array:
    if sum(value.shape[axis] for value in values) > MAX_LENGTH:
        raise StepError(f"the result would be longer than the limit of {MAX_LENGTH}")
    return xp.concatenate(_share_batch(xp, values), axis)


def block(xp: Any, rows: list[list[Array]]) -> Array:
    for row in rows:
        if len({_need(cell, 2).shape[2] for cell in row}) > 1:
            raise StepError("the matrices in a row of block must be equally tall")
    strips = [_joined(xp, row, 3) for row in rows]
    if len({strip.shape[3] for strip in strips}) > 1:
        raise StepError("the rows of block must be equally wide")
    return _joined(xp, strips, 2)


def _filled(name: str) -> Callable[..., Array]:
    return lambda xp, *sizes: getattr(xp, name)(
        (1, 1, *(whole(size, "a size", 1) for size in sizes)), dtype=xp.float64
    )


def _extreme(pair: str, over: str) -> Callable[..., Array]:
    def apply(xp: Any, *values: Array) -> Array:
        if len(values) == 1:
            return getattr(xp, over)(entries(xp, *values), 2)
        return functools.reduce(getattr(xp, pair), align(*values))

    return apply


def _each(name: str) -> Callable[..., Array]:
    return lambda xp, *values: getattr(xp, name)(*align(*values))


def _arithmetic(op: Callable[..., Array]) -> Callable[..., Array]:
    return lambda xp, *values: op(*align(*values))


def _test(op: Callable[..., Array]) -> Callable[..., Array]:
    return lambda xp, *values: _number(xp, op(*align(*values)))


def _power(xp: Any, base: Array, exponent: Array) -> Array:
    # A plain number as the exponent lets both libraries square and take roots directly.
    if tuple(exponent.shape) == (1, 1) and not getattr(exponent, "requires_grad", False):
        return base ** float(exponent[0, 0])
    return operator.pow(*align(base, exponent))


def _where(xp: Any, *values: Array) -> Array:
    test, yes, no = align(*values)
    return xp.where(test != 0, yes, no)


def _slope(x: Array, y: Array) -> float:
    return np.mean((x - x.mean()) * (y - y.mean())) / x.var() if np.ptp(x) else np.nan


def _corr(x: Array, y: Array) -> float:
    return _slope(x, y) * x.std() / y.std() if np.ptp(y) else np.nan


def _quantile(x: Array, q: Array) -> float:
    if np.ptp(q) or not 0 <= q[0] <= 1:
        raise StepError("needs one share between 0 and 1")
    return float(np.quantile(x, q[0]))


OPERATORS: dict[str, Callable[..., Array]] = {
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(operator.truediv),
    "%": _arithmetic(operator.mod),
    "^": _power,
    "@": _matmul,
    "negative": _arithmetic(operator.neg),
    "<": _test(operator.lt),
    "<=": _test(operator.le),
    ">": _test(operator.gt),
    ">=": _test(operator.ge),
    "==": _test(operator.eq),
    "!=": _test(operator.ne),
    "and": _test(lambda a, b: (a != 0) & (b != 0)),
    "or": _test(lambda a, b: (a != 0) | (b != 0)),
    "not": _test(lambda a: a == 0),
    "list": _list,
}


def _declare(usage: str, doc: str, apply: Callable[..., Array] | None, kind: Kind = "pure") -> Function:
    """The usage line also gives the number of arguments: `n=1` is optional and `...` is any more."""
    names = [name for name in usage[usage.index("(") + 1 : -1].split(", ") if name and name != "size=n"]
    fewest = sum("=" not in name and name != "..." for name in names)
    return Function(usage, doc, fewest, MANY if "..." in names else len(names), kind, apply)


_ENTRYWISE = "sin cos tan asin acos atan sinh cosh tanh exp log log10 sqrt abs sign floor ceil round"
_FOR_HYPOTHESES = {
    "recall(key, value, width, where=window, most=all)": "The mean of value over the window's earlier steps, weighted by a Gaussian of that width in the distance between their key and the present one; width 0 takes the nearest. With `'train'`, over the training split, or a sample of at `most` so many of its steps.",
    "lags(q, n)": "q at this step and at the n - 1 before it, in one vector, newest first.",
    "context()": "The model's context.",
    "target()": "What the model is to predict at this step: `next(obs)`, or the predicted tokens.",
    "shown()": "What the model has just been shown: `obs`, or this step's tokens before the first predicted one.",
    "train_mean(q)": "Each entry's mean over the training split.",
    "train_std(q)": "Each entry's standard deviation there, or 1 if it is constant.",
    "rate(obs)": "The time derivative that the system's equations give for this observation.",
    "acceleration(obs, before)": "The second derivative. The observation one step `before` gives any velocities that are not observed.",
    "flow(obs, before)": "The next observation under the system's equations, solved exactly.",
    "parameters()": "The drawn parameters that those equations use, in one vector; 0 if there are none.",
    "with_parameters(values, q)": "q, with `values` in place of `parameters()`.",
}
_TABLE = [
    *(_declare(f"{name}(x)", "Entry by entry.", _each(name)) for name in _ENTRYWISE.split()),
    _declare("atan2(y, x)", "The angle of the point (x, y).", _each("atan2")),
    _declare("min(a, ...)", "The least of several values, or of one's entries.", _extreme("minimum", "amin")),
    _declare("max(a, ...)", "The most of several values, or of one's entries.", _extreme("maximum", "amax")),
    _declare("where(test, a, b)", "a where the test holds, otherwise b.", _where),
    _declare("sum(v)", "The sum of the entries.", lambda xp, v: entries(xp, v).sum(2)),
    _declare("norm(v)", "The Euclidean norm.", lambda xp, v: xp.linalg.norm(entries(xp, v), None, 2)),
    _declare("dot(a, b)", "The scalar product.", _dot),
    _declare("cross(a, b)", "The cross product; a scalar for vectors of 2.", _cross),
    _declare(
        "outer(a, b)", "The outer product.", lambda _, a, b: _need(a, 1)[..., None] * _need(b, 1)[:, :, None]
    ),
    _declare("trace(M)", "The diagonal's sum.", lambda xp, m: _diag(xp, _need(m, 2)).sum(2)),
    _declare("det(M)", "The determinant.", lambda xp, m: xp.linalg.det(_need(m, 2, square=True))),
    _declare("inv(M)", "The inverse.", lambda xp, m: xp.linalg.inv(_need(m, 2, square=True))),
    _declare("solve(M, b)", "The x with M @ x = b, for a vector or a matrix b.", _solve),
    _declare(
        "eigvals(M, part='real')",
        "The eigenvalues' `'real'` parts, `'imag'` parts or `'abs'` values, in order of real part, least first.",
        _eigvals,
    ),
    _declare("softmax(v)", "exp(v), scaled to sum to 1; for a matrix, row by row.", _softmax),
    _declare(
        "size(v)",
        "The number of entries.",
        lambda xp, v: xp.full((1, 1), math.prod(v.shape[2:]), dtype=xp.float64),
    ),
    _declare("transpose(M)", "Rows as columns.", lambda xp, m: xp.swapaxes(_need(m, 2), 2, 3)),
    _declare("expm(M)", "The matrix exponential.", expm),
    _declare(
        "matrix_power(M, n)",
        "M multiplied by itself n times.",
        lambda xp, m, n: xp.linalg.matrix_power(_need(m, 2, square=True), whole(n, "the power")),
    ),
    _declare("diag(v)", "A diagonal matrix from a vector, or a matrix's diagonal.", _diag),
    _declare("eye(n)", "The identity matrix.", lambda xp, n: _diag(xp, _filled("ones")(xp, n))),
    _declare("zeros(n, columns=none)", "A vector or matrix of zeros.", _filled("zeros")),
    _declare("ones(n, columns=none)", "A vector or matrix of ones.", _filled("ones")),
    _declare(
        "arange(n)",
        "The vector 0, 1, ..., n - 1.",
        lambda xp, n: xp.arange(whole(n, "a size", 1), dtype=xp.float64)[None, None],
    ),
    _declare(
        "roll(v, n)",
        "Entries (a matrix's rows) moved n places on, around the end.",
        lambda xp, v, n: xp.roll(v if v.ndim == 4 else _need(v, 1), whole(n, "the shift"), 2),
    ),
    _declare(
        "concat(a, ...)", "All entries in one vector.", lambda xp, *v: _joined(xp, [entries(xp, *v)], 2)
    ),
    _declare("block(rows)", "A matrix from a list of lists of matrices.", None),
    _declare("uniform(a, b, size=n)", "Drawn evenly between a and b.", None, "draw"),
    _declare("loguniform(a, b, size=n)", "Drawn evenly in the logarithm.", None, "draw"),
    _declare("normal(mean, std, size=n)", "Drawn from a Gaussian.", None, "draw"),
    _declare("choice(a, ..., size=n)", "One of the arguments, each equally likely.", None, "draw"),
    _declare(
        "categorical(weights, size=n)",
        "An index from 0, drawn in proportion to the weights; for a matrix, one for each row.",
        None,
        "draw",
    ),
    _declare(
        "delay(x, tau)",
        "In `ode`: x at the time t - tau; before the start, its initial value.",
        None,
        "delay",
    ),
    _declare("prev(q, n=1)", "q, n steps earlier.", None, "shift"),
    _declare("next(q, n=1)", "q, n steps later.", None, "shift"),
    _declare("mean(x)", "The mean over samples and entries.", np.mean, "reduction"),
    _declare("median(x)", "The median over samples and entries.", np.median, "reduction"),
    _declare("std(x)", "The standard deviation over samples and entries.", np.std, "reduction"),
    _declare("quantile(x, q)", "The value that a share q lies below.", _quantile, "reduction"),
    _declare("slope(x, y)", "The least-squares slope of y on x.", _slope, "reduction"),
    _declare(
        "intercept(x, y)", "That line at x = 0.", lambda x, y: y.mean() - _slope(x, y) * x.mean(), "reduction"
    ),
    _declare("corr(x, y)", "Pearson's correlation.", _corr, "reduction"),
    _declare(
        "linear_map(lag)", "The equivalent linear map's matrix; lag 0 is the newest input.", None, "model"
    ),
    _declare("positional_term()", "What the position embeddings add to the prediction.", None, "model"),
    _declare("bias_term()", "What biases and normalisation offsets add to it.", None, "model"),
    _declare("jacobian(lag)", "The true derivative of the prediction by that input.", None, "model"),
    _declare(
        "predicted(hypothesis)", "The next observation under a hypothesis, named in quotes.", None, "model"
    ),
    *(_declare(usage, doc, None, "hypothesis") for usage, doc in _FOR_HYPOTHESES.items()),
]
FUNCTIONS = {function.usage.partition("(")[0]: function for function in _TABLE}
