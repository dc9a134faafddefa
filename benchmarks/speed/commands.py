"""Every command through the CLI and the API, each in a new interpreter, at three sizes of an untuned study."""

import contextlib
from pathlib import Path

from benchmarks.speed.timing import SIZES, UNTUNED, cli, figure, graph, header, python, row, spent


def sized(factor):
    """Trajectories, training steps and each analysis's windows, all scaled."""
    sets = [f"systems.circuit.splits.{split}.trajectories={2000 * factor}" for split in ("train", "test")]
    sets += [f"analyses.{a.name}.samples={a.spec.windows * factor}" for a in graph(UNTUNED).study.analyses]
    return [*sets, f"models.small.training.steps={1000 * factor}"]


def calls(sets):
    """Each command's arguments, and the call that does the same."""
    given = [UNTUNED, *(f"--set={one}" for one in sets)]
    return {
        "`validate`": (["validate", *given], f"load_study({UNTUNED!r}, sets={sets})"),
        "`plan`": (["plan", *given], f"plan({UNTUNED!r}, set={sets})"),
        "`run`": (["run", *given, "--out=a"], f"run({UNTUNED!r}, set={sets}, out='a')"),
        "`run` again": (["run", *given, "--out=b"], f"run({UNTUNED!r}, set={sets}, out='b')"),
        "`report`": (["report", "a"], "render('a')"),
        "`diff`": (["diff", "a", "b", "--out=d"], "diff('a', 'b', out='d')"),
        "`new`": (["new", "mine", "--from=force-law"], "new('mine', 'force-law')"),
        "`list`": (["list"], None),
        "`cache info`": (["cache", "info"], None),
        "`cache prune`": (["cache", "prune"], None),
    }


def main():
    """Print the table."""
    header("seconds, CLI / API", *SIZES)
    cells, peaks = {}, []
    for size, factor in SIZES.items():
        by_cli, by_api = (Path(f"{size}-{route}") for route in ("cli", "api"))
        by_cli.mkdir()
        by_api.mkdir()
        for title, (arguments, call) in calls(sized(factor)).items():
            with contextlib.chdir(by_cli):
                times = [cli(*arguments)]
            if call:
                with contextlib.chdir(by_api):
                    times.append(python("-c", f"import studyrunner; studyrunner.{call}"))
            cells.setdefault(title, []).append(" / ".join(map(figure, times)))
        peaks.append(" / ".join(figure(spent(folder / "a")["peak"]) for folder in (by_cli, by_api)))
    for title, found in cells.items():
        row(title, *found)
    row("peak MB of a worker in `run`", *peaks)
