"""Builds Shoal, and lays it out in a new FOLDER that works wherever it is moved.

assemble.py FOLDER
"""

import shutil
import subprocess
import sys
from pathlib import Path

import isolate
import notices
import relocate

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "bazel-bin/tools"
BUILD_DEADLINE_S = 3 * 3600
PLUGIN = "lib/libshoal_cuda.so"
ARROW_PLUGIN = "lib/libshoal_arrow.so"
# Where NVIDIA's wheels lie, seen from the plug-in in an installed wheel.
NVIDIA_WHEELS = [f"$ORIGIN/../../nvidia/{name}/lib" for name in ["cu13", "cudnn", "nccl"]]
SHARED_SOURCES = ["docs", "examples", "tools/deploy/kubernetes", "tools/deploy/slurm"]
# The manual links to these folders' READMEs.
DESCRIBED_FOLDERS = [
    "ps/checkpoint",
    "tests/fuzz",
    "tests/simulator",
    "tools/benchmarks",
    "tools/gpu_check",
    "worker/backend/cuda",
]


def build() -> bool:
    """Returns whether the CUDA plug-in could be built."""
    command = [str(ROOT / "tools/bazel"), "build", "--show_result=0"]
    subprocess.run(
        [*command, "//tools:programs", "//tools:python"],
        cwd=ROOT,
        check=True,
        timeout=BUILD_DEADLINE_S,
    )
    result = subprocess.run(
        [*command, "//tools:cuda_plugin"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=BUILD_DEADLINE_S,
    )
    if "is incompatible and cannot be built" in result.stderr:
        print(
            "WARNING: there is no CUDA 13 toolkit, so this package's built-in models run only on "
            "CPUs. To include GPUs, set CUDA_HOME=$(tools/environment cuda)",
            file=sys.stderr,
        )
        return False
    if result.returncode != 0:
        raise SystemExit(f"{result.stderr}error: the CUDA plug-in could not be built")
    return True


def copy(source: Path, target: Path) -> None:
    """Bazel's outputs are read-only and all executable; a copy is only what it needs to be."""
    files = sorted(source.rglob("*")) if source.is_dir() else [source]
    for file in files:
        if file.is_dir() or "__pycache__" in file.parts:
            continue
        copied = target / file.relative_to(source)
        copied.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copied)
        with copied.open("rb") as stream:
            copied.chmod(0o755 if stream.read(4).startswith((b"#!", b"\x7fELF")) else 0o644)


def assemble(folder: Path) -> None:
    has_plugin = build()
    (folder / "lib").mkdir(parents=True)
    for name in ["bin", "share", "python", ARROW_PLUGIN, *[PLUGIN] * has_plugin]:
        copy(BUILT / name, folder / name)
    readmes = [f"{name}/README.md" for name in DESCRIBED_FOLDERS]
    for name in [*SHARED_SOURCES, *readmes, "README.md", "CHANGELOG.md"]:
        copy(ROOT / name, folder / "share/shoal" / name)
    relocate.bundle([*sorted((folder / "bin").iterdir()), folder / ARROW_PLUGIN], folder / "lib")
    if has_plugin:
        relocate.bundle([folder / PLUGIN], folder / "lib", NVIDIA_WHEELS)
    libraries = [*folder.glob("lib/*"), *folder.glob("python/shoal/_libraries/*")]
    names = {file.name.removeprefix(isolate.PREFIX) for file in libraries}
    notices.write({name for name in names if not name.startswith("libshoal")}, folder / "licenses")


if __name__ == "__main__":
    try:
        assemble(Path(sys.argv[1]))
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {error}")
