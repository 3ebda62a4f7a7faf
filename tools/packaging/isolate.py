"""Bundles a library so that it shares nothing but glibc with the process that loads it.

    isolate.py LIBRARY FOLDER

PyTorch brings a C++ runtime of its own, often older than ours, and sometimes its own Abseil or
OpenSSL. The loader would take whichever came first, by file name or by symbol. So every library
that comes along gets another name, and so does every symbol in it.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import relocate

PREFIX = "shoal."
NM = Path(sys.prefix) / "bin/x86_64-conda-linux-gnu-nm"
# One unwinder must serve the whole process, glibc included.
SHARED = "libgcc_s.so.1"


def defined_symbols(library: Path) -> set[str]:
    listing = subprocess.check_output([NM, "-D", "--defined-only", library], text=True, timeout=60)
    rows = [line.split() for line in listing.splitlines()]
    # The absolute ones are the names of versions; the others are the linker's, in every file.
    own = {"_init", "_fini", "_edata", "_end", "__bss_start"}
    return {name.partition("@")[0] for _, kind, name in rows if kind != "A"} - own


def isolate(library: Path, folder: Path) -> None:
    folder.mkdir()
    main = Path(shutil.copyfile(library, folder / library.name))
    relocate.bundle([main], folder)
    (folder / SHARED).unlink(missing_ok=True)
    others = [file for file in folder.iterdir() if file != main]
    symbols = sorted(set().union(*map(defined_symbols, others)))
    with tempfile.NamedTemporaryFile("w") as names:
        names.write("".join(f"{symbol} {PREFIX}{symbol}\n" for symbol in symbols))
        names.flush()
        for file in [main, *others]:
            relocate.patchelf("--rename-dynamic-symbols", names.name, file)
            needs = [w for o in others for w in ("--replace-needed", o.name, PREFIX + o.name)]
            relocate.patchelf(*needs, file)
    for file in others:
        relocate.patchelf("--set-soname", PREFIX + file.name, file)
        file.rename(folder / (PREFIX + file.name))


if __name__ == "__main__":
    isolate(Path(sys.argv[1]), Path(sys.argv[2]))
