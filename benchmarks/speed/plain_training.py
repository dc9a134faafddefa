"""The baseline for training: what one would write with eager PyTorch, for a transformer with one head."""

import pytorch_optimizer
import torch
from torch import nn
from torch.nn import functional

from studyrunner.models.training.learner import learning_rate


class Block(nn.Module):
    def __init__(self, a):
        super().__init__()
        self.norms = nn.ModuleList(
            nn.LayerNorm(a.width, bias=a.bias) if a.norm == "layer" else nn.Identity() for _ in "ab"
        )
        self.qkv, self.out = nn.Linear(a.width, 3 * a.width, a.bias), nn.Linear(a.width, a.width, a.bias)
        activation = {"silu": nn.SiLU(), "gelu": nn.GELU(), "gelu_tanh": nn.GELU("tanh")}[a.activation]
        self.mlp = nn.Sequential(
            nn.Linear(a.width, 4 * a.width, a.bias), activation, nn.Linear(4 * a.width, a.width, a.bias)
        )

    def forward(self, x):
        """The residual stream (batch, time, width) after this block."""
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
        if a.init == "gpt2":
            for name, weight in self.named_parameters():
                residual = ".out." in name or ".mlp.2." in name
                if weight.ndim == 2:
                    nn.init.normal_(weight, std=0.02 / (2 * a.layers if residual else 1) ** 0.5)

    def forward(self, x):
        """The predictions (batch, time, feature)."""
        return self.rest(self.embed(x) + self.positions)


def observations(model, data):
    """The trajectories in `data` as the network takes them: (trajectory, time, feature)."""
    obs = torch.from_numpy(data.series["obs"]).float().view(len(data), -1, len(data.features))
    return (obs - obs.mean((0, 1))) / obs.std((0, 1)) if model.normalise == "standard" else obs


class Training:
    """The model's recipe on the trajectories in `data`."""

    def __init__(self, model, data, device="cpu"):
        obs = observations(model, data).to(device)
        self.model, self.obs, self.done = model, obs, 0
        self.network = Transformer(model.architecture, obs.shape[2], model.context).to(obs.device)
        kind = pytorch_optimizer.SOAP if model.training.optimizer == "soap" else torch.optim.AdamW
        self.optimiser = kind(self.network.parameters(), model.training.lr, weight_decay=0)

    def step(self):
        """Take one optimiser step on a random batch. Returns its loss."""
        model, obs, recipe = self.model, self.obs, self.model.training
        rows = torch.randint(len(obs), (model.batch, 1), device=obs.device)
        starts = torch.randint(obs.shape[1] - model.context, (model.batch, 1), device=obs.device)
        windows = obs[rows, starts + torch.arange(model.context + 1, device=obs.device)]
        x, keep = windows[:, :-1], 1 if model.last_only else model.context
        if recipe.noise:
            x = x + recipe.noise * torch.randn_like(x)
        self.optimiser.zero_grad()
        loss = functional.mse_loss(self.network(x)[:, -keep:], windows[:, -keep:])
        loss.backward()
        if recipe.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), recipe.clip)
        self.optimiser.param_groups[0]["lr"] = learning_rate(recipe, self.done)
        self.optimiser.step()
        self.done += 1
        return loss
