"""Runs a command that may hang, and may start others."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

TIME_TO_DIE_S = 5


def run(command: Sequence[str | Path], seconds: float, log: Path) -> int | None:
    """Returns the exit status, or None after `seconds`. Ends every process of the command."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        # A process that is stuck inside the driver may outlive SIGKILL.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(TIME_TO_DIE_S)
