"""What the benchmark scripts share: running a job, and describing the machine and the figures."""

import argparse
import contextlib
import itertools
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
DEADLINE_S = 3600


def build(target: str) -> None:
    command = [str(ROOT / "tools/bazel"), "build", "--show_result=0", target]
    subprocess.run(command, check=True, timeout=DEADLINE_S)


def copy_folder(source: Path, target: Path) -> None:
    """Bazel makes some folders read-only, which would keep a copy from being removed."""
    shutil.copytree(source, target)
    for folder in target.glob("**/"):
        folder.chmod(0o755)


def build_shoal(folder: Path, *, cuda: bool = False, python: bool = False) -> Path:
    """Builds the programs and returns a copy of `shoal` in folder, safe from later builds."""
    if cuda:
        build("//tools:cuda_plugin")
        (folder / "lib").mkdir()
        shutil.copy(ROOT / "bazel-bin/tools/lib/libshoal_cuda.so", folder / "lib")
    if python:
        build("//tools:python")
        copy_folder(ROOT / "bazel-bin/tools/python", folder / "python")
    build("//tools:programs")
    copy_folder(ROOT / "bazel-bin/tools/share", folder / "share")
    programs = folder / "bin"
    programs.mkdir()
    for program in (ROOT / "bazel-bin/tools/bin").iterdir():
        shutil.copy(program, programs)
    return programs / "shoal"


def run_parts(description: str | None, parts: list[Callable[[Path, Path], None]]) -> None:
    """Runs the parts that the command line names, or all; each gets `shoal` and a folder."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    names = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        shoal = build_shoal(Path(folder))
        print(describe_machine(shoal), "\nFigures are medians, with their range.")
        for name in names:
            print(f"{name}: {by_name[name].__doc__}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                by_name[name](shoal, Path(scratch))


def cores() -> int:
    return len(os.sched_getaffinity(0))


def describe_host() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"{next(names, 'unknown CPU')}, {cores()} cores, {memory / 2**30:.0f} GiB, "
        f"Linux {os.uname().release}"
    )


def version_of(shoal: Path) -> str:
    return subprocess.check_output([shoal, "--version"], text=True, timeout=60).strip()


def describe_machine(shoal: Path) -> str:
    return f"{describe_host()}; {version_of(shoal)}"


def spread(values: list[float], digits: int) -> str:
    """The median, and the range."""
    median, low, high = statistics.median(values), min(values), max(values)
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def ratios(numerators: list[float], denominators: list[float]) -> list[float]:
    """Of the figures that each repeat took side by side."""
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


def positive(text: str) -> int:
    """The type of a flag that counts something."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def run_together(commands: Sequence[Sequence[str | Path]]) -> list[str]:
    """Returns what each printed. If one fails, ends the others and exits with what it printed."""
    with contextlib.ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in commands]
        processes = []
        for command, log in zip(commands, logs, strict=True):
            processes.append(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)))
            stack.callback(processes[-1].kill)
        deadline = time.monotonic() + DEADLINE_S
        while None in (statuses := [process.poll() for process in processes]) and not any(statuses):
            if time.monotonic() > deadline:
                raise SystemExit(f"not done after {DEADLINE_S} s: {commands}")
            time.sleep(0.2)
        outputs = []
        for command, log, status in zip(commands, logs, statuses, strict=True):
            log.seek(0)
            outputs.append(log.read())
            if status:
                raise SystemExit(f"{outputs[-1]}status {status}: {' '.join(map(str, command))}")
        return outputs


def bench(
    shoal: Path, config: Path, warm_up: int, steps: int, *arguments: str, prefix: Sequence[str] = ()
) -> Any:
    """The one point of a `shoal bench`, whose command begins with prefix."""
    with tempfile.TemporaryDirectory(dir=config.parent) as output:
        flags = [f"--warm-up={warm_up}", f"--steps={steps}", "--repeats=1", f"--output={output}"]
        run_together([[*prefix, shoal, "bench", config, *arguments, *flags]])
        return json.loads((Path(output) / "bench.json").read_text())["points"][0]


