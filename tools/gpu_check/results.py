"""What became of each check, and how a part hands that to the runner."""

import dataclasses
import json
import traceback
from collections.abc import Callable
from pathlib import Path

PASSED = "PASSED"
MEASURED = "MEASURED"
FAILED = "FAILED"
OUT_OF_TIME = "OUT OF TIME"
NOT_RUN = "NOT RUN"
STATUSES = [PASSED, MEASURED, FAILED, OUT_OF_TIME, NOT_RUN]
TAIL_LINES = 25


@dataclasses.dataclass
class Result:
    status: str
    name: str
    detail: str = ""


class Failure(Exception):
    """Ends a check as FAILED."""


class NotRun(Exception):
    """Ends a check as NOT RUN."""


def tail(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-TAIL_LINES:])


class Journal:
    """A file of results that survives its writer being killed."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, status: str, name: str, detail: str = "") -> None:
        with self.path.open("a") as file:
            file.write(json.dumps([status, name, detail]) + "\n")

    def attempt(self, name: str, check: Callable[[], str], success: str = PASSED) -> None:
        """Records what check returns or raises."""
        self.add(OUT_OF_TIME, name)  # This entry stands if the check never ends.
        try:
            self.add(success, name, check())
        except NotRun as reason:
            self.add(NOT_RUN, name, str(reason))
        except (Failure, SystemExit) as failure:  # support.py exits with a program's output.
            self.add(FAILED, name, tail(str(failure)))
        except Exception:
            self.add(FAILED, name, tail(traceback.format_exc()))

    def read(self) -> list[Result]:
        """The last result under each name."""
        lines = self.path.read_text().split("\n")[:-1] if self.path.exists() else []
        results = (Result(*json.loads(line)) for line in lines)
        return list({result.name: result for result in results}.values())
