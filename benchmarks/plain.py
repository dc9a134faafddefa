"""The baselines: what one would write with eager PyTorch, SciPy and scikit-learn."""

import numpy as np
import pytorch_optimizer
import torch
from scipy.integrate import solve_ivp
from sklearn.linear_model import Ridge
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, a):
        super().__init__()
        self.norms = nn.ModuleList(
            nn.LayerNorm(a.width, bias=a.bias) if a.norm == "layer" else nn.Identity() for _ in "ab"
        )
        self.qkv, self.out = nn.Linear(a.width, 3 * a.width, a.bias), nn.Linear(a.width, a.width, a.bias)
        activation = nn.SiLU() if a.activation == "silu" else nn.GELU()
        self.mlp = nn.Sequential(
            nn.Linear(a.width, 4 * a.width, a.bias), activation, nn.Linear(4 * a.width, a.width, a.bias)
        )

    def forward(self, x):
        q, k, v = self.qkv(self.norms[0](x))[:, None].chunk(3, -1)
        x = x + self.out(functional.scaled_dot_product_attention(q, k, v, is_causal=True)[:, 0])
        return x + self.mlp(self.norms[1](x))


class Transformer(nn.Module):
    def __init__(self, a, features, context):
        super().__init__()
        self.embed, self.positions = (
            nn.Linear(features, a.width, a.bias),
            nn.Parameter(torch.zeros(context, a.width)),
        )
        final = nn.LayerNorm(a.width, bias=a.bias) if a.norm == "layer" else nn.Identity()
        self.rest = nn.Sequential(
            *(Block(a) for _ in range(a.layers)), final, nn.Linear(a.width, features, a.bias)
        )

    def forward(self, x):
        return self.rest(self.embed(x) + self.positions)


def training_step(model, obs):
    """A function that takes one step of the model's recipe on `obs` (trajectory, time, feature)."""
    recipe, network = model.training, Transformer(model.architecture, obs.shape[2], model.context)
    kind = pytorch_optimizer.SOAP if recipe.optimizer == "soap" else torch.optim.AdamW
    optimiser = kind(network.parameters(), recipe.lr, weight_decay=0)
    keep = 1 if model.last_only else model.context

    def step():
        starts = torch.randint(obs.shape[1] - model.context, (model.batch, 1))
        windows = obs[torch.randint(len(obs), (model.batch, 1)), starts + torch.arange(model.context + 1)]
        x = (
            windows[:, :-1] + recipe.noise * torch.randn_like(windows[:, :-1])
            if recipe.noise
            else windows[:, :-1]
        )
        optimiser.zero_grad()
        functional.mse_loss(network(x)[:, -keep:], windows[:, -keep:]).backward()
        if recipe.clip:
            nn.utils.clip_grad_norm_(network.parameters(), recipe.clip)
        optimiser.step()

    return step


def orbits(count):
    def slope(t, s):
        pull = -((s[0] ** 2 + s[1] ** 2) ** -1.5)
        return [s[2], s[3], pull * s[0], pull * s[1]]

    for e, a in np.random.default_rng(0).uniform((0, 0.5), (0.8, 2), (count, 2)):
        start = [a * (1 - e), 0, 0, np.sqrt((1 + e) / (a * (1 - e)))]
        solve_ivp(slope, (0, 20), start, t_eval=np.linspace(0, 20, 100), rtol=1e-8, atol=1e-8)


def jacobians(function, windows):
    return [torch.autograd.functional.jacobian(function, window[None]) for window in windows]


def probes(sites, y):
    return [
        Ridge().fit(x[:, at], y[:, at]).score(x[:, at], y[:, at]) for x in sites for at in range(y.shape[1])
    ]
