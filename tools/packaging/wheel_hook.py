"""Has hatchling put an assembled installation into the wheel, as the package `shoal`."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

DEADLINE_S = 3 * 3600
# The C library of environment.yml's sysroot. The client is loaded by ctypes, so any Python does.
TAG = "py3-none-manylinux_2_28_x86_64"


class InstallationHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self._scratch = tempfile.TemporaryDirectory()
        files = Path(self._scratch.name) / "files"
        is_fresh = not (root / "bazel-bin").exists()
        environment = subprocess.check_output(
            [root / "tools/environment", "build"], text=True, timeout=DEADLINE_S
        )
        # -E, because pip's isolation sets PYTHONPATH for another interpreter.
        python = [f"{environment.strip()}/bin/python", "-B", "-E"]
        try:
            command = [*python, str(root / "tools/packaging/assemble.py"), str(files)]
            subprocess.run(command, check=True, timeout=DEADLINE_S)
        finally:
            # pip deletes its clone, and would leave Bazel's server and gigabytes of output behind.
            if is_fresh:
                subprocess.run([root / "tools/bazel", "clean", "--expunge"], timeout=DEADLINE_S)
        places = {
            str(files / name): f"shoal/{name}" for name in ["bin", "lib", "share", "licenses"]
        }
        places[str(files / "python/shoal")] = "shoal"
        build_data.update(pure_python=False, tag=TAG, force_include=places)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
