"""The JAX baseline: the transformer and recipe of `plain_training`, with the whole loop under `jit`."""

import functools

import jax
import numpy as np
from jax import numpy as jnp

from benchmarks.speed import plain_training
from studyrunner.models.training.learner import ROUND, learning_rate

ACTIVATIONS = {
    "silu": jax.nn.silu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": jax.nn.gelu,
}


def predict(a, weights, x):
    """The predictions (batch, time, feature), from weights named as `plain_training.Transformer`'s."""

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(name, x):
        if a.norm == "none":
            return x
        return jax.nn.standardize(x) * weights[f"{name}.weight"] + weights.get(f"{name}.bias", 0)

    x = linear("embed", x) + weights["positions"]
    is_past = np.tri(x.shape[1], dtype=bool)
    for block in (f"rest.{layer}" for layer in range(a.layers)):
        q, k, v = jnp.split(linear(f"{block}.qkv", norm(f"{block}.norms.0", x)), 3, -1)
        x += linear(
            f"{block}.out", jax.nn.softmax(jnp.where(is_past, q @ k.mT * a.width**-0.5, -jnp.inf)) @ v
        )
        hidden = ACTIVATIONS[a.activation](linear(f"{block}.mlp.0", norm(f"{block}.norms.1", x)))
        x += linear(f"{block}.mlp.2", hidden)
    return linear(f"rest.{a.layers + 1}", norm(f"rest.{a.layers}", x))


def start(weight, soap):
    """One parameter's state. SOAP's bases start as the identity, which spares compiling an eigensolver."""
    sides = weight.shape if soap and weight.ndim == 2 else ()
    return {
        "weight": weight,
        "mean": np.zeros_like(weight),
        "square": np.zeros_like(weight),
        "covariances": [np.zeros((side, side), np.float32) for side in sides],
        "bases": [np.eye(side, dtype=np.float32) for side in sides],
    }


def rotate(bases, value):
    """A matrix in its bases. A parameter without any stays as it is."""
    return bases[0].T @ value @ bases[1] if bases else value


def rotate_back(bases, value):
    """The inverse of `rotate`."""
    return bases[0] @ value @ bases[1].T if bases else value


def update(state, grad, rate, betas):
    """One parameter's state after a step of Adam in its bases."""
    rotated = rotate(state["bases"], grad)
    mean = betas[0] * state["mean"] + (1 - betas[0]) * rotated
    square = betas[1] * state["square"] + (1 - betas[1]) * rotated**2
    weight = state["weight"] - rate * rotate_back(state["bases"], mean / (jnp.sqrt(square) + 1e-8))
    observed = [grad @ grad.T, grad.T @ grad] if state["bases"] else []
    covariances = [
        betas[1] * old + (1 - betas[1]) * new for old, new in zip(state["covariances"], observed, strict=True)
    ]
    return state | {"weight": weight, "mean": mean, "square": square, "covariances": covariances}


def refresh(state):
    """One parameter's state after a power iteration on its bases."""
    square, bases = state["square"], []
    for axis, (covariance, basis) in enumerate(zip(state["covariances"], state["bases"], strict=True)):
        product = covariance @ basis
        order = jnp.argsort(-(basis * product).sum(0))
        square = jnp.take(square, order, axis)
        bases.append(jnp.linalg.qr(product[:, order]).Q)
    mean = rotate(bases, rotate_back(state["bases"], state["mean"]))
    return state | {"mean": mean, "square": square, "bases": bases}


class Training:
    """The model's recipe on the trajectories in `data`. Each call takes `rounds` rounds in one compiled loop."""

    def __init__(self, model, data, rounds):
        self.model, self.rounds, self.done = model, rounds, 0
        self.obs = jnp.asarray(plain_training.observations(model, data).numpy())
        network = plain_training.Transformer(model.architecture, self.obs.shape[2], model.context)
        soap = model.training.optimizer == "soap"
        self.betas = (0.95, 0.95) if soap else (0.9, 0.999)
        self.states = {name: start(value.numpy(), soap) for name, value in network.state_dict().items()}
        self.loop = jax.jit(self._loop, donate_argnums=0)

    def __call__(self):
        """Take the next steps. Returns the last one's loss."""
        counts = self.done + 1 + np.arange(self.rounds * ROUND)
        rates = np.array([learning_rate(self.model.training, count - 1) for count in counts])
        rates *= np.sqrt(1 - self.betas[1] ** counts) / (1 - self.betas[0] ** counts)
        schedule = counts.reshape(-1, ROUND), rates.reshape(-1, ROUND).astype(np.float32)
        self.states, losses = self.loop(self.states, self.obs, schedule)
        self.done += len(counts)
        return float(np.asarray(losses)[-1, -1])

    def _loop(self, states, obs, schedule):
        def take_round(states, part):
            states, losses = jax.lax.scan(functools.partial(self._step, obs), states, part)
            return {name: refresh(state) for name, state in states.items()}, losses

        return jax.lax.scan(take_round, states, schedule)

    def _step(self, obs, states, count_and_rate):
        model, recipe, (count, rate) = self.model, self.model.training, count_and_rate
        keys = jax.random.split(jax.random.key(count), 3)
        rows = jax.random.randint(keys[0], (model.batch, 1), 0, len(obs))
        starts = jax.random.randint(keys[1], (model.batch, 1), 0, obs.shape[1] - model.context)
        windows = obs[rows, starts + jnp.arange(model.context + 1)]
        x, keep = windows[:, :-1], 1 if model.last_only else model.context
        if recipe.noise:
            x += recipe.noise * jax.random.normal(keys[2], x.shape)

        def loss_of(weights):
            return jnp.mean((predict(model.architecture, weights, x)[:, -keep:] - windows[:, -keep:]) ** 2)

        loss, grads = jax.value_and_grad(loss_of)({name: state["weight"] for name, state in states.items()})
        norm = jnp.sqrt(sum(jnp.sum(grad**2) for grad in grads.values()))
        scale = jnp.minimum(1, recipe.clip / (norm + 1e-6)) if recipe.clip else 1
        return {
            name: update(state, scale * grads[name], rate, self.betas) for name, state in states.items()
        }, loss
