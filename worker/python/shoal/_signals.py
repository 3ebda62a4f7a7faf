"""Turns the signals by which schedulers ask a process to leave into an exception."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

from shoal._errors import Stopped


@contextlib.contextmanager
def leaving_on_signals(on_signal: Callable[[], None]) -> Iterator[None]:
    """Leaves alone any signal that the script handles or ignores. Python handles Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    process = os.getpid()
    numbers = [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]

    def leave(number: int, frame: object) -> None:
        if os.getpid() == process:
            on_signal()
            raise Stopped
        # A forked child, such as a DataLoader's, ends as it would without the handler.
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            if signal.getsignal(number) is leave:
                signal.signal(number, signal.SIG_DFL)
