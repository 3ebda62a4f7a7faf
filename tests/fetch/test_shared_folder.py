"""Two runs of tools/fashion-mnist in one folder, whose locks do not keep them apart."""

import os
import subprocess
from pathlib import Path

import pytest

FASHION_MNIST = Path("tools/cli/fetch/fashion-mnist").absolute()
SYSTEM_FOLDER = "/usr/share/datasets/fashion-mnist"
FILES = [
    f"{split}-{kind}-ubyte.gz"
    for split in ("train", "t10k")
    for kind in ("images-idx3", "labels-idx1")
]


@pytest.mark.parametrize("flock_status", [0, 65], ids=["local_locks", "no_locks"])
def test_fashion_mnist_arrives_whole_beside_a_run_that_fails(tmp_path, flock_status):
    if Path(SYSTEM_FOLDER).exists():
        pytest.skip("the machine has Fashion-MNIST already")
    # The first run's download starts a second run, which gets no package and clears up.
    stand_ins = {
        "flock": f"exit {flock_status}",
        "apt-get": '[ -z "$SECOND" ] && echo whole >dataset-fashion-mnist_1.deb'
        ' && SECOND=1 "$PROGRAM" "$CACHE"',
        "dpkg-deb": f'mkdir -p "$3{SYSTEM_FOLDER}"; for name in {" ".join(FILES)}; do'
        f' cp "$2" "$3{SYSTEM_FOLDER}/$name" || exit 1; done',
    }
    for name, text in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    cache = tmp_path / "cache"
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PROGRAM": FASHION_MNIST}
    subprocess.run([FASHION_MNIST, cache], env=variables | {"CACHE": cache}, check=True, timeout=50)
    left = {path.name: path.read_text() for path in (cache / "fashion_mnist").iterdir()}
    assert left == {".lock": ""} | dict.fromkeys(FILES, "whole\n")
