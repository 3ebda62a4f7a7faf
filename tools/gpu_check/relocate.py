"""Frees ELF files from the folders in which they were built."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

PATCHELF = Path(sys.prefix) / "bin/patchelf"
# What the other machine supplies: glibc, and NVIDIA's libraries.
SUPPLIED = re.compile(
    r"(ld-linux[\w-]*|lib(c|m|mvec|dl|rt|pthread|resolv|util)|lib(cudart|cublasLt|cudnn|nccl))"
    r"\.so\.\d+"
)


def patchelf(*arguments: str | Path) -> str:
    return subprocess.check_output([PATCHELF, *arguments], text=True, timeout=60)


def bundle(binaries: list[Path], source: Path, lib: Path) -> None:
    """Copies every library that binaries need from source to lib, and has them look only there.

    Each of binaries is in lib or in a folder beside it.
    """
    pending = list(binaries)
    while pending:
        file = pending.pop()
        for name in patchelf("--print-needed", file).split():
            if SUPPLIED.fullmatch(name) or (lib / name).exists():
                continue
            if not (source / name).is_file():
                raise SystemExit(f"error: {file.name} needs {name}, which is not in {source}")
            pending.append(Path(shutil.copyfile(source / name, lib / name)))
        # RPATH, unlike RUNPATH, comes before LD_LIBRARY_PATH, which may hold an older libstdc++.
        path = "$ORIGIN" if file.parent == lib else f"$ORIGIN/../{lib.name}"
        patchelf("--force-rpath", "--set-rpath", path, file)
