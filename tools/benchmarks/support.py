"""What the benchmarks and the GPU check share: running Shoal and PyTorch, and printing figures.

Shoal is timed by `shoal bench` wherever that can run the job, and PyTorch by pytorch_peer.py. This
file uses Python's standard library alone.
"""

import argparse
import contextlib
import functools
import itertools
import json
import os
import random
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PEER = [sys.executable, "-B", str(Path(__file__).with_name("pytorch_peer.py"))]
DEADLINE_S = 3600
LR = 1e-4
# Names a folder in which logs, metrics and traces outlive this process.
KEEP_VARIABLE = "SHOAL_BENCHMARK_FILES"
# Names a `shoal` program that `install` returns in place of a fresh build. --shoal sets it.
PROGRAM_VARIABLE = "SHOAL_BENCHMARK_PROGRAM"

Config = dict[str, Any]
# The figures of one run by name. Both sides use the names of bench.json for what it has.
Run = dict[str, Any]
Metrics = list[dict[str, float]]  # The lines of metrics.jsonl.


def positive(text: str) -> int:
    """The type of a flag that counts something."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def chosen_program(text: str) -> Path:
    """The type of --shoal, which also tells `install` of the choice."""
    path = Path(text).absolute()
    if not os.access(path, os.X_OK):
        raise argparse.ArgumentTypeError(f"{path} is not a program")
    os.environ[PROGRAM_VARIABLE] = str(path)
    return path


def command_line(
    description: str | None, only: Collection[str] = (), **counts: int
) -> argparse.ArgumentParser:
    """A parser with --shoal, a flag for each of `counts`, and --only to choose among `only`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--shoal", type=chosen_program, help="the `shoal` program to run, in place of a fresh build"
    )
    if only:
        parser.add_argument("--only", nargs="+", choices=only, default=list(only))
    for name, default in counts.items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=positive, default=default, help="(default: %(default)s)")
    return parser


@functools.cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    """The parent of every `new_folder`. Python removes it at exit."""
    return tempfile.TemporaryDirectory()


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=os.environ.get(KEEP_VARIABLE) or scratch().name))


def new_log(command: Sequence[str | Path]) -> Path:
    """Returns a path for the output of `command`, in a new folder that also holds the command."""
    folder = new_folder()
    (folder / "command.txt").write_text(shlex.join(map(str, command)) + "\n")
    return folder / "output.txt"


def build(*targets: str) -> None:
    command = [str(ROOT / "tools/bazel"), "build", "--show_result=0", *targets]
    subprocess.run(command, check=True, timeout=DEADLINE_S)


def build_and_copy(*targets: str) -> Path:
    """Builds the programs and `targets`. Returns a copy of `shoal`, safe from later builds."""
    build("//tools:programs", *targets)
    built, folder = ROOT / "bazel-bin/tools", new_folder()
    for name in ["bin", "lib", "python", "share"]:
        if (built / name).exists():
            shutil.copytree(built / name, folder / name)
    return folder / "bin/shoal"


def install(*targets: str) -> Path:
    """Returns the `shoal` that --shoal names, or else that of a fresh build with `targets`."""
    shoal = Path(os.environ.get(PROGRAM_VARIABLE) or build_and_copy(*targets))
    print(f"{describe_host()}; {output_of(shoal, '--version').strip()}")
    print("Figures are medians, with their range.", flush=True)
    return shoal


