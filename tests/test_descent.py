"""The descent that fits an interchange's edit."""

import pytest
import torch

from studyrunner.analyses.verdict.descent import descend

pytestmark = pytest.mark.filterwarnings("error:training runs eagerly")


def fitted(steady, is_over=lambda agreement: False):
    """A linear map fitted to data on which it is known, but for positions that do not count."""
    torch.manual_seed(0)
    x, true, counted = torch.randn(200, 3, 4), torch.randn(4, 2) / 2, torch.rand(200, 3) < 0.7
    y = torch.where(counted[..., None], x @ true, 100)
    weights, calls = torch.zeros(4, 2, requires_grad=True), []

    def misses(at):
        calls.append(at)
        return (x[at] @ weights - y[at]).double(), counted[at]

    descend(misses, [weights], torch.randint(200, (300, 16)), 0.04, is_over, steady)
    return weights.detach(), true, len(calls)


def test_a_replayed_descent_finds_what_an_eager_one_does():
    (replayed, true, calls), (eager, _, eager_calls) = fitted(steady=True), fitted(steady=False)
    torch.testing.assert_close(replayed, true, atol=1e-3, rtol=0)
    torch.testing.assert_close(replayed, eager, atol=1e-4, rtol=0)
    assert calls < 60 < 300 < eager_calls


def test_it_ends_when_told_and_leaves_parameters_that_do_not_reach_the_output():
    assert fitted(steady=False, is_over=lambda agreement: agreement > 0.95)[2] < 200
    weights = torch.ones(2, 2, requires_grad=True)
    cut = (torch.ones(4, 1, 1).double(), torch.ones(4, 1, dtype=torch.bool))
    descend(
        lambda at: cut, [weights], torch.zeros(60, 4, dtype=torch.long), 0.04, lambda agreement: False, True
    )
    assert (weights == 1).all()
