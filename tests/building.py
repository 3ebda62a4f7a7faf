"""Builds the programs for the tests that Bazel does not run."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD_DEADLINE_S = 3600


def build(target):
    command = [ROOT / "tools/bazel", "build", target]
    return subprocess.run(command, capture_output=True, text=True, timeout=BUILD_DEADLINE_S)


def copy_programs(folder):
    """Returns bin/ of a copy, so that a build during the tests does not swap them."""
    for target in ["//tools:programs", "//tools:python"]:
        result = build(target)
        assert result.returncode == 0, result.stderr
    for name in ["bin", "lib", "python", "share"]:
        shutil.copytree(ROOT / "bazel-bin/tools" / name, folder / name)
    for copied in folder.glob("**/"):
        copied.chmod(0o755)
    return folder / "bin"


def emulated_gpus(folder, count):
    """The environment in which a worker finds them. Skips the test if they cannot be built."""
    result = build("//tests/cuda_emulator:libshoal_cuda_emulated.so")
    if "is incompatible and cannot be built" in result.stderr:
        pytest.skip("the CUDA emulator needs a CUDA toolkit's headers; set CUDA_HOME to one")
    assert result.returncode == 0, result.stderr
    plugin = shutil.copy(ROOT / "bazel-bin/tests/cuda_emulator/libshoal_cuda_emulated.so", folder)
    return {"SHOAL_CUDA_PLUGIN": plugin, "SHOAL_EMULATED_GPUS": str(count)}