def memory(pid: int, field: str) -> int:
    """A field of /proc/PID/status, such as RssAnon, in bytes; 0 once the process has ended."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    match = re.search(rf"^{field}:\s*(\d+) kB$", status, re.MULTILINE)
    return int(match[1]) * 1024 if match else 0


def own_memory(pid: int) -> int:
    """Resident bytes, with all the shared memory that the process owns and none of its peers'."""
    shared = 0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            if descriptor.readlink().name.startswith("memfd:"):
                shared += descriptor.stat().st_blocks * 512
    return memory(pid, "RssAnon") + memory(pid, "RssFile") + shared


def random_text_job(
    folder: Path, sizes: dict[str, int], batch_size: int, batches: int = 1
) -> dict[str, Any]:
    """The config of a random BERT, BERT-base but for sizes, on rows of eight random words."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = [f"w{index}" for index in range(sizes.get("vocab_size", 30522) - len(special))]
    inputs = Path(tempfile.mkdtemp(dir=folder))
    (inputs / "vocab.txt").write_text("\n".join(special + words) + "\n")
    generator = random.Random(0)
    rows = (
        f"{' '.join(generator.choices(words, k=8))}\t{row % 2}\n"
        for row in range(batch_size * batches)
    )
    (inputs / "rows.tsv").write_text("".join(["sentence\tlabel\n", *rows]))
    return {
        "model": {"vocab": str(inputs / "vocab.txt"), "config": sizes},
        "data": {"train": str(inputs / "rows.tsv"), "text": ["sentence"], "max_length": 16},
        "train": {"global_batch_size": batch_size, "max_steps": 10_000_000},
    }


class Job:
    """`shoal train`, in a new folder under parent. Leaving the `with` block stops it.

    Its command begins with prefix.
    """

    def __init__(
        self,
        shoal: Path,
        parent: Path,
        config: dict[str, Any],
        overrides: Sequence[str] = ("cluster.device=cpu",),
        prefix: Sequence[str] = (),
    ) -> None:
        folder = Path(tempfile.mkdtemp(dir=parent))
        self.run_dir = folder / "run"
        self._output = folder / "output.txt"
        (folder / "job.yaml").write_text(json.dumps({**config, "output_dir": str(self.run_dir)}))
        with self._output.open("w") as output:
            command = [*prefix, str(shoal), "train", str(folder / "job.yaml"), *overrides]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.terminate()
        self.process.wait(DEADLINE_S)

    def finish(self) -> None:
        """Waits for the job. If it failed, exits with what it printed."""
        if self.process.wait(DEADLINE_S) != 0:
            raise SystemExit(self._output.read_text())

    def read(self, name: str) -> Any:
        return json.loads((self.run_dir / name).read_text())

    def metrics(self) -> list[dict[str, float]]:
        path = self.run_dir / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return list(map(json.loads, lines))

    def pids(self, role: str) -> list[int]:
        exists = (self.run_dir / "cluster.json").exists()
        return [entry["pid"] for entry in self.read("cluster.json")[role]] if exists else []

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Exits with what the job printed if it ends first."""
        deadline = time.monotonic() + DEADLINE_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(self._output.read_text())
            time.sleep(0.2)

    def warm_up(self, workers: int, steps: int = 20) -> None:
        self.wait_until(lambda: len(self.pids("workers")) == workers)
        first = len(self.metrics())
        self.wait_until(lambda: len(self.metrics()) >= first + steps)

    def step_times(self, since: float) -> list[float]:
        """When each step was applied, from the last one before since."""
        times = [line["time"] for line in self.metrics()]
        return times[max(sum(moment <= since for moment in times) - 1, 0) :]

    def watch(self, seconds: float) -> list[float]:
        """How long each step takes in the next seconds."""
        began = time.time()
        time.sleep(seconds)
        return [b - a for a, b in itertools.pairwise(self.step_times(began))]
