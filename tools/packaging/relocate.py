"""Frees ELF files from the folders in which they were built. Runs in the build environment."""

import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ENVIRONMENT = Path(sys.prefix)
# What the other machine supplies: glibc, and NVIDIA's libraries.
SUPPLIED = re.compile(
    r"(ld-linux[\w-]*|lib(c|m|mvec|dl|rt|pthread|resolv|util)|lib(cudart|cublasLt|cudnn|nccl))"
    r"\.so\.\d+"
)


def patchelf(*arguments: str | Path) -> str:
    command = [ENVIRONMENT / "bin/patchelf", *arguments]
    return subprocess.check_output(command, text=True, timeout=60)


def bundle(binaries: list[Path], lib: Path, further_paths: Sequence[str] = ()) -> None:
    """Copies every library that binaries need to lib, and has them look there.

    Each of binaries is in lib or in a folder beside it. They alone also search further_paths.
    """
    pending = list(binaries)
    while pending:
        file = pending.pop()
        for name in patchelf("--print-needed", file).split():
            if SUPPLIED.fullmatch(name) or (lib / name).exists():
                continue
            source = ENVIRONMENT / "lib" / name
            if not source.is_file():
                raise SystemExit(f"error: {file.name} needs {name}, and there is no {source}")
            pending.append(Path(shutil.copyfile(source, lib / name)))
        strip = ENVIRONMENT / "bin/x86_64-conda-linux-gnu-strip"
        # Of the libraries, only the compiler's have debugging data; the rest have been patched
        # before, which strip does not always survive.
        if file.name.startswith(("libstdc++", "libgcc_s", "libgomp")):
            subprocess.run([strip, "--strip-debug", file], check=True, timeout=60)
        # RPATH, unlike RUNPATH, comes before LD_LIBRARY_PATH, which may hold an older libstdc++.
        paths = ["$ORIGIN" if file.parent == lib else f"$ORIGIN/../{lib.name}"]
        if file in binaries:
            paths += further_paths
        patchelf("--force-rpath", "--set-rpath", ":".join(paths), file)
