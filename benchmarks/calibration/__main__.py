"""How often each way of judging names the wrong mechanism: python -m benchmarks.calibration [development|held_out]

`--keep DIR` holds trained weights and finished systems, so that a run can be resumed or shared between processes.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from benchmarks.calibration.cases import Bench, systems
from benchmarks.calibration.judges import by_baselines, by_verdict
from benchmarks.calibration.tables import print_tables


def judged(bench, known, group):
    """A record for each hypothesis of the group and each way of judging."""
    subject = bench.subject(known, group)
    full, bare = by_verdict(subject), by_verdict(bench.subject(known, group, formulas=False))
    baselines = by_baselines(subject)
    for name in group:
        calls = {
            "verdict": full[name],
            "intermediates alone": bare[name],
            "single-site DAS": (baselines[name][1], {}),
            "best probe": (baselines[name][0], {}),
        }
        for judge, (called, metrics) in calls.items():
            formulas = judge != "intermediates alone"
            yield {
                "system": bench.name,
                "context": bench.context,
                "network": known.kind,
                "hypothesis": name,
                "judge": judge,
                "truth": known.truth_of(name, formulas),
                "called": called,
                "right": known.is_right(name, called, formulas),
                "metrics": metrics,
            }


def run_system(name, entry, keep):
    """One system's records, and how many of its networks did not learn."""
    bench = Bench(name, entry)
    networks = [*bench.wired_networks(), bench.untrained_network(), *bench.trained_networks(keep)]
    records = [
        one
        for known in filter(None, networks)
        for group in known.groups
        for one in judged(bench, known, group)
    ]
    return {"unlearned": networks.count(None), "records": records}


def main(part, keep):
    """Run the systems that `keep` does not hold yet, and print the tables."""
    torch.set_num_threads(1)
    keep.mkdir(parents=True, exist_ok=True)
    paths = {name: keep / f"{name}.json" for name in systems(part)}
    for blocking in (False, True):
        for name, entry in systems(part).items():
            try:
                with FileLock(keep / f"{name}.lock", blocking=blocking):
                    if not paths[name].exists():
                        paths[name].write_text(json.dumps(run_system(name, entry, keep)))
            except Timeout:  # another process has this one
                continue
    print_tables([json.loads(path.read_text()) for path in paths.values()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["development", "held_out"], default="development")
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.part, arguments.keep or Path(scratch))
