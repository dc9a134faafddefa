"""Load mutated studies; any outcome but a study or a located error stops it: python -m benchmarks.fuzz [COUNT]"""

import random
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from studyrunner.engine.graph import Graph
from studyrunner.errors import InputError
from studyrunner.spec.bundled import bundled
from studyrunner.spec.reading.load import load_study

VALUES = [
    "null", "[]", "{}", "[[]]", "[null]", "{a: null}", "true", "0", "-1", "1e400", ".nan", "2.5", "''", "x", "none", "*a", "&a x",
    "!!binary x", "!!int x", "9^9^9", "eye(1e9)", "../x", "'\\0'", '"\\0"', "{type: python}", "{type: [1]}", "[1, [2]]",
    "a.b(c=1)", "prev(x, x)", "'x.py:f'", "{<<: 1}", "{sweep: {a.b: [1]}}", "{like: 3}", "0x" + "f" * 400, "~/x", "predicted(1)",
    "__import__('pathlib').Path('CANARY').touch()", "!!python/object/apply:builtins.open [CANARY, w]",
]  # fmt: skip
KEYS = [
    "like",
    "sweep",
    "extends",
    "type",
    "system",
    "data",
    "tokens",
    "weights",
    "where",
    "define",
    "training",
    "<<",
    "t",
]


def mutated(text, rng):
    """The study's text after one, two or four random edits."""
    for _ in range(rng.choice((1, 1, 2, 4))):
        lines = text.split("\n")
        at, kind = rng.randrange(len(lines)), rng.randrange(7)
        line, words = lines[at], re.findall(r"[\w.]+", text)
        if kind == 0:
            del lines[at]
        elif kind == 1:
            lines.insert(at, rng.choice(lines))
        elif kind == 2:
            lines[at] = re.sub(r":.*", lambda _: f": {rng.choice(VALUES)}", line)
        elif kind == 3:
            lines.insert(
                at,
                f"{line[: len(line) - len(line.lstrip())]}{rng.choice(KEYS)}: {rng.choice(VALUES + words)}",
            )
        elif kind == 4:
            cut = rng.randrange(len(line) + 1)
            lines[at] = (
                line[:cut] + rng.choice([*"[]{}(),:'\"#&*!|>%@\t\\^-?", "ω", "\u2028", ""]) + line[cut + 1 :]
            )
        elif found := list(re.finditer(r"[\w.]+", line)):
            word = rng.choice(found)
            lines[at] = line[: word.start()] + rng.choice(words if kind == 5 else VALUES) + line[word.end() :]
        text = "\n".join(lines)
    return text


def fuzz(count, seed):
    """How many of `count` mutated studies were valid and how many refused, and the slowest one's time."""
    rng, outcomes = random.Random(seed), Counter()
    # Loading the forecaster's study would ask the Hugging Face hub for each mutated name.
    paths = [
        path for name, path in bundled("study", "starter").items() if name not in ("forecaster", "parroting")
    ]
    texts = [path.read_text("utf-8") for path in paths]
    with tempfile.TemporaryDirectory() as folder:
        path, canary = Path(folder, "study.yaml"), Path(folder, "canary")
        for beside in bundled("starter")["recordings"].parent.iterdir():
            (path.parent / beside.name).write_bytes(beside.read_bytes())
        for _ in range(count):
            path.write_text(text := mutated(rng.choice(texts), rng).replace("CANARY", str(canary)), "utf-8")
            began = time.process_time()
            try:
                Graph(load_study(path, rng.choice((None, None, "quick")) if "quick:" in text else None))
                outcomes["valid"] += 1
            except InputError as error:
                assert all(problem.place for problem in error.problems) and str(error), text
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(text)
                raise
            outcomes["slowest_ms"] = max(outcomes["slowest_ms"], round(1000 * (time.process_time() - began)))
            assert not canary.exists(), text
    return outcomes


if __name__ == "__main__":
    print(dict(fuzz(int(sys.argv[1]) if sys.argv[1:] else 10_000, seed=1)))
