"""The commands that a wheel installs. Each becomes the program of its name."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    program = Path(__file__).parent / "bin" / name
    os.execv(program, [str(program), *sys.argv[1:]])


def shoal() -> NoReturn:
    _become("shoal")


def server() -> NoReturn:
    _become("shoal-server")


def worker() -> NoReturn:
    _become("shoal-worker")
