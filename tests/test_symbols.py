"""Systems whose observation is a symbol, and probes that read several sites at once."""

import numpy as np
import pytest
import torch

from studyrunner.errors import StepError
from tests.helpers import data, findings, prepared, refusal

CHAIN = np.array([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]])
STUDY = f"""\
study: chain
systems:
  spring:
    parameters: {{T: {CHAIN.tolist()}}}
    steps: 12
    state: {{s: "categorical([1, 1, 1])"}}
    map: {{s: "categorical(T[s])"}}
    symbols: 3
    splits:
      train: {{trajectories: 1000}}
      test: {{trajectories: 1000}}
models:
  small:
    architecture: {{type: mlp, layers: 1, width: 16}}
    context: 1
    training: {{steps: 400, batch: 256}}
analyses:
  fit: {{type: accuracy}}
"""


def test_an_observation_is_one_hot():
    series = data(text=STUDY).series
    assert (series["obs"] == np.eye(3)[series["s"].astype(int)]).all()


def test_a_model_of_a_markov_chain_reaches_its_entropy_rate():
    found, rate = findings("{type: accuracy}", text=STUDY, train=True), -CHAIN[0] @ np.log(CHAIN[0])
    assert found.get("log_loss", split="test") == pytest.approx(rate, abs=0.03)
    assert found.get("log_loss_frequencies", split="test") == pytest.approx(np.log(3), abs=0.005)
    assert findings("{type: accuracy}", text=STUDY).get("log_loss", split="test") > rate + 0.2


def test_predictions_are_the_probabilities_of_the_next_symbol():
    network = prepared("{type: accuracy}", text=STUDY, train=True)[0].network
    pred = network(torch.eye(3, dtype=torch.float64)[:, None])[:, 0].detach()
    np.testing.assert_allclose(pred.sum(1), 1, atol=1e-12)
    np.testing.assert_allclose(pred, CHAIN, atol=0.04)


def test_a_rollout_goes_on_with_the_likeliest_symbol():
    cycle = ("systems.spring.map.s=(s + 1) % 3", "models.small.training.steps=50")
    found = findings("{type: rollout, history: 1, steps: 8}", *cycle, text=STUDY, train=True)
    assert found.get("final_error") == 0


@pytest.mark.parametrize("observed", ["s + 1", "s / 2", "[s, s, s]"])
def test_what_is_no_symbol_is_an_error(observed):
    with pytest.raises(StepError, match="whole number from 0 to 2"):
        data(f"systems.spring.observe=['{observed}']", text=STUDY)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("systems.spring.observe=[s, s]", "one expression"),
        ("systems.spring.observation_noise=0.1", "draw it"),
        ("models.small.bins=8", "bins"),
        ("models.small.normalise=scale", "normalise: none"),
        ("analyses.fit={type: linear_map}", "probabilities"),
    ],
)
def test_what_does_not_suit_symbols_is_refused(change, message):
    assert message in refusal(change, text=STUDY)


class TwoHalves(torch.nn.Module):
    """Holds x at one site and v at another."""

    def forward(self, x, run):
        return torch.cat([run.tap("0.mlp_resid", x[..., :1]), run.tap("final", x[..., 1:])], 2)


def test_joined_sites_read_what_neither_holds_alone():
    probe = (
        "{type: probe, targets: [x + v], position: last, sites: [0.mlp_resid, final, [0.mlp_resid, final]]}"
    )
    found = findings(probe, core=TwoHalves())
    r2 = [
        found.get("r2", target="x + v", site=site) for site in ("0.mlp_resid", "final", "0.mlp_resid+final")
    ]
    assert max(r2[:2]) < 0.8 and r2[2] > 0.999
    assert 'unknown site "fnal"' in refusal(
        "analyses.fit={type: probe, targets: [x], sites: [[final, fnal]]}"
    )
