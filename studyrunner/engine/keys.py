"""Keys: a hash of some inputs, of the code that runs on them, and of the libraries under that code.

The code is found by following imports from the modules where the work starts, so no list of files is kept.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

from studyrunner.spec import source
from studyrunner.spec.source import Synopsis

PACKAGE = Path(__file__).parent.parent
# They read studies and lock files. No stored number depends on their version.
PLUMBING = {"filelock", "pydantic", "pydantic_core", "yaml", "yamlcore"}
_READER = Path(source.__file__).read_bytes() + Path(__file__).read_bytes()


def _path(module: str) -> Path | None:
    base = PACKAGE.parent.joinpath(*module.split("."))
    return next((path for path in (base.with_suffix(".py"), base / "__init__.py") if path.is_file()), None)


@functools.cache
def _synopsis(module: str) -> Synopsis | None:
    """None if the name is not a module's. Parsing the package takes longer than a cached run does, so
    each synopsis is kept beside the module's bytecode."""
    if (path := _path(module)) is None:
        return None
    content = path.read_bytes()
    checksum = hashlib.sha256(_READER + content).hexdigest()
    kept = Path(importlib.util.cache_from_source(str(path))).with_suffix(".json")
    with contextlib.suppress(OSError, ValueError, KeyError):
        return Synopsis(*json.loads(kept.read_bytes())[checksum])
    synopsis = source.synopsis_of(content, str(path), without=["dry_run"])  # a dry run stores nothing
    with contextlib.suppress(OSError):
        kept.write_text(json.dumps({checksum: synopsis}))
    return synopsis


def code(*roots: str) -> dict[str, str]:
    """All that importing `roots` leads to: a digest for each module of ours, a version for each library."""
    found: dict[str, str] = {}
    waiting, seen = list(roots), set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        if "." in name:
            waiting.append(name.rpartition(".")[0])  # importing a module runs its packages
        if name.partition(".")[0] == PACKAGE.name:
            if synopsis := _synopsis(name):
                found[name] = synopsis.digest
                waiting += synopsis.imports
        elif "." not in name and name not in sys.stdlib_module_names and name not in PLUMBING:
            found[name] = source.library_version(name)
    return dict(sorted(found.items()))


@functools.cache
def fingerprint(*roots: str) -> str:
    """One hash of `code(*roots)`."""
    return digest(code(*roots))


def digest(*inputs: Any) -> str:
    """A hash of JSON values. The order of mappings counts: it is that of a state's entries, or a table's rows."""
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:32]
