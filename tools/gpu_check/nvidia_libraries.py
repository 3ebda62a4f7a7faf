"""Finds NVIDIA's libraries, which the archive does not hold."""

import os
import shutil
import sys
from pathlib import Path

RUNTIME = "libcudart.so.13"
LIBRARIES = [RUNTIME, "libcublasLt.so.13", "libcudnn.so.9", "libnccl.so.2"]


def toolkits() -> list[Path]:
    homes = [Path(home)] if (home := os.environ.get("CUDA_HOME")) else []
    if nvcc := shutil.which("nvcc"):
        homes.append(Path(nvcc).resolve().parents[1])
    return [*homes, Path("/usr/local/cuda")]


def folders() -> list[Path]:
    """The folders that hold any of LIBRARIES: PyTorch's first, then a toolkit's."""
    sources = [sorted(Path(entry).glob("nvidia/*/lib")) for entry in sys.path if entry]
    sources.append([Path(sys.prefix) / "lib"])
    sources += [[home / "lib64", home / "lib"] for home in toolkits()]
    # cuDNN and NCCL have the same names for CUDA 12, so only the runtime tells a source's version.
    found = (
        folder.resolve()
        for source in sources
        if any((folder / RUNTIME).exists() for folder in source)
        for folder in source
        if any((folder / name).exists() for name in LIBRARIES)
    )
    return list(dict.fromkeys(found))


def library_path() -> str:
    """LD_LIBRARY_PATH for Shoal's programs. What the user has put there comes first."""
    return ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, folders())]))
