"""Simulation and every analysis at three sizes, on one core, beside the plain libraries where a paper has the like."""

import functools
import multiprocessing
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.speed import plain_analyses
from benchmarks.speed.timing import SIZES, UNTUNED, figure, graph, header, row, seconds
from studyrunner.analyses.apply import analyse
from studyrunner.analyses.sampling.subject import Subject
from studyrunner.analyses.sampling.trained import Trained
from studyrunner.engine import memory
from studyrunner.engine.simulate import trajectories
from studyrunner.expr.functions import entries
from studyrunner.models.training.trainer import fit, initial
from studyrunner.results.runs import grouped

CASES = {"kepler": "noiseless", "oscillator": "grid (layers=3, width=16)", UNTUNED: "small"}
SLICE = 200  # trajectories or Jacobians that a baseline is timed on, to be scaled up


def alone(function):
    """Seconds and peak MB, in a process of its own."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send((seconds(function), memory.peak() / 1e6))
    )
    child.start()
    sender.close()
    return receiver.recv()


def cell(ours, peak, plain=None):
    """A table's cell: our seconds, our peak memory and the ratio to any baseline."""
    return f"{figure(ours)} s, {peak / 1e3:.1f} GB" + (f", {figure(plain / ours)}x" if plain else "")


def resized(split, factor):
    """The step that simulates `factor` times as many trajectories."""
    spec = split.system.splits[split.split]
    more = {split.split: spec.model_copy(update={"trajectories": round(spec.trajectories * factor)})}
    return replace(split, system=split.system.model_copy(update={"splits": split.system.splits | more}))


@functools.cache
def simulated(split, factor):
    """The trajectories of the resized split."""
    return trajectories(resized(split, factor))


def simulation(name, split, factor):
    """The cell for simulating the resized split."""
    split = resized(split, factor)
    count = split.system.splits[split.split].trajectories
    return cell(
        *alone(lambda: trajectories(split)), seconds(getattr(plain_analyses, name), SLICE) * count / SLICE
    )


def analysis(step, trained, factor):
    """The cell for one analysis, on `factor` times as many trajectories and windows."""
    options = step.analysis.spec
    splits = {name: simulated(split, factor) for name, split in step.splits.items()}
    usual = Subject(trained, {name: simulated(split, 1) for name, split in step.splits.items()}).samples(
        options
    )
    options = options.model_copy(update={"samples": round(len(usual) * factor)})
    subject = Subject(trained, splits, step.hypotheses, step.predictions)
    options.module()  # imports
    ours = alone(lambda: analyse(subject, options))
    if not (baseline := getattr(plain_analyses, options.type, None)):
        return cell(*ours)
    samples, scale = subject.samples(options), 1
    wanted = [[samples.scope(target)] for target in getattr(options, "targets", None) or []]
    if options.type == "subspace":
        wanted = [[samples.scope(options.target)]]
    elif not wanted:
        wanted = [
            [samples.scope.within(h.spec.local)[name] for name in h.spec.intermediates]
            for h in step.hypotheses
        ]
    targets = [samples.full(entries(torch, *values)).nan_to_num().numpy() for values in wanted if values]
    obs = samples.obs
    if options.type == "linear_map":
        obs, scale = obs[:SLICE], max(1, len(obs) / SLICE)
    return cell(*ours, scale * alone(lambda: baseline(trained.network, obs, targets, options))[0])


def main():
    """Print the table."""
    header("time, peak memory, ratio to plain", *SIZES)
    for study, label in CASES.items():
        name, steps = Path(study).stem, graph(study, f"models.{label.split()[0]}.training.steps=500")
        train = steps.trainings[label, 1]
        row(f"`{name}`: simulation", *(simulation(name, train.data, factor) for factor in SIZES.values()))
        data = trajectories(train.data)
        trained = Trained(initial(train.model.spec, data, 1), data, 1)
        fit(trained.network, data, 1)
        parts = [
            part for summary in steps.summaries.values() for part in summary.parts if part.trained is train
        ]
        steps, columns = [alike[0] for alike in grouped(parts, lambda part: part.analysis.spec.type)], []
        for factor in SIZES.values():
            columns.append([analysis(step, trained, factor) for step in steps])
        simulated.cache_clear()
        for step, *cells in zip(steps, *columns, strict=True):
            row(f"`{name}`: {step.analysis.spec.type}", *cells)


if __name__ == "__main__":
    main()
