"""Training throughput on one recipe, with all of the cores, or the GPU, kept busy by each side."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import torch

from benchmarks.speed import plain_training
from benchmarks.speed.timing import UNTUNED, cli, graph, header, row, seconds, spent
from studyrunner.engine.pools import ENVIRONMENT
from studyrunner.engine.simulate import trajectories
from studyrunner.models.training.data import TrainingData
from studyrunner.models.training.learner import ROUND, Learner
from studyrunner.models.training.trainer import Trainer, initial, rounds

CORES = 2


def _ours(model, data, device):
    network = initial(model, data, 1)
    trainer = Trainer([Learner(network, 1)], TrainingData(network, data, device))
    return rounds([trainer]).__next__


def _plain(model, data, device):
    training = plain_training.Training(model, data, device)

    def take():
        torch.set_flush_denormal(True)
        for _ in range(ROUND):
            training.step()
        next(training.network.parameters()).sum().item()  # waits for a GPU

    return take


def _process(steps, sides, device, threads, repeats, barrier):
    """Seconds a step, (model, side): the median of rounds that alternate, plus a share of the set-up."""
    torch.set_num_threads(threads)
    data, found = trajectories(steps[0].data, 2000), []
    for side in sides:
        side(steps[0].model.spec, data, device)()  # imports
    for step in steps:
        takes, setups = [], []
        for side in sides:
            began = time.perf_counter()
            takes.append(side(step.model.spec, data, device))
            setups.append((time.perf_counter() - began) / step.model.spec.training.steps)
            takes[-1]()
        rounds = [[(barrier.wait(), seconds(take))[1] for take in takes] for _ in range(repeats)]
        found.append(np.median(rounds, 0) / ROUND + setups)
    return found


def throughput(steps, sides, processes, threads=1, device="cpu", repeats=9):
    """The wall seconds that one more step of each model costs, when so many processes train at once.

    Both sides get the allocator settings of studyrunner's workers.
    """
    context = multiprocessing.get_context("spawn")
    settings = ENVIRONMENT | {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL")}
    with mock.patch.dict(os.environ, settings), context.Manager() as manager:
        given = steps, sides, device, threads, repeats, manager.Barrier(processes, timeout=300)
        with ProcessPoolExecutor(processes, context) as pool:
            futures = [pool.submit(_process, *given) for _ in range(processes)]
            return np.mean([future.result() for future in futures], 0) / processes


def _flops(model):
    """Of the matrix products in a step, forward and back. Unsupervised positions of the last block are left out."""
    a, context = model.architecture, model.context
    after_qkv = 9 * a.width**2 + 2 * a.width * context
    blocks = a.layers - (1 - 1 / context) if model.last_only else a.layers
    return 6 * model.batch * context * (a.layers * 3 * a.width**2 + blocks * after_qkv)


def _first_seeds(study):
    return [step for (_, seed), step in graph(study).trainings.items() if seed == 1]


def on_cpu():
    """Print each study's time for a step, beside the baseline's."""
    a, b = torch.randn(2, 1024, 1024)
    products = (lambda: a @ b, lambda: a.numpy() @ b.numpy())
    peak = CORES * 2 * 1024**3 / min(seconds(product) for product in products for _ in range(10))
    header(
        f"ms a step, {CORES} cores", "studyrunner", f"plain, {CORES} processes", f"plain, {CORES} threads", "ratio",
        f"share of the {peak / 1e9:.0f} GFLOP/s peak",
    )  # fmt: skip
    for name, study in (
        ("kepler", "kepler"),
        ("oscillator", "oscillator"),
        ("vanderpol", UNTUNED),
        ("chain", "chain"),
    ):
        steps = _first_seeds(study)
        times = np.hstack([throughput(steps, (_ours, _plain), CORES), throughput(steps, (_plain,), 1, CORES)])
        flops = np.array([_flops(step.model.spec) for step in steps])
        parts = {f"`{name}`, the mean of {len(steps)}" if len(steps) > 1 else f"`{name}`": slice(None)}
        if name == "kepler":
            parts = {f"`kepler`, {step.model.label}": [index] for index, step in enumerate(steps)}
        for title, part in parts.items():
            ours, plain = times[part, 0].mean(), times[part, 1:]
            ratio, share = plain.min(1).mean() / ours, flops[part].mean() / ours / peak
            row(title, 1e3 * ours, *(1e3 * plain.mean(0)), f"{ratio:.2f}x", f"{share:.0%}")


def on_gpu():
    """studyrunner trains the whole grid, through the CLI. The baseline's steps are timed, and scaled up."""
    steps, seeds = _first_seeds("oscillator"), 5
    run = (
        "run",
        "oscillator",
        "--set",
        f"seeds={list(range(1, seeds + 1))}",
        "--device",
        "cuda",
        "--out",
        "out",
    )
    ours = cli(*run, "--only", "fit")
    square = torch.randn(8192, 8192, device="cuda")
    peak = 2 * 8192**3 / min(seconds(lambda: (square @ square)[0, 0].item()) for _ in range(5))
    flops = seeds * sum(_flops(step.model.spec) * step.model.spec.training.steps for step in steps)
    header(f"the oscillator grid, {seeds} seeds, on one {torch.cuda.get_device_name()}", "seconds", "ratio")
    row("studyrunner: the whole command, with the analysis `fit` and its report", ours, "")
    for processes in (1, 8, 16):
        each = throughput(steps, (_plain,), processes, device="cuda", repeats=3)[:, 0]
        plain = seeds * float(each @ [step.model.spec.training.steps for step in steps])
        row(f"plain, training only, {processes} at a time", plain, f"{plain / ours:.1f}x")
    training = spent("out")["train"]
    print(
        f"\nWorkers trained for {training:.0f} s: {flops / training / peak:.1%} of the {peak / 1e12:.0f} TFLOP/s float32 peak."
    )
    print(f"The study's other analyses then take {cli(*run):.0f} s.")
