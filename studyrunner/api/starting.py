"""Starting a new study from a bundled one."""

from __future__ import annotations

import json
import re
from pathlib import Path

from studyrunner.errors import InputError, Place, Problem, suggest
from studyrunner.spec.bundled import bundled
from studyrunner.spec.study import file_safe


def new(name: str, template: str = "linear-ode") -> list[Path]:
    """Write NAME.yaml, and any file that goes with it, from a starter or a bundled study."""
    target = Path(name if name.endswith(".yaml") else f"{name}.yaml")
    try:
        file_safe(target.stem)
    except ValueError as error:
        raise InputError(Problem(str(error), Place(name))) from None
    if template in bundled("battery"):
        # A battery has no system, so begin from the starter that extends it.
        template = next(
            n for n, path in bundled("starter").items() if f"\nextends: {template}" in path.read_text("utf-8")
        )
    if (source := bundled().get(template)) is None:
        raise InputError(
            Problem(f'unknown template "{template}". {suggest(template, bundled())}', Place("--from"))
        )
    text = source.read_text("utf-8")
    plain = re.fullmatch(r"[A-Za-z][\w.-]*", target.stem) and target.stem.lower() not in (
        "null",
        "true",
        "false",
    )
    text = re.sub(
        r"(?m)^study: .*$", f"study: {target.stem if plain else json.dumps(target.stem)}", text, count=1
    )
    files = {}
    for beside in sorted(set(source.parent.glob(f"{source.stem}.*")) - {source}):
        files[target.with_suffix(beside.suffix)] = beside.read_bytes()
        text = text.replace(beside.name, target.stem + beside.suffix)
    files = {target: text.encode()} | files
    for path in files:
        if path.exists() or path.is_symlink():
            raise InputError(Problem("exists already. Choose another name", Place(str(path))))
    try:
        for path, content in files.items():
            path.write_bytes(content)
    except OSError as error:
        raise InputError(Problem(f"cannot be written: {error.strerror}", Place(str(target)))) from None
    return list(files)
