"""Tells the coordinator and the shell why a script leaves its job."""

import functools
import sys
from types import TracebackType

from shoal._errors import Refusal, SetupRefusal, Stopped
from shoal._native import Client

_MAX_REASON_LENGTH = 1000
_STATUS_OF_REFUSAL = 2


class Departure:
    """Tells the client which of the C++ enum Departure's ways of leaving applies."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._signalled = False

    def note_signal(self) -> None:
        self._signalled = True

    def leave(self, error: BaseException | None) -> None:
        """`error` is what ends the `with` block. The call does nothing once the job has ended."""
        if isinstance(error, Refusal):
            self._client.leave("refused", str(error)[:_MAX_REASON_LENGTH])
        elif isinstance(error, Exception):
            self._client.leave("ordinary", f"{type(error).__name__}: {error}"[:_MAX_REASON_LENGTH])
        elif _is_voluntary(error) and not self._signalled:
            self._client.leave("left_loop")
        else:
            self._client.leave("ordinary")


def _is_voluntary(error: BaseException | None) -> bool:
    """Whether a block that ends with `error` was left by break, return or an exit with status 0."""
    if isinstance(error, SystemExit):
        return not isinstance(error, Stopped) and error.code in (None, 0)
    return error is None or isinstance(error, GeneratorExit)


@functools.cache
def exit_with_status_2_on_refusal() -> None:
    """Makes an uncaught Refusal end the process as a refusal ends Shoal's other programs."""
    earlier_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, SetupRefusal):
            print(f"error: {error}", file=sys.stderr)
        else:
            earlier_hook(kind, error, trace)
        interactive = hasattr(sys, "ps1") or sys.flags.inspect
        if isinstance(error, Refusal) and not interactive:
            sys.exit(_STATUS_OF_REFUSAL)

    sys.excepthook = hook
