"""A network in the user's terms: windows of observations in, predictions out, one site value for each step."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from studyrunner.errors import StepError, suggest
from studyrunner.models.architectures.layers import Pass, scaled
from studyrunner.models.hooks import AllRead, Edit, Hooks, Output
from studyrunner.spec.models import Model
from studyrunner.spec.sites import Site
from studyrunner.systems.trajectories import Trajectories, stream

PLAIN = Pass()


@functools.cache  # a recorded step cannot copy to the device, and points at these
def _constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=device)


def _select(value: Tensor, axis: int, indices: list[int]) -> Tensor:
    return torch.stack([value.select(axis, index) for index in indices], axis)


class Network(nn.Module):
    """Wraps an architecture's core with normalisation, tokens and bins.

    Call it on (batch, time, feature) in the user's units; it returns float64 predictions in those units.
    """

    shift: Tensor
    scale: Tensor
    mean: Tensor
    low: Tensor
    bin_width: Tensor
    _plain_dtype = torch.float32  # for a core without parameters

    def __init__(self, model: Model, train: Trajectories, seed: int, purpose: str = "weights") -> None:
        super().__init__()
        self.model, self.sites = model, [Site.of(name) for name in model.architecture.site_names()]
        self.predicted, self.tokens = train.predicted, len(train.features) if train.system.tokens else 0
        # A token is predicted from the one before it, so predicting the first needs a start token.
        self.lead = int(bool(self.tokens) and self.predicted[0] == 0)
        self.unread = self.tokens - self.predicted[-1] if self.tokens else 0
        features = (1 if self.tokens else len(train.features)) * (model.bins or 1)
        length = model.context * (self.tokens or 1) + self.lead - self.unread
        with torch.random.fork_rng([]):  # leaves a notebook's own random state alone
            torch.default_generator.manual_seed(int(stream(seed, purpose).integers(2**32)))
            self.core = model.architecture.module().build(model.architecture, features, features, length)
        for name, value in _statistics(model, train).items():
            self.register_buffer(name, torch.from_numpy(value))
        self.eval()

    @property
    def dtype(self) -> torch.dtype:
        return next((p.dtype for p in self.core.parameters() if p.is_floating_point()), self._plain_dtype)

    @property
    def device(self) -> torch.device:
        return next(self.core.parameters(), self.shift).device

    @property
    def stream_sites(self) -> list[Site]:
        """The sites on the main stream of the computation, in order."""
        return [site for site in self.sites if site.kind == "stream"]

    @property
    def layer_sites(self) -> list[Site]:
        """The sites that are a whole layer's output: on the main stream, or added to it."""
        return [site for site in self.sites if site.kind in ("stream", "branch")]

    @property
    def differentiable(self) -> bool:
        """Whether predictions have a derivative by the observations. They always have one by the sites."""
        return not self.model.bins

    def run(
        self,
        obs: Tensor,
        read: Collection[str] = (),
        edit: Mapping[str, Edit] | None = None,
        last: bool = False,
    ) -> Output:
        """One pass over windows (batch, time, feature) that reads some sites and edits others.

        An edit maps its site's value (batch, position, unit) to a new one. Gradients flow to `obs` and to
        whatever the edits close over.

        With `last`, the result holds the last position alone, and work that cannot affect it is skipped.
        An edit may then get only the newest positions, so line values up with the end of that axis.
        """
        hooks = self._hooks(read, edit or {}, last, stop=False)
        return Output(self(obs, Pass(hooks, keep=1 if last else None)), hooks.seen)

    def read(
        self, obs: Tensor, sites: Collection[str], edit: Mapping[str, Edit] | None = None, last: bool = False
    ) -> dict[str, Tensor]:
        """The `sites` of `run`'s output, from a pass that ends at the deepest of them."""
        hooks = self._hooks(sites, edit or {}, last, stop=True)
        with contextlib.suppress(AllRead):
            self(obs, Pass(hooks, keep=1 if last else None))
        return hooks.seen

    def _hooks(self, read: Collection[str], edit: Mapping[str, Edit], last: bool, stop: bool) -> Hooks:
        if unknown := {*read, *edit}.difference(self.sites):
            name = min(unknown)
            raise StepError(f'unknown site "{name}". {suggest(name, self.sites)}')
        return Hooks(read, edit, last, stop)

    def precise(self) -> Network:
        """A float64 copy on the CPU, for derivatives and identities that should hold to rounding error."""
        twin = copy.deepcopy(self, {id(self.model): self.model}).cpu().double()
        twin._plain_dtype = torch.float64
        return twin.requires_grad_(False)

    def encode(self, obs: Tensor, gate: Tensor | None = None) -> Tensor:
        """Normalised while still in float64, so that a large offset costs no precision."""
        return ((obs - scaled(self.shift, gate)) / self.scale).to(self.dtype)

    def forward(self, obs: Tensor, run: Pass = PLAIN) -> Tensor:
        out = self.raw(self.encode(obs, run.bias).to(self.device), run).cpu().double()
        if self.model.bins:
            index = out.softmax(-1) @ torch.arange(0.5, self.model.bins, dtype=torch.float64)
            out = self.low[self.predicted] + index * self.bin_width[self.predicted]
        return out * self.scale[self.predicted] + scaled(self.shift[self.predicted], run.bias)

    def raw(self, x: Tensor, run: Pass) -> Tensor:
        """From normalised inputs to normalised predictions, or logits (..., bin) if it has bins."""
        bins, keep = self.model.bins, run.keep
        x = (self.binned(x)[..., None] == torch.arange(bins, device=x.device)).to(x) if bins else x[..., None]
        if self.tokens:
            x = functional.pad(x.flatten(1, 2), (0, 0, self.lead, -self.unread))
            tap = run.tap if run.tap is PLAIN.tap else functools.partial(self._by_step, run)
            out = self._steps(self.core(x, replace(run, tap=tap, keep=keep and keep * self.tokens)))
            out = _select(out, 2, [index - 1 + self.unread for index in self.predicted])
        else:
            out = self.core(x.flatten(2), run).unflatten(2, (len(self.predicted), -1))
        out = out[:, -keep:] if keep and out.shape[1] > keep else out
        return out if bins else out.squeeze(-1)

    def loss(self, x: Tensor, target: Tensor, run: Pass) -> Tensor:
        """`target` is normalised, and has every feature."""
        out = self.raw(x, run)
        if self.model.bins:
            return functional.cross_entropy(
                out.flatten(0, 2), _select(self.binned(target), 2, self.predicted).flatten()
            )
        return functional.mse_loss(out, _select(target, 2, self.predicted) if self.tokens else target)

    def binned(self, x: Tensor) -> Tensor:
        low, width = (
            _constant(tuple(part.tolist()), x.dtype, x.device) for part in (self.low, self.bin_width)
        )
        index = (x - low) / width
        return index.nan_to_num().clamp(0, (self.model.bins or 1) - 1).long()

    def _steps(self, value: Tensor) -> Tensor:
        """Tokens in groups (batch, step, token, feature), each ending on the last token read for its step."""
        return functional.pad(value, (0, 0, -value.shape[1] % self.tokens, 0)).unflatten(1, (-1, self.tokens))

    def _by_step(self, run: Pass, site: str, value: Tensor) -> Tensor:
        steps = self._steps(value)
        return run.tap(site, steps.flatten(2)).reshape(len(value), -1, value.shape[2])[:, -value.shape[1] :]

    def visible(self, obs: Tensor) -> Tensor:
        """The inputs as sites group them, so that a step's own targets are not among them."""
        if not self.tokens:
            return obs
        return self._steps(functional.pad(obs.flatten(1), (self.lead, -self.unread))[..., None]).flatten(2)


def _statistics(model: Model, train: Trajectories) -> dict[str, np.ndarray]:
    mean, deviation, least, greatest = train.summary.copy()
    ones = np.ones(len(mean))
    shift = mean.copy() if model.normalise == "standard" else 0 * ones
    spread = np.hypot(deviation, mean - shift)
    scale = ones if model.normalise == "none" else np.where(spread > 1e-13 * np.abs(mean), spread, ones)
    span = (greatest - least) / scale
    low, bin_width = (least - shift) / scale, np.where(span > 0, span, 1e-9) / (model.bins or 1)
    return {"shift": shift, "scale": scale, "mean": mean, "low": low, "bin_width": bin_width}