def run_parts(description: str | None, parts: list[Callable[[Path], None]]) -> None:
    """Runs the parts that the command line names, or all. A part's docstring is its heading."""
    by_name = {part.__name__: part for part in parts}
    names = command_line(description, by_name).parse_args().only
    shoal = install()
    for name in names:
        print(f"{name}: {by_name[name].__doc__}", flush=True)
        by_name[name](shoal)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def describe_host() -> str:
    cpu = re.search(r"^model name.*?: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    name = cpu[1] if cpu else "unknown CPU"
    return f"{name}, {cores()} cores, {gibibytes:.0f} GiB, Linux {os.uname().release}"


def spread(values: Sequence[float], digits: int) -> str:
    """The median of `values`, and their range."""
    median, low, high = statistics.median(values), min(values), max(values)
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def alternate(repeats: int, contenders: Mapping[str, Callable[[], Run]]) -> dict[str, list[Run]]:
    """Runs each once a repeat. The order turns around, so that a drift favours no contender."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for repeat in range(repeats):
        for name in list(contenders)[:: -1 if repeat % 2 else 1]:
            print(f"repeat {repeat + 1} of {repeats}: {name}", file=sys.stderr)
            runs[name].append(contenders[name]())
    return runs


def print_table(
    title: str, runs: dict[str, list[Run]], figure: str, unit: float = 1, over: Collection[str] = ()
) -> None:
    """Prints `figure` for each contender that has it, and its ratios to those of `over`.

    A ratio is between the two runs of one repeat.
    """
    print(f"{title}:")
    columns = {name: [run[figure] for run in own] for name, own in runs.items() if figure in own[0]}
    for name, values in columns.items():
        cells = [spread([value / unit for value in values], 3)]
        for other in [] if name in over else over:
            ratios = [a / b for a, b in zip(values, columns[other], strict=True)]
            cells.append(f"over {other} {spread(ratios, 3)}")
        print(f"  {name}: {'; '.join(cells)}", flush=True)


def run_together(
    commands: Sequence[Sequence[str | Path]], until: Callable[[], bool] = lambda: False
) -> list[str]:
    """Returns what each printed. If one fails, ends the others and exits with what it printed.

    All are killed once `until` holds.
    """
    with contextlib.ExitStack() as stack:
        logs = [
            stack.enter_context(new_log(each).open("w+", errors="replace")) for each in commands
        ]
        processes = []
        for command, log in zip(commands, logs, strict=True):
            processes.append(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)))
            stack.callback(processes[-1].kill)
        deadline = time.monotonic() + DEADLINE_S
        while None in (statuses := [process.poll() for process in processes]) and not any(statuses):
            if until():
                break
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


def output_of(*command: str | Path) -> str:
    return run_together([command])[0]


def json_in(output: str) -> Any:
    """The first object that begins a line, among whatever warnings a program printed; or None."""
    for start in re.finditer(r"^\{", output, re.MULTILINE):
        with contextlib.suppress(json.JSONDecodeError):
            return json.JSONDecoder().raw_decode(output, start.start())[0]
    return None


def write_config(config: Config) -> Path:
    """Returns a new file, whose job has its output_dir in `run` beside it."""
    file = new_folder() / "job.yaml"
    file.write_text(json.dumps(config | {"output_dir": str(file.with_name("run"))}, default=str))
    return file


def sweep(shoal: Path, *arguments: str | Path, prefix: Sequence[str] = ()) -> list[Any]:
    """The points of a `shoal bench`, whose command begins with `prefix`. Exits if one failed."""
    output = new_folder()
    printed = output_of(*prefix, shoal, "bench", *arguments, f"--output={output}")
    points: list[Any] = json.loads((output / "bench.json").read_text())["points"]
    for point in points:
        if point["state"] != "measured":
            raise SystemExit(printed)
        point["sweep_folder"] = output
        if "warning" in point:
            print(f"  (Shoal: {point['warning']})")
    return points


def bench(
    shoal: Path, config: Config, warm_up: int, steps: int, *flags: str, prefix: Sequence[str] = ()
) -> Run:
    """One run of `shoal bench`: the fields of its point, with plain numbers for the figures."""
    counts = [f"--warm-up={warm_up}", f"--steps={steps}", "--repeats=1"]
    (point,) = sweep(shoal, write_config(config), *counts, *flags, prefix=prefix)
    return dict(point | point["runs"][0])


def describe_step(run: Run) -> str:
    parts = (f"{name} {1e3 * seconds:.1f}" for name, seconds in run["step_parts"].items())
    return f"a step, in ms: {', '.join(parts)}"


def pytorch(
    measurement: str, ranks: int = 1, prefixes: Sequence[Sequence[str]] = (), **arguments: Any
) -> Run:
    """Rank 0's result of one of pytorch_peer.py's measurements, in fresh processes.

    Each rank's command begins with its prefix. By default the ranks meet on the loopback interface.
    """
    rendezvous = (new_folder() / "rendezvous").as_uri()
    request = {"measurement": measurement, "ranks": ranks, "rendezvous": rendezvous, **arguments}
    commands = [
        [*prefix, *PEER, json.dumps(request | {"rank": rank}, default=str)]
        for rank, prefix in enumerate(prefixes or [["env", "GLOO_SOCKET_IFNAME=lo"]] * ranks)
    ]
    return dict(json_in(run_together(commands)[0]))


def children() -> list[int]:
    """The processes that this one's main thread has started and not yet waited for."""
    return [*map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())]


def is_running(pid: int) -> bool:
    """Whether any thread is left of a process, which need not be a child of this one."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
    return "State:\tZ" not in status or "Threads:\t1\n" not in status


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


@contextlib.contextmanager
def repeating(action: Callable[[], None], pause_s: float) -> Iterator[None]:
    """Calls `action` on another thread, again and again, until the `with` block ends."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(pause_s):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def memory_peaks(pids: Callable[[], list[int]], pause_s: float) -> Iterator[dict[int, int]]:
    """Yields the highest `own_memory` of each process that `pids` lists during the `with` block."""
    peaks: dict[int, int] = {}

    def sample() -> None:
        for pid in dict.fromkeys([*peaks, *pids()]):
            peaks[pid] = max(peaks.get(pid, 0), own_memory(pid))

    with repeating(sample, pause_s):
        yield peaks


