"""A step's key: a hash of its inputs, of the source it runs and of the libraries under it."""

from __future__ import annotations

import functools
import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent.parent
# Later steps hash the keys of earlier ones, so each lists only what it adds.
SOURCES = {
    "simulate": (
        "expr/*.py",
        "systems/*.py",
        "spec/systems.py",
        "spec/reading/columns.py",
        "engine/simulate.py",
    ),
    "train": ("models/**/*.py", "spec/models.py", "engine/groups.py", "engine/train.py"),
    "analyse": (
        "analyses/**/*.py",
        "results/*.py",
        "spec/analys*.py",
        "spec/hypotheses.py",
        "spec/study.py",
        "engine/analyse.py",
    ),
    "summary": (),
    "figure": ("report/draw.py",),
}
LIBRARIES = {"simulate": ("numpy", "scipy", "pandas"), "train": ("torch",), "figure": ("matplotlib",)}


@functools.cache
def fingerprint(kind: str) -> str:
    digest = hashlib.sha256(repr([version(name) for name in LIBRARIES.get(kind, ())]).encode())
    for pattern in SOURCES[kind]:
        for path in sorted(PACKAGE.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def key(kind: str, *inputs: Any) -> str:
    """The order of mappings counts: it is the order of a state's entries, and of a table's rows."""
    return f"{kind}-{hashlib.sha256(json.dumps([fingerprint(kind), *inputs]).encode()).hexdigest()[:32]}"
