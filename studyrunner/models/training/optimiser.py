"""SOAP (Vyas et al. 2024) and AdamW over one flat buffer, for one model or a stack of them.

SOAP is Adam run in the eigenbases of each matrix's gradient covariances, G Gᵀ and Gᵀ G; with no bases it
is AdamW. These models are so small that a loop over parameters costs more than the arithmetic, so
matrices of one shape are stepped together, and everything else in single operations on the buffer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

REFRESH = 10  # steps between updates of the bases
MAX_SIDE = 1024  # a larger matrix gets plain Adam
EPS = 1e-8


def orthonormal(product: Tensor, basis: Tensor) -> Tensor:
    """Q of the QR factorisation of `product`, a covariance times `basis`, by two rounds of Cholesky QR.

    CUDA factorises by QR one matrix at a time, but by Cholesky in batches. Adding a little of `basis` gives
    the full rank that it needs; it shifts the covariance's eigenvalues, and leaves the eigenvectors.
    """
    q = product.double()
    q = torch.addcmul(q, basis, 1e-7 * q.norm(dim=(1, 2), keepdim=True) + 1e-60)
    for _ in range(2):
        gram = q.mT @ q
        gram.diagonal(dim1=1, dim2=2).mul_(1 + 1e-12)  # so that rounding cannot make it indefinite
        q = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(gram).L.mT, q, upper=True, left=False)
    return q


class Matrices:
    """The matrices of one shape, as (model x matrix, row, column), with their covariances and bases."""

    def __init__(self, values: Tensor, span: slice, shape: tuple[int, ...]) -> None:
        self.span, self.shape = span, shape
        self.covariances = [values.new_zeros(len(self.of(values)), side, side) for side in shape]
        self.bases = [torch.zeros_like(covariance) for covariance in self.covariances]

    def of(self, flat: Tensor) -> Tensor:
        return flat[:, self.span].reshape(-1, *self.shape)

    def rotate(self, value: Tensor) -> Tensor:
        return torch.bmm(torch.bmm(self.bases[0].mT, value), self.bases[1])

    def rotate_back(self, value: Tensor) -> Tensor:
        return torch.bmm(torch.bmm(self.bases[0], value), self.bases[1].mT)

    def observe(self, grad: Tensor, decay: float) -> None:
        self.covariances[0].baddbmm_(grad, grad.mT, beta=decay, alpha=1 - decay)
        self.covariances[1].baddbmm_(grad.mT, grad, beta=decay, alpha=1 - decay)

    def start(self) -> None:
        for covariance, basis in zip(self.covariances, self.bases, strict=True):
            # A model that is not finite fails by its loss, and must not take its neighbours along.
            basis.copy_(torch.linalg.eigh(covariance.cpu().nan_to_num().double()).eigenvectors.flip(-1))

    def refresh(self, square: Tensor) -> Tensor:
        """One power iteration. Gives the second moment in the order of the new bases."""
        for axis, (covariance, basis) in enumerate(zip(self.covariances, self.bases, strict=True)):
            product = covariance @ basis
            order = (basis * product).sum(1).argsort(dim=1, descending=True, stable=True)
            square = square.gather(1 + axis, order.unsqueeze(2 - axis).expand_as(square))
            columns = order[:, None].expand_as(basis)
            if basis.is_cuda:
                basis.copy_(orthonormal(product.gather(2, columns), basis.gather(2, columns)))
            else:
                basis.copy_(torch.linalg.qr(product.gather(2, columns).cpu()).Q)
        return square


class Optimiser:
    """Moves the parameters into one buffer (model, entry). Gradients come in the order of `parameters`.

    If they are `stacked`, each parameter's first axis is the model. Nothing passes from one model to another.
    """

    def __init__(self, parameters: Sequence[Tensor], soap: bool, stacked: bool = False) -> None:
        def shape(parameter: Tensor) -> tuple[int, ...]:
            own = parameter.shape[stacked:]
            matrix = (own[0], math.prod(own[1:])) if soap and len(own) > 1 else ()
            return matrix if max(matrix, default=0) <= MAX_SIDE else ()

        self.parameters, self.soap = sorted(parameters, key=shape), soap
        self.models = len(parameters[0]) if stacked else 1
        self.betas, self.count = (0.95, 0.95) if soap else (0.9, 0.999), -1 if soap else 0
        self.values = self._flat([parameter.detach() for parameter in self.parameters])
        self.mean, self.square = torch.zeros_like(self.values), torch.zeros_like(self.values)
        spans: dict[tuple[int, ...], slice] = {}
        start = 0
        for parameter in self.parameters:
            stop = start + parameter.numel() // self.models
            parameter.data = self.values[:, start:stop].view_as(parameter)
            spans[shape(parameter)] = slice(spans.get(shape(parameter), slice(start, stop)).start, stop)
            start = stop
        self.plain = spans.pop((), slice(0))
        self.groups = [Matrices(self.values, span, sides) for sides, span in spans.items()]

    def state(self) -> list[Tensor]:
        """Views (model, entry) of every tensor that decides the steps to come, the values first."""
        held = [tensor for group in self.groups for tensor in (*group.covariances, *group.bases)]
        return [tensor.view(self.models, -1) for tensor in (self.values, self.mean, self.square, *held)]

    def controls(self, count: int, lr: float, weight_decay: float, clip: float) -> tuple[float, ...]:
        """All that differs between models, or between their steps, for update number `count`."""
        correction = math.sqrt(1 - self.betas[1] ** count)
        eps = EPS if self.soap else EPS * correction  # AdamW adds it after the correction, and SOAP before
        return clip or math.inf, 1 - lr * weight_decay, -lr * correction / (1 - self.betas[0] ** count), eps

    @torch.no_grad()
    def start(self, gradients: Sequence[Tensor], controls: Tensor) -> None:
        """Forget any steps so far, and set the bases from a first gradient."""
        for tensor in self.state()[1:]:
            tensor.zero_()
        self._observe(self._clipped(gradients, controls[0]))
        for group in self.groups:
            group.start()

    @torch.no_grad()
    def update(self, gradients: Sequence[Tensor], controls: Tensor) -> None:
        """`controls` is (control, model, 1)."""
        clip, shrink, rate, eps = controls
        grad = self._clipped(gradients, clip)
        rotated = self._through(Matrices.rotate, grad)
        self.mean.lerp_(rotated, 1 - self.betas[0])
        self.square.lerp_(rotated.square(), 1 - self.betas[1])
        direction = self._through(Matrices.rotate_back, self.mean / self.square.sqrt().add_(eps))
        self.values.mul_(shrink).addcmul_(direction, rate)
        self._observe(grad)

    @torch.no_grad()
    def refresh(self) -> None:
        """Update the bases. Both moments are held in the rotated space, and follow them."""
        mean = self._through(Matrices.rotate_back, self.mean)
        self.square.copy_(self._through(Matrices.refresh, self.square))
        self.mean.copy_(self._through(Matrices.rotate, mean))

    def step(self, gradients: Sequence[Tensor], lr: float, weight_decay: float = 0, clip: float = 1) -> None:
        """The parts above in their order, for a plain loop. SOAP's first gradient only sets the bases."""
        self.count += 1
        controls = self.values.new_tensor(self.controls(max(1, self.count), lr, weight_decay, clip))
        (self.update if self.count else self.start)(gradients, controls)
        if self.count and self.count % REFRESH == 0:
            self.refresh()

    def _flat(self, tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([tensor.reshape(self.models, -1) for tensor in tensors], 1)

    def _clipped(self, gradients: Sequence[Tensor], clip: Tensor) -> Tensor:
        grad = self._flat(gradients)
        return grad.mul_((clip / (grad.norm(dim=1, keepdim=True) + 1e-6)).clamp_(max=1))

    def _through(self, turn: Callable[[Matrices, Tensor], Tensor], flat: Tensor) -> Tensor:
        if not self.groups:
            return flat
        return self._flat([flat[:, self.plain], *(turn(group, group.of(flat)) for group in self.groups)])

    def _observe(self, grad: Tensor) -> None:
        for group in self.groups:
            group.observe(group.of(grad), self.betas[1])