def random_text_job(
    sizes: dict[str, int], batch_size: int, batches: int = 1, length: int = 8
) -> Config:
    """The config of a random BERT, BERT-base but for `sizes`, on rows of `length` random words."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = [f"w{index}" for index in range(sizes.get("vocab_size", 30522) - len(special))]
    inputs = new_folder()
    (inputs / "vocab.txt").write_text("\n".join(special + words) + "\n")
    generator = random.Random(0)
    rows = (
        f"{' '.join(generator.choices(words, k=length))}\t{row % 2}\n"
        for row in range(batch_size * batches)
    )
    (inputs / "rows.tsv").write_text("".join(["sentence\tlabel\n", *rows]))
    return {
        "model": {"vocab": inputs / "vocab.txt", "config": sizes},
        "data": {"train": inputs / "rows.tsv", "text": ["sentence"], "max_length": 16},
        "train": {"global_batch_size": batch_size, "max_steps": 10_000_000},
    }


def read_metrics(run_dir: Path, warm_up: int = 0) -> Metrics:
    """The steps after `warm_up`. Each but a job's first also has the `seconds` that it took."""
    path = run_dir / "metrics.jsonl"
    lines = list(map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else []))
    for before, line in itertools.pairwise(lines):
        line["seconds"] = line["time"] - before["time"]
    return lines[warm_up:]


def count_steps(run_dir: Path) -> int:
    """How many steps are applied. It parses none, to leave the job the cores."""
    file = run_dir / "metrics.jsonl"
    return file.read_bytes().count(b"\n") if file.exists() else 0


def remove_weights(run_dir: Path) -> None:
    for weights in run_dir.rglob("*.safetensors"):
        weights.unlink()


class Job:
    """A `shoal train`, for what `shoal bench` cannot run or observe.

    Its command begins with `prefix`. Leaving the `with` block stops it and removes its weights.
    """

    def __init__(
        self,
        shoal: Path,
        config: Config,
        overrides: Sequence[str] = ("cluster.device=cpu",),
        prefix: Sequence[str] = (),
    ) -> None:
        file = write_config(config)
        self.run_dir = file.with_name("run")
        self._output = file.with_name("output.txt")
        self._command = [*prefix, str(shoal), "train", str(file), *overrides]
        file.with_name("command.txt").write_text(shlex.join(self._command) + "\n")
        self.start()

    def start(self) -> None:
        """Runs the command. The constructor does so, and a later call resumes a stopped job."""
        with self._output.open("a") as output:
            self.process = subprocess.Popen(self._command, stdout=output, stderr=output)

    def kill(self) -> None:
        """Ends the job with no checkpoint, and waits until its processes are gone."""
        members = self.pids("servers") + self.pids("workers") if self.process.poll() is None else []
        self.process.kill()  # The kernel then kills what `shoal train` started.
        self.process.wait(DEADLINE_S)
        deadline = time.monotonic() + DEADLINE_S
        while running := [pid for pid in members if is_running(pid)]:
            if time.monotonic() > deadline:
                raise SystemExit(f"processes {running} have outlived `shoal train`")
            time.sleep(0.05)

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.terminate()
        self.process.wait(DEADLINE_S)
        remove_weights(self.run_dir)

    def output(self) -> str:
        return self._output.read_text(errors="replace")

    def finish(self, warm_up: int = 0) -> Metrics:
        """Waits, and returns the steps after `warm_up`. If the job fails, exits with its output."""
        if self.process.wait(DEADLINE_S) != 0:
            raise SystemExit(self.output())
        return read_metrics(self.run_dir, warm_up)

    def read(self, name: str) -> Any:
        return json.loads((self.run_dir / name).read_text())

    def metrics(self) -> Metrics:
        return read_metrics(self.run_dir)

    def pids(self, role: str) -> list[int]:
        try:
            return [entry["pid"] for entry in self.read("cluster.json")[role]]
        except FileNotFoundError:
            return []

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Exits with what the job printed if it ends first."""
        deadline = time.monotonic() + DEADLINE_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(self.output())
            time.sleep(0.2)

    def wait_for_steps(self, count: int) -> None:
        self.wait_until(lambda: count_steps(self.run_dir) >= count)

    def warm_up(self, workers: int, steps: int = 20) -> None:
        """Waits until the job has so many workers, and then for so many steps."""
        self.wait_until(lambda: len(self.pids("workers")) == workers)
        first = len(self.metrics())
        self.wait_until(lambda: len(self.metrics()) >= first + steps)
