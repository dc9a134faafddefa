"""The entry point of a worker: run a task's steps, and turn failures into messages."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from studyrunner.engine import simulate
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


def devices() -> list[str]:
    """Those that this machine's torch finds, the best first."""
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    return [name for name, there in present.items() if there]


def load_torch(device: str = "cpu") -> None:
    import torch

    torch.set_num_threads(1)
    if device == "cuda":
        from studyrunner.models.training.stream import prepare_cuda

        prepare_cuda()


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
    """A task is a crew of trainings, or the analyses of one model, which share its activations, or one step."""
    loaded: dict[str, Any] = {}

    def work(batch: list[Step]) -> Iterable[tuple[Step, StepError]]:
        step = batch[0]
        if isinstance(step, Simulate):
            simulate.run_simulation(step, store)
        elif isinstance(step, Train):
            load_torch(step.device)
            from studyrunner.engine import train

            return train.run_trainings(cast(list[Train], batch), store)
        else:
            load_torch(step.trained.device if isinstance(step, Analyse) else "cpu")
            from studyrunner.engine import analyse

            if isinstance(step, Summarise):
                analyse.run_summary(step, store, failures)
            elif isinstance(step, Analyse):
                if not loaded:
                    loaded["trained"] = analyse.load_trained(step.trained, store)
                analyse.run_analysis(step, store, loaded["trained"])
        return ()

    records = []
    for batch in [list(steps)] if isinstance(steps[0], Train) else [[step] for step in steps]:
        began, wanted = time.perf_counter(), batch
        errors: dict[Step, StepError] = {}
        try:
            with contextlib.ExitStack() as locks:
                # In one order, so that two runs cannot deadlock.
                for key in sorted(step.key for step in batch):
                    locks.enter_context(store.lock(key))
                # Another run may have computed some while this one waited.
                if wanted := [step for step in batch if not store.has(step.key)]:
                    errors.update(work(wanted))
        except Exception as error:
            errors = {step: explain(error) for step in wanted if not store.has(step.key)} | errors
        records += [
            StepRecord(
                kind=step.kind,
                name=step.name,
                cached=step not in wanted,
                seconds=round((time.perf_counter() - began) / len(batch), 3),
                peak_mb=peak_mb(),
                error=str(errors[step]) if step in errors else None,
            )
            for step in batch
        ]
    return records
