"""Time studyrunner beside plain PyTorch, SciPy and scikit-learn: python -m benchmarks.speed [PART]...

The parts are kernels, training, commands and scale. Run it alone on the machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks import plain
from studyrunner.analyses.derivatives import linear_terms
from studyrunner.analyses.readout import read
from studyrunner.analyses.subject import Subject, Trained
from studyrunner.engine.graph import Graph
from studyrunner.engine.produce import trajectories
from studyrunner.expr import parse
from studyrunner.models.training import Trainer, flushing_denormals, initial
from studyrunner.spec.analyses import Probe
from studyrunner.spec.load import load_study


def seconds(function, *args):
    began = time.perf_counter()
    function(*args)
    return time.perf_counter() - began


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def subject(study, label):
    graph = Graph(load_study(study))
    step = graph.trainings[label, 1]
    data = trajectories(step.data, 2000)
    return Subject(Trained(initial(step.model.spec, data, 1), data, 1), {"test": data})


def kernels():
    header("one core", "studyrunner (s)", "plain (s)", "ratio")

    def compare(title, ours, theirs):
        row(title, ours, theirs, f"{theirs / ours:.1f}x")

    splits = list(Graph(load_study("kepler")).simulations.values())[:2]
    compare(
        "20,000 orbits",
        sum(seconds(trajectories, split) for split in splits),
        100 * seconds(plain.orbits, 200),
    )
    for label, count in (("noiseless", 900), ("long", 900)):
        one = subject("kepler", label)
        obs, network = one.samples(Probe(samples=count, position="last")).obs, one.trained.precise
        theirs = 10 * seconds(
            plain.jacobians, lambda x, network=network: network(x)[0, -1], obs[: count // 10]
        )
        compare(f"{count} linear maps at context {obs.shape[1]}", seconds(linear_terms, network, obs), theirs)
    one = subject("oscillator", "grid (layers=3, width=16)")
    samples, sites = one.samples(Probe()), one.network.sites
    y, states = (
        samples.full(samples.scope(parse("expm(A * dt)"))),
        [samples.site(site).numpy() for site in sites],
    )
    compare(
        f"{len(sites) * y.shape[1]} probes",
        seconds(read, samples, y, sites),
        seconds(plain.probes, states, y.numpy()),
    )


def training():
    """Each side's best of five alternating rounds. One process on each core is the best arrangement for both."""
    square = torch.randn(1024, 1024)
    peak = 2 * 1024**3 / min(seconds(torch.mm, square, square) for _ in range(10))
    header(
        "ms a step, one core", "studyrunner", "plain", "ratio", f"share of the {peak / 1e9:.0f} GFLOP/s peak"
    )
    grid = [model.label for model in load_study("oscillator").models]
    for study, labels in [
        *(("kepler", [name]) for name in ("noiseless", "noisy", "long")),
        ("oscillator", grid),
    ]:
        ours = theirs = flops = 0.0
        for label in labels:
            one = subject(study, label)
            model, data = one.network.model, one.trained.train
            obs = torch.from_numpy(data.series["obs"]).float().view(len(data), -1, 2)
            steps = Trainer(one.network, data, 1).step, plain.training_step(model, obs)
            with flushing_denormals():
                rounds = np.array(
                    [
                        [seconds(lambda s=step: [s() for _ in range(10)]) / 10 for step in steps]
                        for _ in range(5)
                    ]
                )
            ours, theirs = ours + rounds[:, 0].min(), theirs + rounds[:, 1].min()
            a = model.architecture
            flops += (
                6 * model.batch * model.context * a.layers * (12 * a.width**2 + 2 * a.width * model.context)
            )
        title = f"{study}: {labels[0] if len(labels) == 1 else 'the mean of the grid'}"
        row(
            title,
            1e3 * ours / len(labels),
            1e3 * theirs / len(labels),
            f"{theirs / ours:.2f}x",
            f"{flops / ours / peak:.0%}",
        )


def command(title, *arguments):
    out = ["--out", "out"] * (arguments[0] == "run")
    took = seconds(
        lambda: subprocess.run(
            [sys.executable, "-m", "studyrunner", *arguments, *out], check=True, capture_output=True
        )
    )
    steps = json.loads(Path("out/run.json").read_text())["steps"] if out else []
    spent = [
        float(sum(s["seconds"] for s in steps if s["kind"] == kind)) or ""
        for kind in ("simulate", "train", "analyse")
    ]
    row(title, took, *spent, round(max((s["peak_mb"] or 0 for s in steps), default=0)) or "")


COLUMNS = ("wall (s)", "simulate (core-s)", "train (core-s)", "analyse (core-s)", "peak MB a worker")


def commands():
    header("command", *COLUMNS)
    command("`validate kepler`", "validate", "kepler")
    command("`run kepler`, one seed", "run", "kepler", "--set", "seeds=[1]", "--cache", "one")
    command("`run kepler`, three seeds", "run", "kepler")
    command("the same again", "run", "kepler")
    command(
        "with another title and claim", "run", "kepler", "--set", "title=New", "--set", "claims.exact.below=1"
    )
    command("with another plot", "run", "kepler", "--set", "analyses.gravity.plots.1.log=x")
    command("`run oscillator --profile quick`", "run", "oscillator", "--profile", "quick")
    for name in ("linear-ode", "force-law", "discrete-map", "recordings", "own-model"):
        command(f"the starter `{name}`", "run", name, "--trust-code")


def scale():
    header("at scale", *COLUMNS)
    short = [
        "--set",
        "seeds=[1]",
        "--set",
        "models.noiseless.training.steps=50",
        "--set",
        "models.noisy.training.steps=50",
    ]
    for count in (10_000, 100_000):
        splits = (
            f"systems.lorenz.splits={{train: {{trajectories: {count}}}, test: {{trajectories: {count}}}}}"
        )
        command(
            f"`lorenz`, barely trained, {count:,} trajectories a split",
            "run",
            "lorenz",
            "--set",
            splits,
            *short,
        )
    sweep = f"models.small.sweep={{architecture.width: {list(range(2, 42))}, training.steps: {list(range(1, 51))}}}"
    many = ["discrete-map", "--set", sweep, "--set", "seeds=[1]", "--set", "claims=null"]
    command("`plan` of 2,000 models", "plan", *many)
    rng, time_column = np.random.default_rng(0), np.tile(np.arange(1000) / 10, 1000)
    table = np.column_stack(
        [np.repeat(np.arange(1000), 1000), time_column, rng.normal(size=10**6), np.ones(10**6)]
    )
    np.savetxt("big.csv", table, "%.6g", ",", header="run,time,angle,length", comments="")

    def load():
        study = load_study("recordings", sets=["systems.swings.data.path=big.csv"])
        trajectories(Graph(study).simulations["swings", "train"])

    row("reading a CSV of a million rows", seconds(load), "", "", "", "")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        os.chdir(scratch)
        for part in sys.argv[1:] or ("kernels", "training", "commands", "scale"):
            {"kernels": kernels, "training": training, "commands": commands, "scale": scale}[part]()
