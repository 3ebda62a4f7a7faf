"""Keeps the memory that one batch frees for the next.

The C library maps each large tensor anew and unmaps it when it is freed, so the kernel faults in
and zeroes every page of a batch's logits and gradients again. That can be a fifth of a step.
"""

import ctypes
import mmap
import os
import time
from collections.abc import Callable
from pathlib import Path

# These are the parameters of glibc's mallopt.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# glibc reaches these thresholds by itself in a process that has freed large blocks.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}
_REVIEW_EVERY_S = 1


def _status_bytes(name: str) -> int:
    status = Path("/proc/self/status").read_text(errors="replace")
    return 1024 * int(status.partition(f"\n{name}:")[2].split()[0])


def _is_tuned_by_user() -> bool:
    names = ("MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    return any(name in os.environ for name in names) or "glibc.malloc." in tunables


class KeptHeap:
    """Keeps freed memory only while the machine has room, since a kept heap can fragment.

    The measure of room is the process's peak until the end of its first lease.
    """

    def __init__(self, free_bytes: Callable[[], int | None]) -> None:
        self._free_bytes = free_bytes
        self._libc = ctypes.CDLL(None)
        self._libc.malloc.restype = ctypes.c_void_p
        self._is_allowed = hasattr(self._libc, "malloc_trim") and not _is_tuned_by_user()
        self._peak = 0
        self._next_review = 0.0
        self.keeps = False

    def review(self) -> None:
        """Call after each lease that trains."""
        if not self._is_allowed or time.monotonic() < self._next_review:
            return
        self._next_review = time.monotonic() + _REVIEW_EVERY_S
        free = self._free_bytes()
        if free is None:
            return self.close()
        self._peak = self._peak or _status_bytes("VmHWM")
        if not self.keeps:
            if free >= 2 * self._peak:
                self._keep()
        elif free < self._peak:
            self.close()
        elif _status_bytes("VmRSS") > 2 * self._peak:
            self._libc.malloc_trim(ctypes.c_size_t(0))

    def _keep(self) -> None:
        self.keeps = True
        for parameter, value in _KEEPING.items():
            self._libc.mallopt(parameter, value)
        # The heap grows now, untouched, so that its pages can be huge ones.
        if block := self._libc.malloc(ctypes.c_size_t(self._peak)):
            first_page = ctypes.c_void_p(block - block % mmap.PAGESIZE)
            self._libc.madvise(first_page, ctypes.c_size_t(self._peak), mmap.MADV_HUGEPAGE)
            self._libc.free(ctypes.c_void_p(block))

    def close(self) -> None:
        """Gives the kept memory back, and keeps none from now on."""
        self._is_allowed = False
        if not self.keeps:
            return
        self.keeps = False
        for parameter, value in _USUAL.items():
            self._libc.mallopt(parameter, value)
        self._libc.malloc_trim(ctypes.c_size_t(0))
