"""A recommender with large tables: through Shoal, with TorchRec on Gloo, and with FBGEMM alone.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/tables.py

All sides train the same MLP with AdamW and the same tables with row-wise Adagrad, on the same
samples in the same order, each sample once. Each gathers its batch from the same arrays within
its timed step. Shoal's servers share the workers' cores. FBGEMM is one process on all cores.
TorchRec under its TrainPipelineSparseDist runs only if --only names `pipelined`.

The peers allocate every row before they start. Shoal stores a row when a step first touches it,
which is part of its timed steps, unless --store-all has had every row stored before the warm-up.
Memory is the largest that a process was seen to own, with its copy of the data.
"""

import argparse
import dataclasses
import functools
import json
import statistics
import sys
from pathlib import Path

import support
import torch
from support import Job, Run, memory_peaks, positive, print_table
from table_work import INIT_STD, WIDTH, Head, Samples, Work, shoal_config, write_data

MEMORY_PAUSE_S = 0.25
LOSS_STEPS = 10
SIDES = {
    "torchrec": "TorchRec",
    "pipelined": "TorchRec with its pipeline",
    "shoal": "Shoal",
    "tcp": "Shoal over TCP",
    "fbgemm": "FBGEMM",
}


def be_shoal_worker(work: Work, storing_steps: int) -> None:
    import shoal

    model = torch.nn.Module()
    model.head = Head(work.tables)
    model.tables = torch.nn.ModuleList(
        shoal.EmbeddingBag(work.rows, WIDTH, mode="sum", init_std=INIT_STD)
        for _ in range(work.tables)
    )
    samples, first = Samples(work), storing_steps * work.batch_size
    with shoal.join(model, num_samples=first + work.samples) as job:
        for batch in job:
            if batch.step <= storing_steps:
                # A gradient of zero stores a row and changes no weight.
                ids = torch.tensor(batch.indices)[:, None] % work.rows
                loss = 0 * torch.cat([table(ids) for table in model.tables]).sum()
            else:
                indices = [index - first for index in batch.indices] if first else batch.indices
                numbers, ids, labels = samples.batch(indices)
                rows = [table(bags) for table, bags in zip(model.tables, ids, strict=True)]
                loss = model.head(numbers, rows, labels)
            job.backward(loss, count=len(batch.indices))


def figures(work: Work, seconds: float, losses: list[float], peaks: dict[str, int]) -> Run:
    return {
        "samples_per_second": work.steps * work.batch_size / seconds,
        "step_seconds": seconds / work.steps,
        "loss": statistics.mean(losses[-LOSS_STEPS:]),
        "all_bytes": sum(peaks.values()),
        "peaks": peaks,
    }


def named(role: str, peaks: dict[int, int]) -> dict[str, int]:
    return {f"{role} {number}": peak for number, peak in enumerate(peaks.values())}


