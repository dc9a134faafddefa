"""Rendering and comparing report folders."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from studyrunner.api.assemble import user_templates
from studyrunner.engine.jobs import run_all
from studyrunner.engine.keys import digest, fingerprint
from studyrunner.engine.pools import Pool
from studyrunner.engine.store import Store
from studyrunner.errors import InputError, Place, Problem, StepError, suggest
from studyrunner.report import folder as folders
from studyrunner.report.compare import Difference, compare
from studyrunner.report.diff_pages import diff_files
from studyrunner.report.files import Job, read_report, report_files


def _draw(job: Job) -> bytes | StepError:
    from studyrunner.report.draw import draw  # imports matplotlib

    try:
        return draw(job)
    except Exception as error:
        return StepError(f"{type(error).__name__}: {error}")


def draw_all(jobs: dict[str, Job], pool: Pool, store: Store | None = None) -> dict[str, bytes]:
    """Each figure's file, from the store where it has been drawn before."""
    code = fingerprint("studyrunner.report.draw")
    keys = {
        name: "figure-" + digest(code, figure.model_dump_json(include={"panels"}), *rest)
        for name, (figure, *rest) in jobs.items()
    }
    with store.lease(keys.values()) if store else contextlib.nullcontext():
        files = {
            name: store.arrays(keys[name])["file"].tobytes()
            for name in jobs
            if store and store.has(keys[name])
        }
        missing = sorted(jobs.keys() - files.keys(), key=lambda name: -len(jobs[name][0].panels))
        for name, content in zip(
            missing, run_all(pool, _draw, (jobs[name] for name in missing)), strict=True
        ):
            if isinstance(content, StepError):
                raise StepError(f"cannot draw {name}: {content}")
            files[name] = content
            if store:
                with contextlib.suppress(OSError):  # without room for it, it is drawn again next time
                    store.save(keys[name], None, {"file": np.frombuffer(content, np.uint8)})
    return {name: files[name] for name in jobs}


def render(folder: str | Path, *, template: Sequence[str | Path] = (), figures: Sequence[str] = ()) -> Path:
    """Render a folder's report again from its saved results. Returns the path of report.html."""
    saved, folder = read_report(Path(folder)), Path(folder)
    for kind in {*figures} - {"pdf", "svg"}:
        raise InputError(
            Problem(f'unknown format "{kind}". {suggest(kind, ("pdf", "svg"))}', Place("--figures"))
        )
    formats: Any = list(dict.fromkeys([*saved.document.figure_formats, *figures]))
    saved.document.figure_formats = formats
    with contextlib.closing(Pool()) as pool:
        files = report_files(saved, lambda jobs: draw_all(jobs, pool), user_templates(map(Path, template)))
    folders.publish(folder, files, keep_inputs=True)
    return folder / "report.html"


def diff(a: str | Path, b: str | Path, *, out: str | Path | None = None) -> Difference:
    """Compare two report folders. With `out`, also write diff.html, diff.md and diff.json there."""
    paths = Path(a), Path(b)
    reports = read_report(paths[0]), read_report(paths[1])
    difference = compare(*reports)
    if out is not None:
        if (Path(out) / "results.json").exists():
            raise InputError(Problem("holds a report. Choose another --out for the diff", Place(str(out))))
        folders.publish(Path(out), diff_files(difference, reports, paths))
    return difference
