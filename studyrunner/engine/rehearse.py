"""The trial of a model and of its analyses, with estimates of what the real steps will take."""

from __future__ import annotations

import math
import os
import time

import torch

from studyrunner.analyses.apply import analyse, summarise
from studyrunner.analyses.sampling.activations import CACHE_BYTES
from studyrunner.analyses.sampling.subject import POINTS, Subject, Trained
from studyrunner.engine.graph import Analyse, Train
from studyrunner.engine.groups import slots
from studyrunner.engine.trial import BASE_BYTES, Cost
from studyrunner.errors import StepError
from studyrunner.models.causality import check_causal
from studyrunner.models.network import Network
from studyrunner.models.training.learner import ROUND, Learner
from studyrunner.models.training.trainer import Objective, Trainer, Windows, initial
from studyrunner.results.runs import Run, Runs
from studyrunner.spec.models import Architecture, Python
from studyrunner.systems.trajectories import Trajectories

POSITIONS = 4096  # in a trial's training batch, at most
LARGE = 1e9  # multiplications in one, at most
OPTIMISER_COPIES = 12  # of each parameter: itself, gradients, moments, covariances and bases


def _refuse_if_too_large(what: str, needed: float, device: str = "cpu") -> None:
    where, available = "this machine", math.inf
    if device == "cuda":
        where, available = "the GPU", torch.cuda.get_device_properties().total_memory
    elif hasattr(os, "sysconf"):
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > available:
        raise StepError(
            f"{what} would take about {needed / 1e9:,.0f} GB of memory, and {where} has {available / 1e9:.0f} GB"
        )


def _kept_for_backward(network: Network, windows: Windows, batch: int) -> int:
    weights = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}
    saved: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.untyped_storage().data_ptr() not in weights:
            saved[tensor.data_ptr()] = tensor.nbytes
        return tensor.detach()  # or the graph would keep itself alive, and tie the weights to this stream

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        Objective(network.train())(*windows.take(torch.zeros(batch, dtype=torch.long)))
    return sum(saved.values())


def model(step: Train, data: Trajectories) -> tuple[Trained, Cost]:
    spec = step.model.spec
    copies = 4 * (OPTIMISER_COPIES if spec.training else 3)
    if not isinstance(spec.architecture, Python) and spec.architecture.type in Architecture.built_in():
        with torch.device("meta"):
            _refuse_if_too_large(
                "its weights", copies * sum(p.numel() for p in Network(spec, data, 0).parameters())
            )
    network = initial(spec, data, step.seed)
    rows, starts = (part[:: max(1, len(part) // 4)][:4] for part in data.runs(spec.context + data.ahead))
    check_causal(
        network, data.scope(rows, starts[:, None] + torch.arange(spec.context).numpy(), torch)["obs"]
    )
    seconds, memory = 0.0, BASE_BYTES + copies * sum(p.numel() for p in network.parameters())
    network.core.to(step.device)
    if spec.training:
        windows, learner = Windows(network, data, step.device), Learner(network, step.seed)
        # A rate that is too high is that model's failure later, not a fault in the study.
        learner.training = spec.training.model_copy(update={"lr": 1e-9})
        positions = min(POSITIONS, int(LARGE / spec.architecture.size(spec.context)))
        batch = max(1, min(spec.batch, positions // spec.context))
        memory += 2 * _kept_for_backward(network, windows, batch) * spec.batch / batch
        memory += 4 * 3 * ROUND * spec.batch * spec.context * len(data.features)  # windows, inputs and noise
        _refuse_if_too_large("training with this batch", memory, step.device)
        batch = batch if step.device == "cpu" else spec.batch  # a GPU's time is far from proportional
        trainer = Trainer([learner], windows, batch)
        began = time.perf_counter()
        trainer.launch()
        trainer.collect()
        learner.finish()
        seconds = (time.perf_counter() - began) / learner.done * spec.batch / batch * spec.training.steps
        seconds /= slots(step)  # a stack takes about as long as one model
    return Trained(network, data, step.seed), Cost(seconds, memory)


def analysis(step: Analyse, trained: Trained, splits: dict[str, Trajectories]) -> Cost:
    spec, began = step.analysis.spec, time.perf_counter()
    findings = analyse(Subject(trained, splits, step.hypotheses, step.predictions, trial=True), spec)
    seconds = time.perf_counter() - began
    summarise(Runs([Run(step.analysis, step.trained.model, step.group, step.trained.seed, findings)]))
    context = trained.network.model.context
    more = (spec.samples or min(spec.windows, POINTS / context)) / 96
    return Cost(
        seconds * max(1, more / 4), BASE_BYTES + 150e6 + min(CACHE_BYTES, trained.activations.size * more)
    )
