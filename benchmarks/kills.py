"""Kill runs at random moments and resume them: python -m benchmarks.kills [COUNT]"""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

STUDY = """\
study: fault
seeds: [1, 2]
systems:
  well:
    dt: 0.3
    steps: 40
    state: {x: "uniform(-1, 1)", v: "uniform(-1, 1)"}
    ode: {x: v, v: -x - x^3}
    splits: {train: {trajectories: 2000}, test: {trajectories: 2000}}
models:
  small:
    architecture: {layers: 1, width: 8}
    context: 4
    training: {steps: 500, batch: 32, noise: 0.01}
analyses:
  fit: {type: accuracy}
  readout: {type: probe, targets: [x^3], samples: 20000}
"""
RESULTS = "reports/fault/results.json"


def start(folder, *options, **more):
    """The process of a run of the study in this folder."""
    (folder / "study.yaml").write_text(STUDY)
    command = [sys.executable, "-m", "studyrunner", "run", "study.yaml", "--jobs", "2", *options]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **more
    )


def finish(folder, *options):
    """The bytes of results.json, after a run to the end."""
    process = start(folder, *options)
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0 and "Traceback" not in errors, errors
    return (folder / RESULTS).read_bytes()


def assert_gone(processes):
    """Fail unless all these processes end within 20 seconds."""
    deadline = time.monotonic() + 20
    for process in processes:
        try:
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, f"orphaned: {process.cmdline()}"
                time.sleep(0.05)
        except psutil.NoSuchProcess:
            pass


def kill_after(folder, seconds):
    """Kill only the parent, as that is what could orphan workers. Returns how far it had come."""
    process = start(folder)
    time.sleep(seconds)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    assert_gone(workers)
    with process.stderr as log:
        if "Writing the report" in log.read():
            return "rendering"
    begun = {path.name.partition("-")[0] for path in folder.glob(".studyrunner/items/*")}
    return next((kind for kind in ("analyse", "train", "simulate") if kind in begun), "dry run")


def kills(count, seed=0):
    """How many of `count` kills fell in each phase. Fails if a resumed run gives other results."""
    rng, phases = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = Path(scratch), time.monotonic()
        expected, seconds = finish(folder), time.monotonic() - began
        for _ in range(count):
            shutil.rmtree(folder / ".studyrunner")
            phases[kill_after(folder, rng.uniform(0.2, seconds))] += 1
            assert (folder / RESULTS).read_bytes() == expected, "the earlier report was harmed"
            shutil.rmtree(folder / "reports")
            assert finish(folder) == expected
    return phases


if __name__ == "__main__":
    print(
        "Every resumed run gave the same bytes. Killed during:",
        dict(kills(int(sys.argv[1]) if sys.argv[1:] else 100)),
    )
