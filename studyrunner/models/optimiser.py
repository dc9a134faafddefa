"""SOAP (Vyas et al. 2024) and AdamW over one flat buffer.

SOAP is Adam run in the eigenbases of each matrix's gradient covariances, G Gᵀ and Gᵀ G; with no bases it
is AdamW. These models are so small that a loop over parameters costs more than the arithmetic, so
matrices of one shape are stepped as a stack, and everything else in single operations on the buffer.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

REFRESH = 10  # steps between updates of the bases
MAX_SIDE = 1024  # a larger matrix gets plain Adam
EPS = 1e-8


class Stack:
    """The matrices of one shape: views (matrix, row, column) of the flat buffers, and their bases."""

    def __init__(self, flat: Sequence[Tensor], span: slice, shape: tuple[int, ...]) -> None:
        self.grad, self.mean, self.square, self.update = (buffer[span].view(-1, *shape) for buffer in flat)
        self.covariances = [self.grad.new_zeros(len(self.grad), side, side) for side in shape]
        self.bases = [torch.zeros_like(covariance) for covariance in self.covariances]

    def rotate(self, value: Tensor, out: Tensor) -> None:
        torch.bmm(torch.bmm(self.bases[0].mT, value), self.bases[1], out=out)

    def rotate_back(self, value: Tensor) -> None:
        torch.bmm(torch.bmm(self.bases[0], value), self.bases[1].mT, out=value)

    def observe(self, decay: float) -> None:
        self.covariances[0].baddbmm_(self.grad, self.grad.mT, beta=decay, alpha=1 - decay)
        self.covariances[1].baddbmm_(self.grad.mT, self.grad, beta=decay, alpha=1 - decay)

    def start(self) -> None:
        for covariance, basis in zip(self.covariances, self.bases, strict=True):
            basis.copy_(torch.linalg.eigh(covariance.cpu().double()).eigenvectors.flip(-1))

    def refresh(self) -> None:
        """One power iteration. Both moments are held in the rotated space, and follow the bases."""
        self.rotate_back(self.mean)
        for axis, (covariance, basis) in enumerate(zip(self.covariances, self.bases, strict=True)):
            product = covariance @ basis
            order = (basis * product).sum(1).argsort(dim=1, descending=True, stable=True)
            self.square.copy_(self.square.take_along_dim(order.unsqueeze(2 - axis), 1 + axis))
            basis.copy_(torch.linalg.qr(product.take_along_dim(order[:, None], 2)).Q)
        self.rotate(self.mean, self.mean)


class Optimiser:
    """Moves the parameters into one buffer. Give `step` their gradients in the order of `parameters`."""

    def __init__(
        self, parameters: Sequence[Tensor], soap: bool, weight_decay: float = 0, clip: float = 0
    ) -> None:
        def shape(parameter: Tensor) -> tuple[int, ...]:
            matrix = (len(parameter), parameter[0].numel()) if soap and parameter.ndim > 1 else ()
            return matrix if max(matrix, default=0) <= MAX_SIDE else ()

        self.parameters = sorted(parameters, key=shape)
        self.betas = (0.95, 0.95) if soap else (0.9, 0.999)
        self.weight_decay, self.clip, self.count = weight_decay, clip, -1 if soap else 0
        self.values = torch.cat([parameter.detach().reshape(-1) for parameter in self.parameters])
        self.grad, self.mean, self.square, self.update = flat = [
            torch.zeros_like(self.values) for _ in range(4)
        ]
        spans: dict[tuple[int, ...], slice] = {}
        start = 0
        for parameter in self.parameters:
            stop = start + parameter.numel()
            parameter.data = self.values[start:stop].view_as(parameter)
            spans[shape(parameter)] = slice(spans.get(shape(parameter), slice(start, stop)).start, stop)
            start = stop
        self.stacks = [Stack(flat, span, sides) for sides, span in spans.items() if sides]

    def state(self) -> list[Tensor]:
        """Every tensor that, with `count`, decides the steps to come."""
        return [
            self.values,
            self.mean,
            self.square,
            *(t for s in self.stacks for t in (*s.covariances, *s.bases)),
        ]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], lr: float) -> None:
        beta1, beta2 = self.betas
        torch.cat([gradient.reshape(-1) for gradient in gradients], out=self.grad)
        if self.clip:
            self.grad.mul_((self.clip / (self.grad.norm() + 1e-6)).clamp_(max=1))
        self.count += 1
        if self.count > 0:  # SOAP's first gradient only sets the bases
            self.update.copy_(self.grad)
            for stack in self.stacks:
                stack.rotate(stack.grad, stack.update)
            self.mean.lerp_(self.update, 1 - beta1)
            self.square.lerp_(self.update.square_(), 1 - beta2)
            correction = math.sqrt(1 - beta2**self.count)
            torch.div(self.mean, self.square.sqrt().add_(EPS), out=self.update)
            for stack in self.stacks:
                stack.rotate_back(stack.update)
            if self.weight_decay:
                self.values.mul_(1 - lr * self.weight_decay)
            self.values.add_(self.update, alpha=-lr * correction / (1 - beta1**self.count))
        for stack in self.stacks:
            stack.observe(beta2)
            if self.count == 0:
                stack.start()
            elif self.count % REFRESH == 0:
                stack.refresh()
