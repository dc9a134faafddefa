"""Replacing a folder's report without losing it, or anything else there, at any moment.

A list in the folder names the files that are ours; no other file is ever changed. New files are first
written in full in a hidden subfolder, then moved in. A run that was killed while moving is finished by the next.
"""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from filelock import FileLock

from studyrunner.errors import InputError, Place, Problem, StepError

LISTING, INCOMING, LOCK = ".studyrunner-files.json", ".studyrunner-incoming", ".studyrunner-lock"
REPORT = ("report.html", "report.md", "report.json", "results.json", "run.json", "study.yaml")
_NAME = re.compile(r"((figures|tables)/)?\w[\w.-]*")


def _listed(folder: Path) -> list[str]:
    """A folder may come from anyone, so its list is trusted only with plain names inside it."""
    try:
        names = json.loads((folder / LISTING).read_bytes())
        return [name for name in names if isinstance(name, str) and _NAME.fullmatch(name)]
    except (OSError, ValueError, TypeError):
        return []


def _ours(folder: Path) -> set[str]:
    listed = {*_listed(folder), *_listed(folder / INCOMING)}
    if not listed and all((folder / name).is_file() for name in ("report.json", "results.json", "run.json")):
        # A report that was copied without its hidden files.
        ours = re.compile(r"(system|model|hypothesis|analysis)-.*|(claims|metrics)\.(csv|tex)")
        found = [
            path
            for part in ("figures", "tables")
            for path in (folder / part).glob("*")
            if ours.fullmatch(path.name)
        ]
        return {*REPORT, *(path.relative_to(folder).as_posix() for path in found)}
    return listed


def previous(folder: Path) -> Path:
    folder = folder.resolve()
    return folder.with_name(f"{folder.name}.previous")


def check_writable(folder: Path, names: Iterable[str] = REPORT) -> None:
    """Refuse a folder in which one of these names is someone else's file, or a link could lead out."""
    ours = _ours(folder)
    taken = [
        folder / name
        for name in names
        if name not in ours and ((folder / name).exists() or (folder / name).is_symlink())
    ]
    taken += [path for path in (folder, *folder.parents) if path.exists() and not path.is_dir()]
    taken += [folder / name for name in ("figures", "tables", INCOMING, LOCK) if (folder / name).is_symlink()]
    taken += [path for path in (folder / INCOMING).rglob("*") if path.is_symlink()]
    for path in taken[:1]:
        raise InputError(
            Problem(
                "is in the way, and is not a file that studyrunner wrote. Move it, or choose another --out",
                Place(str(path)),
            )
        )


def publish(folder: Path, files: Mapping[str, bytes], keep_previous: bool = False) -> None:
    """With `keep_previous`, a report of other results or settings is first copied to `<folder>.previous`."""
    try:
        check_writable(folder, files)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK):
            _move_in(folder)
            ours = sorted(
                name
                for name in _ours(folder)
                if (folder / name).is_file() and not (folder / name).is_symlink()
            )
            if keep_previous and any(
                name in ours and (folder / name).read_bytes() != files[name]
                for name in ("results.json", "study.yaml")
            ):
                publish(previous(folder), {name: (folder / name).read_bytes() for name in ours})
            incoming = folder / INCOMING
            for name, content in files.items():
                (incoming / name).parent.mkdir(parents=True, exist_ok=True)
                (incoming / name).write_bytes(content)
            # The list comes last, and by a rename: it is what says that the new files are whole.
            (incoming / ".list").write_text(json.dumps(list(files)))
            (incoming / ".list").replace(incoming / LISTING)
            _move_in(folder)
    except OSError as error:
        raise StepError(
            f"cannot write the report to {folder}: {error.strerror}. What was there is unchanged"
        ) from None


def _move_in(folder: Path) -> None:
    incoming = folder / INCOMING
    if names := _listed(incoming):
        for name in names:
            if (incoming / name).exists():
                (folder / name).parent.mkdir(exist_ok=True)
                (incoming / name).replace(folder / name)
        for name in set(_listed(folder)) - set(names):
            (folder / name).unlink(missing_ok=True)
        (incoming / LISTING).replace(folder / LISTING)
    shutil.rmtree(incoming, ignore_errors=True)
