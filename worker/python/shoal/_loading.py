"""Loads the data of micro-batches ahead of their use."""

import concurrent.futures
import ctypes
import inspect
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from typing import Any

import torch

from shoal._batch import Batch, seed_generators
from shoal._errors import Error
from shoal._generators import find_generators, seed_own_generators

Load = Callable[..., Any]

_BATCHES_PER_PROCESS = 2
_PR_SET_PDEATHSIG = 1
# The mask gives loading other random numbers than the model.
_SEED_MASK = 0x5DEECE66D


def _needs_seed(load: Load) -> bool:
    try:
        parameter = inspect.signature(load).parameters.get("seed")
    except ValueError:  # Some built-in functions have no signature.
        return False
    return parameter is not None and parameter.default is parameter.empty


class _SeededLoad:
    """Calls `load` with every generator that it can reach seeded from the batch."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._needs_seed = _needs_seed(load)
        self._generators = find_generators(load)

    def __call__(self, batch: Batch) -> Any:
        seed = batch.seed ^ _SEED_MASK
        # The global generators come last, since they may be among the others.
        seed_own_generators(self._generators, seed)
        seed_generators(seed)
        if self._needs_seed:
            return self._load(batch.indices, seed=seed % 2**32)
        return self._load(batch.indices)


_load_of_process: _SeededLoad


def _prepare_process(load: _SeededLoad, prepare: Callable[[], None], parent: int) -> None:
    global _load_of_process
    _load_of_process = load
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(0)
    # Such signals reach the whole process group, and the parent decides what follows.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    torch.set_num_threads(1)
    prepare()


def _load_in_process(batch: Batch) -> Any:
    return _load_of_process(batch)


class Loader:
    """Runs `load` in forked processes, or with none of them in this one, to the same result.

    It uses processes because threads would share the generators that augmentation draws from.
    """

    def __init__(self, load: Load, processes: int, prepare: Callable[[], None]) -> None:
        """Each of the processes first calls `prepare`."""
        self._load = _SeededLoad(load)
        self._depth = _BATCHES_PER_PROCESS * processes
        self._pending: dict[tuple[int, int], concurrent.futures.Future[Any]] = {}
        self._pool = None
        self._processes: set[multiprocessing.process.BaseProcess] = set()
        if processes:
            others = set(multiprocessing.active_children())
            self._pool = concurrent.futures.ProcessPoolExecutor(
                processes,
                multiprocessing.get_context("fork"),
                _prepare_process,
                (self._load, prepare, os.getpid()),
            )
            # The first task forks them all, which must come before the client has sockets.
            self._pool.submit(int)
            self._processes = set(multiprocessing.active_children()) - others

    def take(self, batches: Sequence[Batch], timeout: float) -> Any:
        """Returns the first batch's data, and starts to load those that are expected to follow."""
        if self._pool is None:
            return self._load(batches[0])
        earlier, self._pending = self._pending, {}
        for batch in batches[: 1 + self._depth]:
            key = batch.step, batch.position
            future = earlier.pop(key, None) or self._pool.submit(_load_in_process, batch)
            self._pending[key] = future
        for future in earlier.values():
            future.cancel()
        wanted = self._pending.pop((batches[0].step, batches[0].position))
        if not concurrent.futures.wait([wanted], timeout).done:
            raise Error(f"load took more than {timeout:g} s (cluster.wait_timeout_s)")
        return wanted.result()

    def close(self) -> None:
        # The loaders are killed, since a load that hangs would keep this process from ending.
        for process in self._processes:
            process.kill()
        if self._pool is not None:
            # With the pipe left open, the pool's thread would wait for ever for the rest of a
            # half-written result, and Python awaits that thread at exit.
            self._pool._result_queue._writer.close()  # type: ignore[attr-defined]
            self._pool.shutdown(wait=False)
