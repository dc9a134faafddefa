"""How often each rule names the wrong mechanism: python -m benchmarks.calibration [development|unseen]"""

import sys
from collections import Counter

import torch

from benchmarks.calibration.cases import HALVES, RULES, cases

CALLS = ("used", "encoded_only", "absent", "undetermined")


def main(half="unseen"):
    torch.set_num_threads(1)
    systems = [cases(half, name) for name in HALVES[half]]
    print(f"{sum(map(len, systems))} networks on the {half} systems: {', '.join(HALVES[half])}")
    for title, judge in RULES.items():
        judged = [
            (case, name, case.truth[name], called)
            for own in systems
            for case, calls in zip(own, judge(own), strict=True)
            for name, called in calls.items()
        ]
        counts = Counter(
            ("not used" if name in case.open else truth, called) for case, name, truth, called in judged
        )
        wrong = [
            (case, name, truth, called)
            for case, name, truth, called in judged
            if not case.right(name, called)
        ]
        strict = sum(truth == called for _, _, truth, called in judged)
        decoys = sum((truth, called) == ("encoded_only", "used") for _, _, truth, called in judged)
        print(f"\n{title}: {len(judged) - len(wrong)} of {len(judged)} right; {decoys} decoys called used")
        print(f"({strict} right if only what was wired in counts as encoded)\n")
        print(f"| truth | {' | '.join(CALLS)} |\n|---|---|---|---|---|")
        for truth in (*CALLS[:3], "not used"):
            print(f"| {truth} | {' | '.join(str(counts[truth, called]) for called in CALLS)} |")
        for case, name, truth, called in wrong if title == "verdict" else ():
            print(f"wrong: {case.system}, {case.kind} network, {name} hypothesis: {truth}, called {called}")


if __name__ == "__main__":
    main(*sys.argv[1:])
