"""The baselines for what the papers compute, with SciPy, scikit-learn and autograd: in sample, and without controls.

An analysis takes the network, its windows, the targets of each probe (window, position, entry) and its options.
"""

import numpy as np
import torch
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from studyrunner.models.architectures.layers import Pass
from studyrunner.spec.sites import matching


def kepler(count):
    """Simulate so many orbits, one at a time."""

    def slope(t, s):
        pull = -((s[0] ** 2 + s[1] ** 2) ** -1.5)
        return [s[2], s[3], pull * s[0], pull * s[1]]

    for e, a in np.random.default_rng(0).uniform((0, 0.5), (0.8, 2), (count, 2)):
        start = [a * (1 - e), 0, 0, np.sqrt((1 + e) / (a * (1 - e)))]
        solve_ivp(slope, (0, 20), start, t_eval=np.linspace(0, 20, 100), rtol=1e-8, atol=1e-8)


def oscillator(count):
    """Simulate so many oscillators, one at a time."""
    for omega, turn, *state in np.random.default_rng(0).uniform(
        (0.8, 0, -1, -1), (3.9, 6.3, 1, 1), (count, 4)
    ):
        step, states = expm(np.array([[0, 1], [-(omega**2), 0]]) * turn / omega), [np.array(state)]
        for _ in range(64):
            states.append(step @ states[-1])


def vanderpol(count):
    """Simulate so many Van der Pol oscillators, one at a time."""
    for mu, *start in np.random.default_rng(0).uniform((0.5, -2, -2), (2, 2, 2), (count, 3)):
        solve_ivp(
            lambda t, s, mu=mu: [s[1], mu * (1 - s[0] ** 2) * s[1] - s[0]],
            (0, 5.9), start, t_eval=np.linspace(0, 5.9, 60), rtol=1e-8, atol=1e-8,
        )  # fmt: skip


@torch.no_grad()
def _sites(network, obs, patterns, default):
    """The values at the sites that studyrunner's analysis reads, so that both sides do as much."""
    seen, wanted = {}, matching(patterns, network.all_sites) if patterns else default
    network(obs, Pass(lambda site, value: seen.setdefault(site, value)))
    return {site: value.numpy() for site, value in seen.items() if site in wanted}


@torch.no_grad()
def _replaced(network, obs, site, new):
    return network(obs, Pass(lambda name, value: torch.from_numpy(new).to(value) if name == site else value))


@torch.no_grad()
def accuracy(network, obs, targets, options):
    """The mean squared error at each position."""
    return (network(obs)[:, :-1] - obs[:, 1:]).square().mean((0, 2))


def probe(network, obs, targets, options):
    """R² for each target, site and position."""
    sites = _sites(network, obs, options.sites, network.sites).values()
    return [
        Ridge().fit(x[:, at], y[:, at]).score(x[:, at], y[:, at])
        for y in targets
        for x in sites
        for at in range(-y.shape[1], 0)
    ]


def criteria(network, obs, targets, options):
    """The probes' R², and the predictions with each site rebuilt from each target."""
    sites, found = _sites(network, obs, options.sites, network.layer_sites), []
    for y in targets:
        positions, rebuilt = range(y.shape[1]), {}
        for site, x in sites.items():
            found += [Ridge().fit(x[:, at], y[:, at]).score(x[:, at], y[:, at]) for at in positions]
            rebuilt[site] = np.stack(
                [Ridge().fit(y[:, at], x[:, at]).predict(y[:, at]) for at in positions], 1
            )
        found += [_replaced(network, obs, site, new) for site, new in rebuilt.items()]
    return found


def linear_map(network, obs, targets, options):
    """Each window's Jacobian."""
    return [torch.autograd.functional.jacobian(lambda x: network(x)[0, -1], window[None]) for window in obs]


@torch.no_grad()
def rollout(network, obs, targets, options):
    """The windows (window, time, feature) at the end of their rollouts."""
    for _ in range(options.steps):
        obs = torch.cat([obs[:, 1:], network(obs)[:, -1:]], 1)
    return obs


def subspace(network, obs, targets, options):
    """For each number of components, a probe's R² and the predictions from those alone."""
    x, found = _sites(network, obs, None, ["final"])["final"], []
    pca = PCA(options.components).fit(x[:, -1])
    for count in range(1, options.components + 1):
        z = (x - pca.mean_) @ pca.components_[:count].T
        found += [Ridge().fit(z[:, -1], targets[0][:, -1]).score(z[:, -1], targets[0][:, -1])]
        found += [_replaced(network, obs, "final", z @ pca.components_[:count] + pca.mean_)]
    return found
