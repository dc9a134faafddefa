"""Context windows drawn from a split, with the values of expressions and of the model on them."""

from __future__ import annotations

import functools
import hashlib
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor

from studyrunner.analyses.sampling.derivatives import Terms, jacobians, linear_terms
from studyrunner.errors import StepError
from studyrunner.expr import FUNCTIONS, Array, Expr, Scope, Source
from studyrunner.expr.functions import entries, whole
from studyrunner.expr.scope import Reach
from studyrunner.models.architectures.layers import Pass
from studyrunner.models.network import Network
from studyrunner.spec.analysis import Analysis
from studyrunner.spec.systems import closure
from studyrunner.systems.trajectories import Frames, Trajectories, stream

if TYPE_CHECKING:
    from studyrunner.analyses.sampling.subject import Subject

FIT, VALIDATION, TEST = range(3)  # the folds: a half, a quarter and a quarter of the trajectories
TOO_FEW = (
    "fitting, choosing and scoring need separate trajectories, and too few have samples. Use a larger split"
)
CHUNK = 8192  # positions in one forward pass
T = TypeVar("T")
Edit = Callable[[slice, Tensor], Tensor]  # (which samples, their site values) -> new values


class Samples:
    """Values have the axes (sample, position, ...), with one position if `last`. Samples are in order of
    fold, and all windows of a trajectory lie in one fold. Only positions in `mask` count."""

    def __init__(
        self,
        subject: Subject,
        options: Analysis,
        data: Trajectories,
        context: int,
        last: bool,
        rows: np.ndarray,
        starts: np.ndarray,
    ) -> None:
        self.subject, self.options, self.data, self.context, self.last = subject, options, data, context, last
        self.rows, self.starts = rows, starts
        self.folds = torch.from_numpy(folds_of(data)[rows])
        self.window = starts[:, None] + np.arange(context)
        self.steps = self.window[:, -1:] if last else self.window
        self.scope = self.scope_with(None)

    def __len__(self) -> int:
        return len(self.rows)

    def scope_with(self, pred: Tensor | None) -> Scope:
        """The analysis's scope, where `pred` is the given one in place of the model's own."""
        definitions = self.data.system.definitions(self.data.split)
        return Scope(_Probed(self, pred), definitions, self.subject.predictions).within(self.options.define)

    @property
    def world(self) -> Scope:
        """The system's scope, without the analysis's local names."""
        assert self.scope.parent
        return self.scope.parent

    def observed(self, steps: np.ndarray) -> Tensor:
        return self.data.scope(self.rows, steps, torch)["obs"]

    @functools.cached_property
    def obs(self) -> Tensor:
        """The model's input: (sample, context, feature)."""
        return self.observed(self.window)

    @functools.cached_property
    def target(self) -> Tensor:
        return self.observed(self.steps + self.data.ahead)[..., self.data.predicted]

    @functools.cached_property
    def pred(self) -> Tensor:
        return torch.cat([pred for _, pred, _ in self.gathered()])

    @functools.cached_property
    def terms(self) -> Terms:
        return linear_terms(self.subject.trained.precise, self.obs)

    @functools.cached_property
    def jacobians(self) -> Tensor:
        network = self.subject.trained.precise
        return jacobians(lambda obs: network(obs, Pass(keep=1))[:, -1], self.obs)

    def inside(self, reach: Reach) -> Tensor:
        """Where the neighbours that `reach` asks for exist."""
        return torch.from_numpy(
            (self.steps + reach[0] >= 0) & (self.steps + reach[1] < self.data.lengths[self.rows, None])
        )

    def passes(self, use_model: bool) -> Tensor:
        where, define = self.options.where, self.options.define
        keep = self.inside((0, 0))
        if where is None:
            return keep
        parts = [where, *(define[name] for name in closure([where], define) & define.keys())]
        if not use_model and any(
            "pred" in e.names or any(FUNCTIONS[c].kind in ("model", "reduction") for c in e.calls)
            for e in parts
        ):
            return keep
        # A filter's own reductions run over all samples, as the filter is not yet known.
        scope = Scope(
            _Probed(self, None, filtered=False), self.world.definitions, self.subject.predictions
        ).within(define)
        if (test := scope(where)).ndim != 2:
            raise StepError("a filter must be one test, not a vector", where.text)
        return keep if self.subject.dry_run else self.inside(scope.reach(where)) & (test != 0)

    @functools.cached_property
    def complete(self) -> Tensor:
        """Where every expression of the analysis and of its hypotheses has its neighbours."""
        keep = self.inside(self.scope.reach(*(expr for _, expr in self.options.expressions())))
        for hypothesis in self.subject.hypotheses:
            spec = hypothesis.spec
            keep &= self.inside(
                self.world.within(spec.local).reach(*(expr for _, expr in spec.expressions()))
            )
        return keep

    @functools.cached_property
    def mask(self) -> Tensor:
        if not (mask := self.complete & self.passes(use_model=True)).any():
            raise StepError(
                "no sample passes the filter", self.options.where.text if self.options.where else ""
            )
        return mask

    def full(self, value: Tensor) -> Tensor:
        """As (sample, position, entry), for every sample and position."""
        flat = entries(torch, value)
        return flat.expand(*self.steps.shape, flat.shape[2])

    def only(self, fold: int, most: int | None = None) -> Samples:
        if not len(keep := np.flatnonzero(self.folds == fold)[:most]):
            raise StepError(TOO_FEW)
        return Samples(
            self.subject, self.options, self.data, self.context, self.last, self.rows[keep], self.starts[keep]
        )

    def at_last(self, most: int) -> Samples:
        """Some of the samples whose last position counts, at that position alone."""
        if not len(keep := np.flatnonzero(self.mask[:, -1])[:most]):
            raise StepError("no sample passes the filter at its last position", str(self.options.where or ""))
        return Samples(
            self.subject, self.options, self.data, self.context, True, self.rows[keep], self.starts[keep]
        )

    def unfiltered(self) -> Samples:
        options = self.options.model_copy(update={"where": None})
        return Samples(self.subject, options, self.data, self.context, self.last, self.rows, self.starts)

    def reduce(self, expr: Expr, scope: Scope | None = None) -> float:
        if (value := (scope or self.scope)(expr)).shape != (1, 1):
            raise StepError("must be one number: reduce it with mean, median or the like", expr.text)
        return float(value)

    def error(self, pred: Tensor, target: Tensor | None = None) -> Tensor:
        """Squared errors (sample, position), averaged over features."""
        return (pred - (self.target if target is None else target)).square().mean(-1)

    def average(self, values: Tensor) -> float:
        """The mean of (sample, position) values over the mask."""
        return float(values[self.mask].mean())

    def by_position(self, values: Tensor) -> Tensor:
        return torch.where(self.mask, values, 0).sum(0) / self.mask.sum(0)

    def median_by_position(self, values: Tensor) -> Tensor:
        return torch.where(self.mask, values.nan_to_num(torch.inf, torch.inf), torch.nan).nanmedian(0).values

    def settled(self, values: Tensor) -> float:
        """The mean over the second half of the context. The first steps cannot be predicted by any model
        that has to infer its parameters, and would put one floor under all good models."""
        return float(self.by_position(values)[values.shape[1] // 2 :].nanmean())

    def chunks(self) -> Iterator[slice]:
        """Runs of samples that fit one forward pass, each within one fold."""
        size = max(1, CHUNK // self.context)
        edges = np.searchsorted(self.folds.numpy(), range(4)).tolist()
        for index in range(3):
            yield from (
                slice(at, min(at + size, edges[index + 1]))
                for at in range(edges[index], edges[index + 1], size)
            )

    def identity(self, part: slice = slice(None)) -> bytes:
        return hashlib.sha1(
            self.obs[part].numpy().tobytes() + repr((self.context, self.last)).encode()
        ).digest()

    def remembered(self, compute: Callable[[], T], values: Tensor, *settings: object) -> T:
        """`compute()`, unless an analysis of this model just did the same with the same samples and values."""
        key = hashlib.sha1(
            self.identity()
            + repr((values.shape, settings)).encode()
            + self.mask.numpy().tobytes()
            + self.rows.tobytes()
        )
        key.update(values.contiguous().numpy().data)
        held = self.subject.trained.activations.moments
        if key.digest() not in held:
            if len(held) == 3:
                del held[next(iter(held))]
            held[key.digest()] = compute()
        return held[key.digest()]

    def gathered(self, network: Network | None = None) -> Iterator[tuple[slice, Tensor, dict[str, Tensor]]]:
        """Predictions and site values, chunk by chunk."""
        for part in self.chunks():
            yield (
                part,
                *self.subject.trained.activations.get(
                    network or self.subject.network, self.obs[part], self.identity(part), self.last
                ),
            )

    def site(self, name: str) -> Tensor:
        return torch.cat([sites[name] for _, _, sites in self.gathered()]).double()

    def replaced(self, site: str, values: Tensor) -> Tensor:
        """Predictions with `values` in place of a site, wherever the expressions behind them are defined."""
        return self.predict(
            site, lambda part, own: torch.where(self.complete[part, :, None], values[part], own)
        )

    def predict(self, site: str = "", edit: Edit | None = None, obs: Tensor | None = None) -> Tensor:
        """Predictions with a site edited, or from other inputs."""
        pred = torch.empty_like(self.target)
        for part in self.chunks():

            def tap(name: str, value: Tensor, part: slice = part) -> Tensor:
                if name != site or edit is None:
                    return value
                kept = value.shape[1] - self.steps.shape[1]
                new = edit(part, value[:, kept:].cpu().double()).to(value)
                return torch.cat([value[:, :kept], new.expand_as(value[:, kept:])], 1)

            with torch.no_grad():
                pred[part] = self.subject.network(
                    (self.obs if obs is None else obs)[part], Pass(tap, keep=1 if self.last else None)
                )
        return pred


class _Probed(Frames):
    """Adds the model's values, and the samples that reductions run over."""

    def __init__(self, samples: Samples, pred: Tensor | None, filtered: bool = True) -> None:
        super().__init__(samples.data, samples.rows, samples.steps, torch)
        # Weakly, or the samples and all activations behind them would wait for the cycle collector.
        self.samples, self.pred, self.filtered = weakref.proxy(samples), pred, filtered

    def value(self, name: str) -> Array | None:
        if name == "pred":
            return self.samples.pred if self.pred is None else self.pred
        return super().value(name)

    def shifted(self, steps: int) -> Source:
        return _Elsewhere(self.data, self.rows, self.steps + steps, torch)

    def call(self, name: str, args: list[Array], keywords: dict[str, Array]) -> Array:
        if not args:
            return getattr(self.samples.terms, name.removesuffix("_term"))[:, None]
        if (lag := whole(args[0], "the lag", 0)) >= self.samples.context:
            raise StepError(
                f"a context of {self.samples.context} has no lag {lag}; the newest input is lag 0"
            )
        return (self.samples.jacobians if name == "jacobian" else self.samples.terms.maps)[:, None, lag]

    def select(self, values: list[Array], reach: Reach) -> list[np.ndarray]:
        mask = self.samples.mask if self.filtered else self.samples.inside(reach)
        return [
            self.samples.full(value)[mask].flatten().numpy() for value in torch.broadcast_tensors(*values)
        ]


class _Elsewhere(Frames):
    def value(self, name: str) -> Array | None:
        if name == "pred":
            raise StepError(
                "prev and next shift the data, not the model's values; compare pred with next(obs)"
            )
        return super().value(name)

    def shifted(self, steps: int) -> Source:
        return _Elsewhere(self.data, self.rows, self.steps + steps, torch)


def folds_of(data: Trajectories) -> np.ndarray:
    """Each trajectory's fold."""
    return np.array([FIT, TEST, VALIDATION, FIT])[stream("folds").permutation(len(data)) % 4]


def draw_windows(
    build: Callable[[np.ndarray, np.ndarray], Samples],
    data: Trajectories,
    length: int,
    count: int,
    subject: Subject,
) -> Samples:
    """Up to `count` of the stretches of `length` steps in which some position counts."""
    rows, starts = data.runs(length)
    order, chosen = subject.rng("windows").permutation(len(rows)), np.zeros(0, int)
    for at in range(0, len(order), size := max(2 * count, 2000)):
        batch = order[at : at + size]
        tried = build(rows[batch], starts[batch])
        chosen = np.concatenate(
            [chosen, batch[(tried.complete & tried.passes(use_model=False)).any(1).numpy()]]
        )[:count]
        if len(chosen) == count:
            break
    if not len(chosen):
        where = tried.options.where
        raise StepError(
            "no sample passes the filter and has the neighbours that prev and next need",
            where.text if where else "",
        )
    if subject.replicate:
        present, owner = np.unique(rows[chosen], return_inverse=True)
        copies = subject.rng(f"replicate {subject.replicate}").multinomial(
            len(present), np.full(len(present), 1 / len(present))
        )
        chosen = np.repeat(chosen, copies[owner])
    chosen = chosen[np.argsort(folds_of(data)[rows[chosen]], kind="stable")]
    return build(rows[chosen], starts[chosen])
