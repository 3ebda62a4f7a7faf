"""Builds the relocatable archive that checks Shoal on a machine with a GPU."""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import isolate
import relocate
import tiny_data
from assemble import BUILT, PLUGIN, ROOT, build, copy
from support import output_of

FOLDER = "shoal-gpu-check"
MAX_MIB = 48
FROM_BENCHMARKS = ["pytorch_bert.py", "pytorch_peer.py", "pytorch_work.py", "support.py"]


def revision() -> str:
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        return "unknown"
    return output_of("git", "-C", ROOT, "describe", "--always", "--dirty").strip()


def assemble(folder: Path, plugins: list[Path]) -> None:
    # The checks read no Parquet, and Arrow's libraries would not fit.
    for name in ["bin", "python", PLUGIN]:
        copy(BUILT / name, folder / name)
    for plugin in plugins:
        copy(plugin, folder / "plugins" / plugin.name)
    binaries = [*folder.glob("bin/*"), folder / PLUGIN, *folder.glob("plugins/*")]
    relocate.bundle(binaries, folder / "lib")

    here = Path(__file__).parent
    scripts = [path for path in here.glob("*.py") if path.name != Path(__file__).name]
    for script in scripts + [ROOT / "tools/benchmarks" / name for name in FROM_BENCHMARKS]:
        copy(script, folder / "python" / script.name)
    shutil.copy(here / "run", folder)
    shutil.copy(here / "README.md", folder)
    (folder / "REVISION").write_text(revision() + "\n")
    tiny_data.write(folder / "data")


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def pack(folder: Path, file: Path, level: Any) -> None:
    """Puts each library beside the Python package's renamed copy, which then takes little room."""
    paths = [folder, *folder.rglob("*")]
    files = sorted(filter(Path.is_file, paths), key=lambda p: p.name.removeprefix(isolate.PREFIX))
    with tarfile.open(file, "w:xz", preset=level) as archive:
        for path in [*sorted(filter(Path.is_dir, paths)), *files]:
            archive.add(path, path.relative_to(folder.parent), False, filter=without_owner)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/gpu-check", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE.tar.xz")
    parser.add_argument(
        "--level", type=int, choices=range(10), default=6, help="of xz (default: %(default)s)"
    )
    parser.add_argument(
        "--plugin",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="another build of the plug-in, which `run speed` measures beside this checkout's",
    )
    options = parser.parse_args()
    file: Path = options.file
    if not file.name.endswith(".tar.xz") or file.is_dir():
        parser.error(f"{file} must be a file whose name ends in .tar.xz")
    if not file.parent.is_dir():
        parser.error(f"{file.parent} is not a folder")
    if len({path.name for path in options.plugin if path.is_file()}) < len(options.plugin):
        parser.error("each --plugin must be a file, with a name of its own")

    if not build():
        raise SystemExit("error: the archive needs a CUDA 13 toolkit with cuDNN and NCCL")
    # The archive is made beside its final place, so that it appears whole or not at all.
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        folder, packed = Path(scratch) / FOLDER, Path(scratch) / file.name
        assemble(folder, options.plugin)
        print("Compressing", file=sys.stderr)
        pack(folder, packed, options.level)
        size = packed.stat().st_size / 2**20
        if size >= MAX_MIB:
            raise SystemExit(
                f"error: the archive would take {size:.1f} MiB, and must stay under {MAX_MIB} MiB"
            )
        packed.replace(file)
    print(f"{file}: {size:.1f} MiB. Unpack it anywhere and start {FOLDER}/run.")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {error}")
