"""The commands that a wheel installs. Each executes the program of its name."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _exec(name: str) -> NoReturn:
    program = Path(__file__).parent / "bin" / name
    os.execv(program, [str(program), *sys.argv[1:]])


def shoal() -> NoReturn:
    _exec("shoal")


def server() -> NoReturn:
    _exec("shoal-server")


def worker() -> NoReturn:
    _exec("shoal-worker")
