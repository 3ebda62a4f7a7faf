"""Fetches the data of the shipped config NAME from its publisher into data/NAME/, and checks it.

Files that are there and pass their check are kept. docs/recipes.md credits each data set.
"""

from __future__ import annotations

import argparse
import functools
import os
import signal
import sys
import uuid
from collections.abc import Callable
from pathlib import Path

from catalog import DATA_SETS, File
from download import DEADLINE_S, FetchError, download


def write_atomically(path: Path, content: bytes) -> None:
    # The name is hidden, because a data.train that names the folder skips hidden files. It is
    # random, because process ids repeat among the hosts and containers that share a folder.
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with temporary.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def fetch_file(file: File, path: Path, get: Callable[[str], bytes]) -> None:
    if path.exists():
        try:
            file.check.verify(path.read_bytes())
        except FetchError as error:
            raise FetchError(f"{error}; remove it to fetch it again") from error
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    content = file.make(*map(get, file.urls))
    try:
        file.check.verify(content)
    except FetchError as error:
        raise FetchError(f"the download is not the expected file: {error}") from error
    write_atomically(path, content)


def fetch(files: list[File], folder: Path, mirror: str | None, timeout_s: float) -> None:
    @functools.cache
    def get(url: str) -> bytes:
        if mirror:
            url = f"{mirror.rstrip('/')}/{url.removeprefix('https://')}"
        print(f"downloading {url}", file=sys.stderr)
        return download(url, timeout_s)

    for file in files:
        path = folder / file.name
        try:
            fetch_file(file, path, get)
        except (FetchError, OSError) as error:
            raise FetchError(f"{path}: {error}") from error
        print(path, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="shoal fetch", description=__doc__)
    parser.add_argument(
        "names", nargs="+", choices=DATA_SETS, metavar="NAME", help=", ".join(DATA_SETS)
    )
    parser.add_argument(
        "--into", type=Path, default=Path("data"), metavar="FOLDER", help="instead of data"
    )
    parser.add_argument("--mirror", metavar="URL", help="get https://HOST/PATH from URL/HOST/PATH")
    parser.add_argument(
        "--timeout",
        type=float,
        default=30,
        metavar="SECONDS",
        help="how long a server may be silent (default: %(default)s)",
    )
    options = parser.parse_args()
    if not 0 < options.timeout <= DEADLINE_S:
        parser.error(f"--timeout must be above 0 and at most {DEADLINE_S}")
    try:
        for name in options.names:
            fetch(DATA_SETS[name], options.into / name, options.mirror, options.timeout)
    except FetchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
