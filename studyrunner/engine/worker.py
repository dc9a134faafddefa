"""The entry point of a worker: run a task's steps, and turn failures into messages."""

from __future__ import annotations

import errno
import functools
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from studyrunner.engine import produce
from studyrunner.engine.graph import Analyse, Simulate, Step, Summarise, Train
from studyrunner.engine.keys import PACKAGE
from studyrunner.engine.store import Store
from studyrunner.errors import StepError
from studyrunner.results.records import StepRecord


def start(parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def load_torch() -> None:
    import torch

    torch.set_num_threads(1)


def explain(error: Exception) -> StepError:
    """Any exception as a message; one from the user's own code names its line."""
    if isinstance(error, StepError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
        return StepError(
            f"cannot write to the store: {error.strerror}. Free some space and run again; it will resume"
        )
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (str(PACKAGE), sys.prefix, sys.base_prefix, "<")
    frame = next((f for f in reversed(frames) if not f.filename.startswith(libraries)), frames[-1])
    if os.environ.get("STUDYRUNNER_DEBUG"):
        traceback.print_exception(error)
    return StepError(f"{type(error).__name__}: {error} (at {Path(frame.filename).name}:{frame.lineno})")


def peak_mb() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    return round(
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    )


def perform(steps: Sequence[Step], store: Store, failures: Mapping[str, str]) -> list[StepRecord]:
    """The analyses of one model come as one task, and share its activations."""
    loaded: dict[str, Any] = {}

    def work(step: Step) -> Callable[[], None]:
        if isinstance(step, Simulate):
            return functools.partial(produce.run_simulation, step, store)
        load_torch()
        if isinstance(step, Train):
            return functools.partial(produce.run_training, step, store)
        from studyrunner.engine import examine

        if isinstance(step, Summarise):
            return functools.partial(examine.run_summary, step, store, failures)
        assert isinstance(step, Analyse)
        if not loaded:
            loaded["trained"] = examine.load_trained(step.trained, store)
        return functools.partial(examine.run_analysis, step, store, loaded["trained"])

    records = []
    for step in steps:
        began, cached, failure = time.perf_counter(), False, None
        try:
            with store.lock(step.key):
                # Another run may have computed it while this one waited.
                if not (cached := store.has(step.key)):
                    work(step)()
        except Exception as error:
            failure = str(explain(error))
        seconds = round(time.perf_counter() - began, 3)
        records.append(
            StepRecord(
                kind=step.kind,
                name=step.name,
                cached=cached,
                seconds=seconds,
                peak_mb=peak_mb(),
                error=failure,
            )
        )
    return records
