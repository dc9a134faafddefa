"""Where tasks run: single-threaded local processes, or a Dask cluster."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from studyrunner.engine import worker
from studyrunner.engine.devices import devices
from studyrunner.engine.groups import WORKER_BYTES
from studyrunner.engine.keys import fingerprint
from studyrunner.errors import InputError

ENVIRONMENT = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")} | {
    # glibc would hand each step's tensors back to the system, and fault them in again at the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take importing torch for a leak, and restart
}


class Pool:
    """Local processes, started when first needed. Each has an executor of its own, so that a death
    takes only its own task along. Submit at most `size` tasks at a time."""

    def __init__(self, jobs: int | None = None, device: str = "cpu") -> None:
        self.jobs, self.device = jobs, device
        self.slots: dict[Any, Future[Any]] = {}

    @property
    def size(self) -> int:
        if self.jobs is None:
            import loky

            self.jobs = int(loky.cpu_count(only_physical_cores=True))
            if self.device == "cuda":
                import torch

                self.jobs = max(
                    1, min(self.jobs, int(torch.cuda.get_device_properties().total_memory / WORKER_BYTES))
                )
        return self.jobs

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        import loky

        for executor in [executor for executor, future in self.slots.items() if future.done()]:
            try:
                self.slots[executor] = executor.submit(function, *args)
                return self.slots[executor]
            except loky.BrokenProcessPool:
                del self.slots[executor]
                executor.shutdown(kill_workers=True)
        executor = loky.ProcessPoolExecutor(
            1, initializer=worker.start, initargs=(os.getpid(),), env=ENVIRONMENT
        )
        self.slots[executor] = executor.submit(function, *args)
        return self.slots[executor]

    def close(self) -> None:
        for executor in self.slots:
            with contextlib.suppress(ProcessLookupError):
                executor.shutdown(kill_workers=True)


def _worker_state(token: str) -> tuple[bool, str]:
    return Path(token).exists(), fingerprint("studyrunner.engine.graph")


class Cluster(Pool):
    def __init__(self, address: str, store: Path, device: str = "cpu") -> None:
        self.device = device
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                '--cluster needs Dask. Install studyrunner with its extra: pip install ".[cluster]"'
            ) from None
        try:
            self.client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        try:
            self._check(store)
        except BaseException:
            self.close()
            raise
        self.executor = self.client.get_executor(pure=False)

    def _check(self, store: Path) -> None:
        token = store / f"{uuid.uuid4().hex}.token"
        token.touch()
        try:
            self.client.wait_for_workers(1, timeout=600)
            states = self.client.run(_worker_state, str(token))
            found = {} if self.device == "cpu" else self.client.run(devices)
        except TimeoutError:
            raise InputError("no worker joined the cluster within ten minutes") from None
        except Exception as error:
            raise InputError(
                f"the workers cannot run this studyrunner ({error}). Install the same version there"
            ) from None
        finally:
            token.unlink()
        threads = self.client.nthreads()
        for address, (sees_store, versions) in states.items():
            if not sees_store:
                raise InputError(
                    f"the worker {address} does not see the store {store}. Put --cache on a shared disk"
                )
            if versions != _worker_state("")[1]:
                raise InputError(
                    f"the worker {address} has another version of studyrunner or of its libraries"
                )
            if self.device not in found.get(address, [self.device]):
                raise InputError(f"the worker {address} finds no {self.device} device")
            if threads.get(address, 1) > 1:
                raise InputError(
                    f"the worker {address} has several threads, which would share torch's random state. Start it with --nthreads 1"
                )

    @property
    def size(self) -> int:
        return max(1, len(self.client.nthreads()))

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        return self.executor.submit(function, *args)

    def close(self) -> None:
        self.client.close()
