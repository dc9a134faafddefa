"""The dry run of a model: check it, take a few training steps, and estimate what all of them will take."""

from __future__ import annotations

import torch

from studyrunner.engine import memory
from studyrunner.engine.estimates import clock, refuse_if_too_large
from studyrunner.engine.groups import Member, slots
from studyrunner.engine.simulation_cost import ratio, real_bytes
from studyrunner.engine.step import BASE_BYTES, Cost
from studyrunner.models.network import Network
from studyrunner.models.reloading import check_network, pack, unpack
from studyrunner.models.training.data import TrainingData
from studyrunner.models.training.learner import ROUND, Learner
from studyrunner.models.training.stacking import Objective
from studyrunner.models.training.trainer import Trainer, initial, rounds
from studyrunner.spec.models import Model
from studyrunner.systems.trajectories import Trajectories

POSITIONS = 4096  # in a dry run's training batch, at most
LARGE = 1e9  # multiplications in one, at most
SET_UP_STEPS = 4  # that a trainer takes to record a step and check the recording
SMALLER = "Give the model a smaller batch or a shorter context"
OPTIMISER_COPIES = 12  # of each parameter: itself, gradients, moments, covariances and bases


def _kept_for_backward(network: Network, windows: TrainingData, batch: int) -> int:
    weights = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}
    saved: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout == torch.strided and tensor.untyped_storage().data_ptr() not in weights:
            saved[tensor.data_ptr()] = tensor.nbytes
        return tensor.detach()  # or the graph would keep itself alive, and tie the weights to this stream

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        Objective(network.train())(*windows.take(torch.zeros(batch, dtype=torch.long)))
    return sum(saved.values())


def _weight_bytes(network: Network) -> float:
    copies = OPTIMISER_COPIES if network.model.training else 3
    return 4 * copies * sum(parameter.numel() for parameter in network.parameters())


def _refuse_large_weights(model: Model, data: Trajectories) -> None:
    """Without allocating them, which only the built-in architectures are known to allow."""
    if model.architecture.native:
        with torch.device("meta"):
            refuse_if_too_large(
                "its weights", _weight_bytes(Network(model, data, 0)), "Make the model smaller"
            )


def checked_network(step: Member, data: Trajectories) -> Network:
    """The step's network before training, on its device. Raises StepError if analyses could not trust it."""
    model = step.model.spec
    _refuse_large_weights(model, data)
    network = initial(model, data, step.seed)
    check_network(network, data, step.seed)
    network.core.to(step.device)
    return network


def training_cost(step: Member, network: Network, data: Trajectories) -> Cost:
    """The cost of the whole training, from setting it up and from one round at a negligible learning rate."""
    model = step.model.spec
    memory.reset_peak()
    held = memory.resident() + real_bytes(data)
    if not model.training:
        return Cost(0.0, held + _weight_bytes(network))
    windows, learner = TrainingData(network, data, step.device), Learner(network, step.seed)
    # A rate that is too high is that model's failure later, not a fault in the study.
    learner.training = model.training.model_copy(update={"lr": 1e-9})
    positions = min(POSITIONS, int(LARGE / model.architecture.size(model.context)))
    batch = max(1, min(model.batch, positions // model.context))
    on_device = _weight_bytes(network) + 2 * _kept_for_backward(network, windows, batch) * model.batch / batch
    on_device += 4 * 3 * ROUND * model.batch * model.context * len(data.features)  # windows, inputs and noise
    if step.device == "cpu":
        # Normalising the split takes two copies of its observations.
        needed = held + max(on_device, 2 * data.series["obs"].nbytes * ratio(data))
        refuse_if_too_large("training", needed, SMALLER)
    else:
        needed, batch = BASE_BYTES + on_device, model.batch  # a GPU's time is far from proportional
        available = torch.cuda.get_device_properties().total_memory if step.device == "cuda" else None
        refuse_if_too_large("training on the GPU", needed, SMALLER, available)
    now = clock(step.device)
    began = now()
    trainer = Trainer([learner], windows, batch)
    ready = now()
    next(rounds([trainer]))
    each_step = (now() - ready) / learner.done * model.batch / batch
    learner.finish()
    if not model.architecture.native:
        unpack(model, data, step.seed, pack(network, data))  # fails if training changes what is not stored
    set_up = ready - began + SET_UP_STEPS * each_step * (1 - batch / model.batch)
    # A stack takes about as long as one model.
    return Cost((set_up + each_step * model.training.steps) / slots(step), needed)
