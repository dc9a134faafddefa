"""Ordinary networks, trained so that their mechanism is known.

On the data many mechanisms give the same predictions, so imitation there would not fix one. These networks
imitate their algorithm on jittered inputs too. Where it infers a hidden parameter, a subspace of one site is
also trained to carry the intermediates, by swapping it between samples (interchange intervention training,
Geiger et al. 2022).
"""

import numpy as np
import torch
from torch.nn import functional

from benchmarks.calibration.algorithms import late_rows, windows
from benchmarks.calibration.wired import model
from studyrunner.analyses.verdict.plain_accounts import addition
from studyrunner.models.network import Network
from studyrunner.models.training.learner import learning_rate
from studyrunner.models.training.optimiser import Optimiser
from studyrunner.spec.models import Training

JITTER = 0.4  # at most, in typical steps
STEPS = (1200, 3600)  # the longer budget is for a network that has not learned after the shorter
LEARNED = 0.15  # its mean error on new windows, relative to what the algorithm adds to a plain extrapolation
BATCH_POSITIONS = 512


class Lesson:
    """Jittered windows, and what the teacher makes of them. Neighbouring windows are each other's donors."""

    def __init__(self, train, context, teacher, count, seed):
        rng = np.random.default_rng(seed)
        clean = windows(train, context, count, seed)
        loudness = JITTER * rng.uniform(size=(count, 1, 1)) * (rng.uniform(size=(count, 1, 1)) < 0.75)
        step = clean.diff(dim=1).abs().mean((0, 1))
        self.obs = clean + step * torch.from_numpy(loudness * rng.standard_normal(clean.shape))
        self.held = teacher.intermediates(self.obs)
        self.target = teacher.predict(self.obs, self.held)
        self.swapped = teacher.predict(self.obs, self.held[torch.arange(count) ^ 1])
        own, last, before = (
            late_rows(part)
            for part in (teacher.predict(clean, teacher.intermediates(clean)), clean, clean.roll(1, 1))
        )
        self.unit = torch.stack(
            [
                addition(y, y, [x, 2 * x - z]).abs().mean()
                for y, x, z in zip(own.T, last.T, before.T, strict=True)
            ]
        )


class Student:
    """A network in training, with the site and the subspace that are to carry the intermediates."""

    def __init__(self, train, context, teacher, architecture, seed):
        self.network = Network(model(architecture, context), train, seed)
        self.swaps, self.first = teacher.inferred, max(1, context // 4)
        stream = self.network.stream_sites
        self.site = stream[len(stream) // 2]
        self.lesson = Lesson(train, context, teacher, 2 * (100_000 // context), seed)
        rows = late_rows(self.lesson.held)
        self.varying = rows.std(0) > 1e-9
        self.mean, self.deviation = rows.mean(0), rows.std(0)
        directions = np.random.default_rng(seed).standard_normal(
            (architecture["width"], int(self.varying.sum()))
        )
        self.basis = torch.linalg.qr(torch.from_numpy(directions)).Q.float()

    def misses(self, lesson, at):
        """Its errors on these windows: in imitating and, if it is taught to, in swapping and in what the subspace holds."""
        late, unit = np.s_[:, self.first :], self.lesson.unit
        plain = self.network.run(lesson.obs[at], read=[self.site])
        misses = [((plain.pred - lesson.target[at]) / unit)[late]]
        if self.swaps:
            carried = plain.sites[self.site] @ self.basis
            shift = (carried[torch.arange(len(at)) ^ 1] - carried) @ self.basis.T
            swapped = self.network.run(lesson.obs[at], edit={self.site: lambda value: value + shift}).pred
            wanted = ((lesson.held[at] - self.mean) / self.deviation)[..., self.varying]
            misses += [((swapped - lesson.swapped[at]) / unit)[late], (carried - wanted)[late]]
        return misses

    def train(self, steps, seed):
        """Take this many steps of SOAP on the sum of its misses."""
        rng, recipe = np.random.default_rng(seed), Training(steps=steps, lr=1e-2)
        optimiser = Optimiser(list(self.network.parameters()), soap=True)
        count, context = self.lesson.obs.shape[:2]
        for step in range(steps):
            at = (
                2 * rng.integers(count // 2, size=(max(6, BATCH_POSITIONS // context // 2), 1)) + [0, 1]
            ).ravel()
            misses = self.misses(self.lesson, at)
            loss = sum(functional.smooth_l1_loss(miss, torch.zeros_like(miss), beta=0.05) for miss in misses)
            optimiser.step(torch.autograd.grad(loss, optimiser.parameters), learning_rate(recipe, step))


def imitator(train, context, teacher, architecture, seed):
    """A network that has learned the teacher's algorithm, or None if none did within the budget."""
    exam = Lesson(train, context, teacher, 400, seed + 1)
    for steps in STEPS:
        student = Student(train, context, teacher, architecture, seed)
        student.train(steps, seed)
        with torch.no_grad():
            misses = student.misses(exam, np.arange(400))[:2]
        if max(float(late_rows(miss).abs().mean(0).max()) for miss in misses) < LEARNED:
            return student.network
    return None
