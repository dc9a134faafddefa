"""Plan some varied studies, run them, and hold each step's estimate against what the step took."""

import importlib.util
from pathlib import Path

import studyrunner
from benchmarks.speed.timing import figure, header, row, seconds
from studyrunner.engine.progress import Silent
from studyrunner.spec.bundled import bundled

STUDIES = [*sorted(Path(__file__).with_name("planned").glob("*.yaml")), *bundled("starter").values()]
SHORTEST = 1  # seconds that a step must take to count
TIME_FACTOR, MEMORY_FACTOR = 2, 1.3
COUNTS = f"steps over {SHORTEST} s", f"time within {TIME_FACTOR}x", f"memory within {MEMORY_FACTOR}x"


def compared(study):
    """The seconds that planning took, the planned and the real wait, and each step that counts with its record."""
    plans = []
    planning = seconds(lambda: plans.append(studyrunner.plan(study, trust_code=True)))
    run = studyrunner.run(study, trust_code=True, progress=Silent()).report.run
    if failed := [step for step in run.steps if step.error]:
        raise SystemExit(f"{study.name}: {failed[0].name} failed: {failed[0].error}")
    pairs = zip(plans[0].steps, run.steps, strict=True)
    return planning, plans[0].seconds, run.seconds, [pair for pair in pairs if pair[1].seconds > SHORTEST]


def is_in_time(planned, real):
    """Whether the estimate of time is within its factor."""
    return 1 / TIME_FACTOR <= planned.seconds / real.seconds <= TIME_FACTOR


def is_in_memory(planned, real):
    """Whether the estimate of peak memory is within its factor."""
    return 1 / MEMORY_FACTOR <= planned.megabytes / real.peak_mb <= MEMORY_FACTOR


def counts(pairs):
    """The cells that say how many steps count, and how many of them are within each factor."""
    within = [sum(test(*pair) for pair in pairs) for test in (is_in_time, is_in_memory)]
    return len(pairs), *(f"{count} ({count / max(1, len(pairs)):.0%})" for count in within)


def main(studies=STUDIES):
    """Print a row for each study, and then one for each step whose estimate missed."""
    header("study", "`plan` (s)", "planned wait (s)", "`run` (s)", *COUNTS)
    everything = []
    for study in studies:
        if study.stem in ("pretrained", "forecaster") and not importlib.util.find_spec("chronos"):
            row(study.stem, "needs the extra `forecasters`", *[""] * 5)
            continue
        *times, pairs = compared(study)
        row(study.stem, *map(figure, times), *counts(pairs))
        everything += [(study.stem, pair) for pair in pairs]
    row("all", "", "", "", *counts([pair for _, pair in everything]))
    header("missed", "planned (s)", "took (s)", "planned (MB)", "took (MB)")
    for name, (planned, real) in everything:
        if not (is_in_time(planned, real) and is_in_memory(planned, real)):
            row(
                f"{name}: {real.name}",
                *map(figure, (planned.seconds, real.seconds, planned.megabytes, real.peak_mb)),
            )
