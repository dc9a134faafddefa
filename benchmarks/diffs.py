"""How often a diff raises a false alarm, and whether it finds a real change: python -m benchmarks.diffs"""

import os
import tempfile

import studyrunner

SHORT = [
    "models.noiseless.training.steps=300",
    "models.noisy.training.steps=300",
    "models.long.training.steps=200",
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for index in range(20):
            seeds = [3 * index + 1, 3 * index + 2, 3 * index + 3]
            studyrunner.run("force-law", out=f"seeds{index}", set=[f"seeds={seeds}", *SHORT])
        pairs = [studyrunner.diff(f"seeds{index}", f"seeds{index + 1}").metrics for index in range(0, 20, 2)]
        alarms = sum(any(metric["significant"] for metric in pair) for pair in pairs)
        print(
            f"Seeds alone: a significant metric in {alarms} of 10 diffs, of about {len(pairs[0])} metrics each"
        )
        for noise in (0, 0.1):
            sets = ["seeds=[1, 2, 3, 4, 5]", f"models.noisy.training.noise={noise}"]
            studyrunner.run("kepler", out=f"noise{noise}", profile="quick", set=sets)
        for metric in studyrunner.diff("noise0", "noise0.1").metrics:
            if metric["metric"].endswith("isotropic") and metric["where"]["model"] == "noisy":
                print({key: metric[key] for key in ("metric", "where", "a", "b", "p", "significant")})
