"""Learned interchange: fit an edit that gives one window another's intermediates, and test what it does."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from studyrunner.analyses.sampling.predictors import Predictor
from studyrunner.analyses.statistics.probes import recent_inputs
from studyrunner.analyses.verdict.agreement import Comparison, size
from studyrunner.analyses.verdict.pairs import PairedStates, Pairs
from studyrunner.analyses.verdict.perturbation import perturbed
from studyrunner.analyses.verdict.projection import LearnableProjection, Projection, centred_rows, regress
from studyrunner.models.network import Network
from studyrunner.models.training.optimiser import Optimiser
from studyrunner.spec.hypotheses import Hypothesis
from studyrunner.spec.variants import Variant

STEPS = 600
RATE = 0.03
BATCH_POSITIONS = 512
BATCH_PAIRS = (8, 128)
CHECK = 50  # steps between looks at the progress
SOLVED = 0.95  # an agreement at which the fit stops
HOPELESS = 0.1  # and one at which it gives up, from its second look on
SOFTNESS = 0.3  # misses above this share of the expected change count by their logarithm
RANDOM_SUBSPACES = 2


@dataclass(frozen=True)
class Task:
    """Some pairs, the change (pair, scored position, output) expected of each, and the hypothesis's
    independent intermediates (sample, scored position, column)."""

    pairs: Pairs
    expected: Tensor
    targets: Tensor

    def compare(self, effect: Tensor) -> Comparison:
        """Effects (counted position, output) against the expected ones."""
        expected = self.expected[self.pairs.counted]
        return Comparison(effect, expected, size(expected))


def _late(states: PairedStates) -> dict[str, Tensor]:
    return {site: value[:, -states.pairs.scored :] for site, value in states.states.items()}


def fit_projection(task: Task, states: PairedStates, steps: int) -> LearnableProjection:
    """The projection after up to `steps` of Adam on the miss between the edit's effect and the expected one."""
    pairs, samples = task.pairs, task.pairs.samples
    learned = LearnableProjection(_late(states), task.targets, recent_inputs(samples, 2)[:, -pairs.scored :])
    optimiser = Optimiser([learned.read, learned.write], soap=False)
    scale = size(task.expected[pairs.counted])
    batch = min(max(BATCH_POSITIONS // samples.context, BATCH_PAIRS[0]), BATCH_PAIRS[1])
    picks = torch.from_numpy(samples.subject.rng("pairs").integers(len(pairs), size=(steps, batch)))
    misses = []
    # cuDNN gives no gradients through a recurrent layer that is not being trained.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        for step, at in enumerate(picks):
            bases, donors = pairs.bases[at], states.of(pairs.donors[at])
            effect = states.effect(learned.projection(), bases, donors, samples.obs[bases])
            miss = (effect - task.expected[at])[pairs.counted[at]] / scale
            loss = (miss.square().sum(-1) + SOFTNESS**2).log().mean()
            if not loss.requires_grad:  # no gradient passes from these sites to the output
                break
            if loss.isfinite():
                rate = RATE * min(1, (step + 1) / 10, 1.5 * (1 - step / steps))
                optimiser.step(torch.autograd.grad(loss, optimiser.parameters), rate)
            misses.append(miss.detach())
            if (step + 1) % CHECK == 0:
                progress = 1 - size(torch.cat(misses[-CHECK // 2 :]))
                if progress >= SOLVED or (step > CHECK and progress < HOPELESS):
                    break
    learned.read.requires_grad_(False)
    learned.write.requires_grad_(False)
    return learned


class Interchange:
    """One network's learned edit for one hypothesis: fitted on the `fitting` task, tested on the `scoring` one."""

    def __init__(self, network: Network, sites: Sequence[str], fitting: Task, scoring: Task, steps: int) -> None:
        self.fitting, self.scoring = fitting, scoring
        self.fitting_states = PairedStates(fitting.pairs, network, sites)
        self.states = PairedStates(scoring.pairs, network, sites)
        self.learned = fit_projection(fitting, self.fitting_states, steps)
        self.projection = self.learned.projection()

    def _swap(self, projection: Projection) -> Comparison:
        pairs = self.scoring.pairs
        donors = self.states.of(pairs.donors)
        return self.scoring.compare(self.states.all_effects(projection, donors, pairs.samples.obs))

    def swap(self) -> Comparison:
        """What giving each base its donor's coordinates does to the prediction, against what it should."""
        return self._swap(self.projection)

    def random_swap(self) -> float:
        """The agreement of the same swap in random subspaces of the same rank."""
        seed = int(self.scoring.pairs.samples.subject.rng("random subspaces").integers(2**32))
        generator = torch.Generator().manual_seed(seed)
        return statistics.mean(
            self._swap(self.learned.random(generator)).agreement for _ in range(RANDOM_SUBSPACES)
        )

    def linear_swap(self, differences: Tensor) -> float:
        """The agreement of swapping only the part of the subspaces that is linear in the intermediates.

        `differences` (pair, edited position, column) are the donors' intermediates less the bases'.
        """
        pairs, known = self.scoring.pairs, self.fitting.targets
        inputs = recent_inputs(self.fitting.pairs.samples, 2)[:, -pairs.scored :]
        x = centred_rows(torch.cat([known, inputs], 2))
        donors = {}
        for site, value in _late(self.fitting_states).items():
            weights = regress(x, centred_rows(value))[: known.shape[2]]
            donors[site] = self.states.states[site][pairs.bases] + differences @ weights
        return self.scoring.compare(self.states.all_effects(self.projection, donors, pairs.samples.obs)).agreement

    def reading(self) -> float:
        """The held-out R² of the intermediates from the edit's own subspaces, averaged over them."""
        x, new_x = (
            centred_rows(self.projection.coordinates(_late(states)))
            for states in (self.fitting_states, self.states)
        )
        y, new_y = centred_rows(self.fitting.targets), centred_rows(self.scoring.targets)
        residual = new_y - new_x @ regress(x, y, ridge=1e-3)
        return float((1 - residual.square().sum(0) / new_y.square().sum(0)).clamp(min=-1).nanmean())

    def held(self, hypothesis: Variant[Hypothesis]) -> Comparison:
        """The response to perturbed inputs while the subspaces are held as they were, against the formula's
        while its intermediates are.

        Holding them takes out whatever the model does to infer them, and leaves how it uses them. The edit
        was not fitted to this, so it also exposes one that only steers a model that works in another way.
        """
        pairs, samples = self.scoring.pairs, self.scoring.pairs.samples
        predictor = Predictor(samples, hypothesis)
        on = pairs.windows(predictor)
        off = perturbed(samples, on)
        before = pairs.formula(predictor, on, None)
        expected, free = (
            ((pairs.formula(predictor, off, donors) - before) / pairs.units)[pairs.counted]
            for donors in (pairs.bases, None)
        )
        effect = self.states.all_effects(self.projection, self.states.of(pairs.bases), off[:, -samples.context :])
        # Where the intermediates carry everything, holding them should cancel the free response.
        return Comparison(effect, expected, max(size(expected), size(free)))
