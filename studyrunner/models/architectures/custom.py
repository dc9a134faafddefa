"""The user's own torch module, with its sites read and written through hooks."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from torch import Tensor, nn

from studyrunner.errors import StepError, suggest
from studyrunner.models.architectures.layers import Pass
from studyrunner.spec.models import Python


class Core(nn.Module):
    def __init__(self, options: Python, features: int, outputs: int, context: int) -> None:
        super().__init__()
        self.module = options.build.load()(features=features, context=context, **options.options)
        if not isinstance(self.module, nn.Module):
            raise StepError(
                f"{options.build.name} must return a torch.nn.Module, not {type(self.module).__name__}"
            )
        self.sites = options.site_names()
        known = [name for name, _ in self.module.named_modules(remove_duplicate=False) if name]
        for site in self.sites:
            if site not in known:
                raise StepError(f'unknown site "{site}". {suggest(site, known)}', site)

    def forward(self, x: Tensor, run: Pass) -> Tensor:
        fired: list[str] = []

        def hook(site: str, module: nn.Module, args: Any, output: Any) -> Any:
            if site in fired:
                raise StepError(
                    f'the site "{site}" runs more than once in a pass; name one that runs once', site
                )
            fired.append(site)
            value = output[0] if isinstance(output, tuple | list) else output
            if not isinstance(value, Tensor) or value.ndim < 3 or value.shape[:2] != x.shape[:2]:
                found = tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__
                raise StepError(
                    f'the site "{site}" must give (batch, time, features) = {(*x.shape[:2], "...")}, not {found}',
                    site,
                )
            # The copy takes any later change in place, so what the tap saw stays as it was.
            value = run.tap(site, value.flatten(2)).reshape(value.shape).clone()
            return (value, *output[1:]) if isinstance(output, tuple | list) else value

        with contextlib.ExitStack() as hooks:
            for site in self.sites:
                hooks.enter_context(
                    self.module.get_submodule(site).register_forward_hook(functools.partial(hook, site))
                )
            output = self.module(x.clone())
        for site in set(self.sites) - set(fired):
            raise StepError(f'the site "{site}" never runs; name a submodule that the model calls', site)
        if not isinstance(output, Tensor) or output.shape != x.shape:
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise StepError(
                f"the model must return a tensor shaped as its input, {tuple(x.shape)}, not {found}"
            )
        return output


build = Core
