"""A step's time and each process's memory as tables grow to 2 billion parameters.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/table_growth.py

Two jobs train the model of tables.py on tables of any id. One stays at the first of --rows, and
the other is filled to each of them in turn, by steps whose ids are all new. At each size the two
take turns at timed steps, while the other one waits. A timed step has as many distinct ids at
every size. All of them have stored rows, and successive steps go through all the stored rows.
Workers compute their ids, so they hold no data. The default sizes need about 13 GB of memory.

With --files, the large job then stops with a checkpoint, is exported by `shoal export`, resumes,
and finishes with a checkpoint and an export of its own. That needs 26 GB of disk under $TMPDIR.

With --changes, one job is instead filled to the last of --rows and saved, and is saved again after
steps that change a twentieth of its rows.
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import math
import shutil
import signal
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import support
import torch
from support import Job, Run, memory_peaks, positive, print_table
from table_work import INIT_STD, NUMBERS, WIDTH, Head, shoal_config

TABLES = 26
BATCH_SIZE = 4096
WARM_UP = 5
MEMORY_PAUSE_S = 0.25
ORDER_PAUSE_S = 0.1
SCATTERING_FACTOR = 0x2545F4914F6CDD1D  # It is odd, so distinct rows get distinct ids.


@dataclasses.dataclass(frozen=True)
class Order:
    """Tells workers what to train on. They wait in the step after `last_step` for the next Order.

    Sample n of the job looks up row (n + offset) * stride % rows of each table.
    """

    last_step: int
    rows: int
    offset: int = 0
    stride: int = 1

    def write(self, file: Path) -> None:
        file.with_suffix(".new").write_text(json.dumps(dataclasses.asdict(self)))
        file.with_suffix(".new").replace(file)


def await_order(file: Path, step: int) -> Order:
    deadline = time.monotonic() + support.DEADLINE_S
    while (order := Order(**json.loads(file.read_text()))).last_step < step:
        if time.monotonic() > deadline:
            raise SystemExit(f"{file} has not allowed step {step} for {support.DEADLINE_S} s")
        time.sleep(ORDER_PAUSE_S)
    return order


def be_worker(file: Path) -> None:
    import shoal

    model = torch.nn.Module()
    model.head = Head(TABLES)
    model.tables = torch.nn.ModuleList(
        shoal.Embedding(None, WIDTH, init_std=INIT_STD) for _ in range(TABLES)
    )
    # Tables share no ids, so that one sample's rows lie in different buckets.
    table_numbers = torch.arange(TABLES)[:, None]
    with shoal.join(model, num_samples=2**30) as job:
        for batch in job:
            order = await_order(file, batch.step)
            places = (torch.tensor(batch.indices) + order.offset) * order.stride % order.rows
            ids = (places * TABLES + table_numbers) * SCATTERING_FACTOR
            numbers = torch.randn(len(places), NUMBERS)
            labels = torch.bernoulli(torch.sigmoid(2 * numbers[:, 0]))
            rows = [table(own) for table, own in zip(model.tables, ids, strict=True)]
            job.backward(model.head(numbers, rows, labels), count=len(places))


class GrowingJob:
    """A job that makes steps only when it is asked to. `stack` ends it, with no checkpoint."""

    def __init__(
        self,
        stack: contextlib.ExitStack,
        shoal: Path,
        workers: int,
        servers: int,
        every_steps: int | None = None,
    ):
        self._shoal = shoal
        self._file = support.new_folder() / "order.json"
        self._order = Order(last_step=0, rows=0)
        self._order.write(self._file)
        waits = dict.fromkeys(["stuck_timeout_s", "reconnect_timeout_s"], support.DEADLINE_S)
        config = shoal_config(
            BATCH_SIZE, -(-BATCH_SIZE // workers), workers=workers, servers=servers, **waits
        )
        if every_steps:
            config["checkpoint"] = {"every_steps": every_steps}
        command = ["--", sys.executable, "-B", __file__, "--worker", str(self._file)]
        self.job = job = stack.enter_context(Job(shoal, config, command))
        stack.callback(job.kill)
        self.worker_peaks, self.server_peaks = (
            stack.enter_context(memory_peaks(lambda: job.pids("workers"), MEMORY_PAUSE_S)),
            stack.enter_context(memory_peaks(lambda: job.pids("servers"), MEMORY_PAUSE_S)),
        )
        job.wait_until(lambda: len(job.pids("workers")) == workers)

    def _train(self, steps: int, **fields: int) -> support.Metrics:
        self._order = Order(last_step=self._order.last_step + steps, **fields)
        self._order.write(self._file)
        self.job.wait_for_steps(self._order.last_step)
        return self.job.metrics()[-steps:]

    def fill(self, all_rows: int) -> None:
        """Stores `all_rows` rows, rounded up to the same number in every table."""
        stored, rows = self._order.rows, -(-all_rows // TABLES)
        offset = stored - self._order.last_step * BATCH_SIZE
        self._train(-(-(rows - stored) // BATCH_SIZE), rows=rows, offset=offset)

    def time_steps(self, steps: int) -> Run:
        rows = self._order.rows
        # A stride that shares no factor with `rows` reaches every row before it repeats one.
        stride = next(n for n in itertools.count(int(0.618 * rows)) if math.gcd(n, rows) == 1)
        timed = self._train(WARM_UP + steps, rows=rows, stride=stride)[WARM_UP:]
        return {name: statistics.mean(step[name] for step in timed) for name in ["seconds", "loss"]}

    def train_until(self, step: int, all_rows: int) -> None:
        """Goes round the first `all_rows` stored rows."""
        self._train(step - self._order.last_step, rows=all_rows // TABLES)

    def run_freely(self) -> None:
        dataclasses.replace(self._order, last_step=2**31).write(self._file)

    def stored(self) -> tuple[int, int]:
        """Returns the rows that `shoal status` shows, and their bytes."""
        status = support.output_of(self._shoal, "status", self.job.run_dir, "--json")
        tables = support.json_in(status)["tables"]
        rows, size = (sum(table[name] for table in tables) for name in ["rows", "bytes"])
        if rows != self._order.rows * TABLES:
            raise SystemExit(f"{status}expected {self._order.rows * TABLES} stored rows")
        return rows, size


def measure_size(small: GrowingJob, large: GrowingJob, options: argparse.Namespace) -> None:
    contenders = {
        "the small job": lambda: small.time_steps(options.steps),
        "this size": lambda: large.time_steps(options.steps),
    }
    runs = support.alternate(options.repeats, contenders)
    rows, size = large.stored()
    print(f"{rows:,} stored rows, which are {rows * WIDTH:,} parameters")
    print_table("Milliseconds a step", runs, "seconds", 1e-3, over=["the small job"])
    print_table("Loss (chance is 0.693)", runs, "loss")
    resident = sum(map(support.own_memory, large.job.pids("servers")))
    peak = max(resident, sum(large.server_peaks.values()))
    print(
        f"Servers: {resident / 1e9:.2f} GB resident, or {resident / rows:.1f} bytes a row; at "
        f"their peak {peak / rows:.1f}; by `shoal status` {size / rows:.1f}\n"
        f"A worker's peak: {max(large.worker_peaks.values()) / 1e9:.3f} GB\n",
        flush=True,
    )


def measure(title: str, pids: Callable[[], list[int]], action: Callable[[], Any]) -> None:
    began = time.monotonic()
    with memory_peaks(pids, 0.02) as peaks:
        action()
    largest = max(peaks.values(), default=math.nan) / 1e9
    print(f"{title}: {time.monotonic() - began:.1f} s; the largest process had {largest:.2f} GB")


def gigabytes_in(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.rglob('*') if file.is_file()) / 1e9:.2f}"


def measure_files(shoal: Path, large: GrowingJob) -> None:
    job, export = large.job, support.new_folder() / "export"

    def members() -> list[int]:
        return job.pids("servers") + job.pids("workers")

    def stop() -> None:
        job.process.terminate()
        if job.process.wait(support.DEADLINE_S) != 128 + signal.SIGTERM:
            raise SystemExit(job.output())

    def resume() -> None:
        steps = len(job.metrics())
        job.start()
        job.wait_for_steps(steps + 1)

    def finish() -> None:
        support.output_of(shoal, "stop", job.run_dir, "--finish")
        job.finish()

    large.run_freely()
    measure("A stop, with its checkpoint", members, stop)
    print(f"  the checkpoint has {gigabytes_in(job.run_dir / 'checkpoints')} GB")
    command = [shoal, "export", job.run_dir, "--output", export]
    measure("`shoal export`", support.children, lambda: support.output_of(*map(str, command)))
    print(f"  the export has {gigabytes_in(export)} GB")
    shutil.rmtree(export)
    measure("A resume, up to its first step", members, resume)
    print(f"  it has {large.stored()[0]:,} stored rows")
    measure("The end, with a checkpoint and an export", members, finish)


def measure_changes(shoal: Path, options: argparse.Namespace) -> None:
    rows = options.rows[-1]
    interval = rows // (TABLES * BATCH_SIZE) + 2
    with contextlib.ExitStack() as stack:
        growing = GrowingJob(stack, shoal, options.workers, options.servers, interval)
        growing.fill(rows)
        for step, title, name, used in [
            (interval, "The first checkpoint, which no other shares", "rows", rows),
            (2 * interval, f"A full checkpoint of {rows:,} rows", "rows", rows),
            (3 * interval, "The next, with a twentieth changed", "changes", rows // 20),
        ]:
            growing.train_until(step, used)
            folder = growing.job.run_dir / f"checkpoints/step-{step}"
            growing.job.wait_until(folder.exists)
            seconds = (folder / "checksums.txt").stat().st_mtime - growing.job.metrics()[-1]["time"]
            size = sum(file.stat().st_size for file in folder.glob(f"{name}-*.bin"))
            print(f"{title}: {size / 1e6:.0f} MB in {seconds:.2f} s")


def main() -> None:
    parser = support.command_line(__doc__, steps=30, repeats=5, workers=2, servers=1)
    sizes = [1_000_000, 10_000_000, 50_000_000, 62_500_000]
    add = parser.add_argument
    add("--rows", type=positive, nargs="+", default=sizes, help="of all tables together, rising")
    add("--files", action="store_true", help="also times a checkpoint, a resume and an export")
    add("--changes", action="store_true", help="only times a full checkpoint and one of changes")
    add("--worker", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return be_worker(options.worker)
    step = TABLES * BATCH_SIZE
    if any(after < before + step for before, after in itertools.pairwise([0, *options.rows])):
        parser.error(f"each of --rows must add at least the {step} rows of one step")
    shoal = support.install("//tools:python")
    if options.changes:
        return measure_changes(shoal, options)
    with contextlib.ExitStack() as stack:
        large = GrowingJob(stack, shoal, options.workers, options.servers)
        with contextlib.ExitStack() as shorter:
            small = GrowingJob(shorter, shoal, options.workers, options.servers)
            small.fill(options.rows[0])
            print(f"The small job has {small.stored()[0]:,} stored rows.\n")
            for rows in options.rows:
                large.fill(rows)
                measure_size(small, large, options)
        if options.files:
            measure_files(shoal, large)


if __name__ == "__main__":
    main()