def run_shoal(shoal: Path, work: Work, options: argparse.Namespace, transport: str) -> Run:
    shape = {"workers": options.workers, "servers": options.servers, "transport": transport}
    micro_batch_size = options.micro_batch_size or -(-work.batch_size // options.workers)
    storing_steps = -(-work.rows // work.batch_size) if options.store_all else 0
    request = json.dumps([dataclasses.asdict(work), storing_steps])
    command = [*options.set, "--", sys.executable, "-B", __file__, "--shoal-worker", request]
    untimed = storing_steps + work.warm_up
    with (
        Job(shoal, shoal_config(work.batch_size, micro_batch_size, **shape), command) as job,
        memory_peaks(lambda: job.pids("workers"), MEMORY_PAUSE_S) as workers,
        memory_peaks(lambda: job.pids("servers"), MEMORY_PAUSE_S) as servers,
    ):
        job.wait_for_steps(untimed + work.steps)
        job.kill()
    if (len(workers), len(servers)) != (options.workers, options.servers):
        raise SystemExit(f"{job.output()}a process was replaced, or never joined")
    steps = job.metrics()[untimed : untimed + work.steps]
    seconds, losses = sum(step["seconds"] for step in steps), [step["loss"] for step in steps]
    run = figures(work, seconds, losses, named("worker", workers) | named("server", servers))
    return run | {"workers": statistics.mean(step["workers"] for step in steps)}


def run_peer(peer: str, packages: str, work: Work, ranks: int) -> Run:
    rendezvous = (support.new_folder() / "rendezvous").as_uri()
    request = {"peer": peer, "ranks": ranks, "rendezvous": rendezvous}
    request["fields"] = dataclasses.asdict(work)
    start = ["env", "GLOO_SOCKET_IFNAME=lo", f"PYTHONPATH={packages}", sys.executable, "-B"]
    start.append(str(Path(__file__).with_name("table_peers.py")))
    commands = [[*start, json.dumps(request | {"rank": rank})] for rank in range(ranks)]
    with memory_peaks(support.children, MEMORY_PAUSE_S) as peaks:
        result = support.json_in(support.run_together(commands)[0])
    return figures(work, result["seconds"], result["losses"], named("rank", peaks))


def report(runs: dict[str, list[Run]]) -> None:
    over = [side for side in runs if side.startswith("TorchRec")]
    print_table("Samples a second", runs, "samples_per_second", over=over)
    print_table("Milliseconds a step", runs, "step_seconds", 1e-3)
    print_table(f"Mean loss of the last {LOSS_STEPS} steps (chance is 0.693)", runs, "loss")
    if any("workers" in own[0] for own in runs.values()):
        print_table("Workers that shared a step", runs, "workers")
    print_table("GB of all processes", runs, "all_bytes", 1e9, over=over)
    processes = {
        f"{side}, {process}": [{"bytes": run["peaks"][process]} for run in own]
        for side, own in runs.items()
        for process in own[0]["peaks"]
    }
    print_table("GB of each process", processes, "bytes", 1e9)


def parse_options() -> argparse.Namespace:
    counts = {"tables": 26, "rows": 2_000_000, "bag_size": 1, "batch_size": 4096}
    counts |= {"warm_up": 20, "steps": 80, "repeats": 3, "ranks": 2, "workers": 2, "servers": 1}
    parser = support.command_line(__doc__, SIDES, **counts)
    parser.set_defaults(only=[side for side in SIDES if side != "pipelined"])
    add = parser.add_argument
    add("--exponent", type=float, default=1.05, help="of Zipf's law (default: %(default)s)")
    add("--uniform", dest="exponent", action="store_const", const=0, help="an exponent of 0")
    add("--micro-batch-size", type=positive, help="Shoal's (default: a worker's share)")
    add("--store-all", action="store_true", help="has Shoal store every row before the warm-up")
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides of Shoal's config")
    add("--shoal-worker", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.batch_size % options.ranks or options.ranks > options.tables:
        parser.error("--ranks must divide --batch-size, and be at most --tables")
    if options.rows >= 2**31 or not 0 <= options.exponent <= 10:
        parser.error("--rows must be below 2**31, and --exponent from 0 to 10")
    return options


def main() -> None:
    options = parse_options()
    if options.shoal_worker:
        fields, storing_steps = options.shoal_worker
        return be_shoal_worker(Work(**fields), storing_steps)
    shoal = support.install("//tools:python")
    packages = support.output_of(support.ROOT / "tools/environment", "torchrec").splitlines()[-1]
    options.folder = str(support.new_folder())
    work = Work(**{field.name: getattr(options, field.name) for field in dataclasses.fields(Work)})
    distinct_rows = write_data(work)
    print(
        f"PyTorch {torch.__version__}; {work.tables} tables of {work.rows:,} rows of {WIDTH}; "
        f"exponent {work.exponent}; a step has {work.batch_size:,} samples with bags of "
        f"{work.bag_size}, and about {distinct_rows:,} distinct rows",
        flush=True,
    )
    contenders = {
        "torchrec": functools.partial(run_peer, "torchrec", packages, work, options.ranks),
        "pipelined": functools.partial(run_peer, "pipelined", packages, work, options.ranks),
        "shoal": functools.partial(run_shoal, shoal, work, options, "auto"),
        "tcp": functools.partial(run_shoal, shoal, work, options, "tcp"),
        "fbgemm": functools.partial(run_peer, "fbgemm", packages, work, 1),
    }
    chosen = {SIDES[side]: contenders[side] for side in options.only}
    report(support.alternate(options.repeats, chosen))


if __name__ == "__main__":
    main()
