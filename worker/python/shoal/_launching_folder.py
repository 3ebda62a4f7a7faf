"""Looks at the run that an output_dir holds, and makes room there for a new one."""

import contextlib
import fcntl
import itertools
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

from shoal._errors import SetupRefusal

# These entries belong to one run. The two that show that there is a run come last, so that a move
# that was cut short is completed by the next one.
_ENTRIES_OF_RUN = (
    "checkpoints",
    "model",
    "best",
    "metrics.jsonl",
    "evaluations.jsonl",
    "summary.json",
    "tensorboard",
    "trace",
    "trace.json",
    "logs",
    "config.yaml",
    ".term",
    "cluster.json",
    ".job.json",
)
# A first server renews the time of its `.holder-*` file four times a second.
_SECONDS_TO_RENEW = 3.0
_SECONDS_TO_CHECKPOINT = 300.0


def earlier_run(folder: Path) -> str | None:
    """Returns the state of the run in `folder`: running, finished, stopped or failed.

    The result is None if no job has come as far as its first worker there. A run whose processes
    were all killed has failed.
    """
    if not (folder / ".job.json").exists():
        return None
    try:
        state = str(json.loads((folder / "cluster.json").read_bytes())["state"])
    except (OSError, ValueError, KeyError, TypeError):
        return "failed"
    if state != "running":
        return state
    with _hold(folder) as is_free:
        return "failed" if is_free else "running"


def set_aside_earlier_run(folder: Path) -> Path | None:
    """Moves the run in `folder` into a new subfolder, which is returned, and leaves other files.

    Raises:
        SetupRefusal: A job runs in the folder.
    """
    if earlier_run(folder) is None:
        return None
    _await_abandoned_job(folder)
    with _hold(folder) as is_free:
        if not is_free:
            raise SetupRefusal(
                f"a job is running in {folder}; stop it with `shoal stop`, join it with "
                "SHOAL_JOIN, or choose another output_dir"
            )
        places = (folder / f"earlier-{number}" for number in itertools.count(1))
        place = next(place for place in places if not os.path.lexists(place))
        place.mkdir()
        for name in _ENTRIES_OF_RUN:
            with contextlib.suppress(FileNotFoundError):
                (folder / name).rename(place / name)
    return place


@contextlib.contextmanager
def _locked(path: Path, flags: int, kind: int) -> Iterator[bool]:
    """Gives False only if another process has the lock. Some file systems have no locks."""
    with contextlib.ExitStack() as cleanup:
        is_free = True
        try:
            descriptor = os.open(path, flags, 0o666)
            cleanup.callback(os.close, descriptor)
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except OSError as error:
            is_free = not isinstance(error, BlockingIOError)
        yield is_free


@contextlib.contextmanager
def _hold(folder: Path) -> Iterator[bool]:
    """Keeps new jobs out, and tells whether none is there, as ps/run/folder_lock.h describes."""
    with _locked(folder / ".lock", os.O_RDWR | os.O_CREAT, fcntl.LOCK_EX) as is_free:
        before = _renewals(folder)
        if is_free and before:
            time.sleep(_SECONDS_TO_RENEW)
        yield is_free and _renewals(folder) <= before


def _renewals(folder: Path) -> set[int]:
    times = set()
    for path in folder.glob(".holder-*"):
        # Opening the file makes a network file system fetch its attributes again.
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            times.add(os.fstat(file.fileno()).st_mtime_ns)
    return times


def _await_abandoned_job(folder: Path) -> None:
    """Does as AwaitAbandonedJob in tools/cli/launch/job_owner.h."""
    deadline = time.monotonic() + _SECONDS_TO_CHECKPOINT
    while time.monotonic() < deadline:
        with _locked(folder / "logs", os.O_RDONLY, fcntl.LOCK_SH) as is_free:
            if is_free:
                return
        time.sleep(0.05)
    raise SetupRefusal(
        f"waited {_SECONDS_TO_CHECKPOINT:g} s for the earlier job in {folder} to write its "
        "checkpoint and end; try again later, or choose another output_dir"
    )
