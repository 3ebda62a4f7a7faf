"""Runs `shoal run --owner`, the supervisor of a job that a script has started for itself.

tools/cli/launch/job_owner.h is the other side.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from shoal._errors import Error

# The further workers of a job with an owner have this variable.
OWNER_VARIABLE = "SHOAL_OWNER"

_ERROR_PREFIX = "error: "
_SECONDS_TO_PLAN = 120.0
_SECONDS_TO_DRAIN = 5.0


def _program() -> Path:
    package = Path(__file__).parent
    # A wheel has the programs in the package. A build and the archive have them beside python/.
    for folder in (package, package.parent.parent):
        if (folder / "bin/shoal").is_file():
            return folder / "bin/shoal"
    raise Error(f"the package in {package} lacks its program, bin/shoal; install Shoal again")


def _writes_to_descriptor_1() -> bool:
    return sys.stdout is sys.__stdout__


class Supervisor:
    """The supervisor's process, which stops its job when this process leaves it or dies."""

    def __init__(self, command: list[str], key_file: str | None) -> None:
        """`command` starts a further worker, unless it is empty."""
        self._errors: list[str] = []
        self._timeout = _SECONDS_TO_PLAN
        self._received = b""
        flags = [f"--owner={os.getpid()}", *([f"--key-file={key_file}"] if key_file else [])]
        if sys.stdout:
            sys.stdout.flush()
        self._socket, far_end = socket.socketpair()
        with far_end:
            # With a session of its own, the job gets no signal that is meant for the script: the
            # script decides what Ctrl-C means, and the job can checkpoint if its group is killed.
            self._process = subprocess.Popen(
                [_program(), "run", *flags, "--", *command],
                stdin=far_end.fileno(),
                stdout=None if _writes_to_descriptor_1() else subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, OWNER_VARIABLE: str(os.getpid())},
                start_new_session=True,
                text=True,
                errors="replace",
            )
        outputs = [(self._process.stdout, self._show), (self._process.stderr, self._show_or_keep)]
        self._relays = [
            threading.Thread(target=_relay, args=output, name="shoal-output", daemon=True)
            for output in outputs
            if output[0] is not None
        ]
        for relay in self._relays:
            relay.start()

    @property
    def error(self) -> str:
        """What the job's processes gave as the cause of a failure. It is whole after `end`."""
        return "; ".join(self._errors)

    def plan(self, job: str) -> dict[str, Any] | None:
        """Sends the line `job`, and returns its plan, or None if the supervisor has ended."""
        self._socket.settimeout(self._timeout)
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(job.encode(), socket.MSG_NOSIGNAL)
        plan = self._receive("read the script's config")
        if plan is not None:
            self._timeout = plan["timeout"]
        return plan

    def await_running(self) -> bool:
        """Returns True once the job can be joined, and False if the supervisor has ended."""
        return self._receive("start the job") is not None

    def end(self) -> int:
        """Stops the job with a checkpoint unless it is over, and returns the exit status.

        A Ctrl-C meanwhile is passed on, which stops the job at once, and is then raised.
        """
        with self._socket, contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        interruption = None
        deadline = time.monotonic() + self._timeout
        while self._process.returncode is None:
            try:
                self._process.wait(max(deadline - time.monotonic(), 0))
            except KeyboardInterrupt as caught:
                interruption = caught
                self._process.terminate()
            except subprocess.TimeoutExpired:
                self._process.kill()  # The kernel then kills the job's other processes.
                self._process.wait(_SECONDS_TO_PLAN)
                self._errors.append(f"waited {self._timeout:g} s for the job to end, and killed it")
        for relay in self._relays:
            relay.join(_SECONDS_TO_DRAIN)
        if interruption:
            raise interruption
        return self._process.returncode

    def _receive(self, awaited: str) -> dict[str, Any] | None:
        deadline = time.monotonic() + self._timeout
        # The waits are short, since a signal that another thread has received does not end one.
        self._socket.settimeout(0.2)
        while b"\n" not in self._received:
            if time.monotonic() > deadline:
                raise Error(f"waited {self._timeout:g} s for `shoal run` to {awaited}")
            has_ended = self._process.poll() is not None
            try:
                more = self._socket.recv(4096)
            except TimeoutError:
                if not has_ended:
                    continue
                more = b""
            except ConnectionError:
                more = b""
            if not more:
                return None
            self._received += more
        line, self._received = self._received.split(b"\n", 1)
        message: dict[str, Any] = json.loads(line)
        return message

    @staticmethod
    def _show(line: str) -> None:
        print(line, end="", flush=True)

    def _show_or_keep(self, line: str) -> None:
        if line.startswith(_ERROR_PREFIX):
            self._errors.append(line.removeprefix(_ERROR_PREFIX).rstrip())
        else:
            print(line, end="", file=sys.stderr, flush=True)


def _relay(pipe: IO[str], show: Callable[[str], None]) -> None:
    with pipe:
        for line in pipe:
            # The pipe is emptied even if its lines cannot be shown, or the job would block on it.
            with contextlib.suppress(OSError, ValueError):
                show(line)
