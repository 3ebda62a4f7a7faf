"""Moves a stored run into a test's folder, and judges how it ends."""

import array
import shutil
from pathlib import Path

from tests.harness import read_tensors, relative_change

STORED = Path(__file__).parent


def move_here(name, folder):
    """Returns the folder of the results that the run would have had."""
    shutil.copytree(STORED / name, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for copied in folder.glob("**/"):
        copied.chmod(0o755)
    return folder / "uninterrupted"


def has_the_stored_runs_cpu():
    facts = Path("/proc/cpuinfo").read_text()
    return ": AMD EPYC\n" in facts and " avx512f " in facts


def assert_same_weights(path, expected, earlier):
    """Another CPU may round otherwise, by a small part of the way from the weights `earlier`."""
    files = [read_tensors(file) for file in (path, expected, earlier)]
    assert files[0].keys() == files[1].keys()
    if has_the_stored_runs_cpu():
        assert files[0] == files[1]
    # The count is not a float, and the gradient of a key's bias is nothing but rounding.
    names = [name for name in files[1] if not name.endswith(("num_batches_tracked", "key.bias"))]
    values = [array.array("f", b"".join(file[name] for name in names)) for file in files]
    assert relative_change(*values) < 1e-4
