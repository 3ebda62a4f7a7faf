"""A PyTorch model on two CPU workers: through shoal.join, and with DDP on Gloo.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/against_ddp.py

Both train the same random GPT-2 on batches of the same shape, with clipping and AdamW. DDP has its
gradients in its buckets, and fused AdamW. Shoal's server shares the workers' cores. A run's rate is
over its timed steps. Memory is the largest that a process was seen to own, which counts the shared
memory that it has made and not what it reads of others'.

With --baseline, another installation of Shoal runs in place of the run over TCP, to show what a
change costs a script's step.
"""

import argparse
import collections
import concurrent.futures
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from support import (
    Job,
    build_shoal,
    cores,
    describe_machine,
    own_memory,
    positive,
    ratios,
    run_together,
    spread,
    version_of,
)

WORKERS = 2
WARM_UP = 5
# The sizes of GPT2Config, the samples of a worker in a step, their length, and the timed steps.
MODELS = {
    "distilgpt2": ({"n_layer": 6}, 2, 128, 8),
    "small": ({"n_layer": 4, "n_embd": 256, "n_head": 4, "vocab_size": 8192}, 8, 128, 30),
}
Run = collections.namedtuple("Run", ["step_seconds", "worker_bytes", "all_bytes", "check_share"])
BASELINE = "The baseline"
AVERAGES: dict[str, Callable[[list[float]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
}


def make_work(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes, batch_size, length, steps = MODELS[name]
    torch.manual_seed(0)
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    samples = WORKERS * batch_size * (WARM_UP + steps)
    return GPT2LMHeadModel(config).train(), torch.randint(config.vocab_size, (samples, length + 1))


def summed_loss(model: torch.nn.Module, rows: torch.Tensor) -> torch.Tensor:
    logits = model(rows[:, :-1], use_cache=False).logits.flatten(0, 1)
    return torch.nn.functional.cross_entropy(logits, rows[:, 1:].flatten(), reduction="sum")


def be_shoal_worker(name: str) -> None:
    import shoal

    model, data = make_work(name)
    with shoal.join(model, num_samples=len(data)) as job:
        marks = []
        for batch in job:
            if batch.step > WARM_UP:
                # A baseline may be a release without checks.
                marks.append((getattr(job, "check_seconds", 0.0), time.monotonic()))
            rows = data[batch.indices]
            job.backward(summed_loss(model, rows), count=rows[:, 1:].numel())
    checking, elapsed = (last - first for first, last in zip(marks[0], marks[-1], strict=True))
    (job.output_dir / f"{os.getpid()}.check-share").write_text(str(checking / elapsed))


def be_ddp_rank(name: str, folder: Path, rank: int) -> None:
    from pytorch_peer import make_optimizer

    (folder / f"{os.getpid()}.rank").touch()
    torch.set_num_threads(max(1, cores() // WORKERS))
    model, data = make_work(name)
    rendezvous = (folder / "rendezvous").as_uri()
    torch.distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=WORKERS)
    model = torch.nn.parallel.DistributedDataParallel(
        model, gradient_as_bucket_view=True, broadcast_buffers=False
    )
    batches = data.split(MODELS[name][1])[rank::WORKERS]
    optimizer, scheduler = make_optimizer(model, len(batches))
    times = []
    for rows in batches:
        (summed_loss(model, rows) / rows[:, 1:].numel()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        times.append(time.time())
    (folder / f"times-{rank}.json").write_text(json.dumps(times))
    torch.distributed.destroy_process_group()


def watch(peaks: dict[int, int], pids: list[int]) -> None:
    for pid in pids:
        peaks[pid] = max(peaks.get(pid, 0), own_memory(pid))
    time.sleep(0.05)


def timed_steps(times: list[float]) -> list[float]:
    """How long each step after the warm-up took, given when each step ended."""
    return [after - before for before, after in itertools.pairwise(times[WARM_UP - 1 :])]


def run_shoal(shoal: Path, name: str, transport: str) -> Run:
    batch_size = MODELS[name][1]
    config = {
        "model": {"type": "external"},
        "train": {
            "global_batch_size": WORKERS * batch_size,
            "micro_batch_size": batch_size,
            "epochs": 1,
        },
        "cluster": {"workers": WORKERS, "device": "cpu", "transport": transport},
    }
    command = ["--", sys.executable, __file__, "--shoal-worker", name]
    workers: dict[int, int] = {}
    servers: dict[int, int] = {}
    with tempfile.TemporaryDirectory() as folder, Job(shoal, Path(folder), config, command) as job:
        while job.process.poll() is None:
            watch(workers, job.pids("workers"))
            watch(servers, job.pids("servers"))
        job.finish()
        times = [line["time"] for line in job.metrics()]
        check_share = max(float(file.read_text()) for file in Path(folder).rglob("*.check-share"))
    total = sum(workers.values()) + sum(servers.values())
    return Run(timed_steps(times), max(workers.values()), total, check_share)


def run_ddp(name: str) -> Run:
    peaks: dict[int, int] = {}
    with tempfile.TemporaryDirectory() as folder, concurrent.futures.ThreadPoolExecutor() as pool:
        command = ["env", "GLOO_SOCKET_IFNAME=lo", sys.executable, __file__, "--ddp-rank", name]
        ranks = pool.submit(
            run_together, [[*command, folder, str(rank)] for rank in range(WORKERS)]
        )
        while not ranks.done():
            watch(peaks, [int(file.stem) for file in Path(folder).glob("*.rank")])
            time.sleep(0.05)  # As long as the look at Shoal's servers takes.
        ranks.result()
        times = json.loads((Path(folder) / "times-0.json").read_text())
    return Run(timed_steps(times), max(peaks.values()), sum(peaks.values()), 0.0)


def columns(runs: list[Run]) -> tuple[list[float], list[float], list[float]]:
    """Of each run: the seconds of its timed steps, a worker's memory, and all processes' memory."""
    seconds = [sum(run.step_seconds) for run in runs]
    return seconds, [run.worker_bytes for run in runs], [run.all_bytes for run in runs]


def print_cost(ours: list[Run], baseline: list[Run]) -> None:
    """A mean shows a cost that only some steps have, and a median is the steadier figure."""
    for title, average in AVERAGES.items():
        new, old = ([average(run.step_seconds) for run in runs] for runs in (ours, baseline))
        costs = [100 * (ratio - 1) for ratio in ratios(new, old)]
        print(f"  Shoal's {title} step is longer than the baseline's by {spread(costs, 1)} %")


def compare(shoal: Path, baseline: Path | None, name: str, repeats: int) -> None:
    contenders = [
        ("Shoal", shoal, "auto"),
        (BASELINE, baseline, "auto") if baseline else ("Shoal over TCP", shoal, "tcp"),
    ]
    runs: dict[str, list[Run]] = collections.defaultdict(list)
    for _ in range(repeats):
        runs["DDP"].append(run_ddp(name))
        for kind, program, transport in contenders:
            runs[kind].append(run_shoal(program, name, transport))
        contenders.reverse()  # A drift of the machine then favours neither.
    _, batch_size, length, steps = MODELS[name]
    print(f"{name}: {batch_size} samples of {length} tokens a worker; {steps} steps timed")
    ddp = columns(runs["DDP"])
    for kind, results in runs.items():
        seconds, worker, total = columns(results)
        print(
            f"  {kind}: {spread([value / steps for value in seconds], 3)} s a step, "
            f"{spread([value / 1e6 for value in worker], 0)} MB a worker"
        )
        if kind != "DDP":
            print(
                f"    over DDP's: rate {spread(ratios(ddp[0], seconds), 2)}, "
                f"a worker's memory {spread(ratios(worker, ddp[1]), 2)}, "
                f"all processes' memory {spread(ratios(total, ddp[2]), 2)}",
                flush=True,
            )
    shares = [100 * run.check_share for run in runs["Shoal"]]
    print(f"  The checks of the script take {spread(shares, 2)} % of Shoal's step")
    if baseline:
        print_cost(runs["Shoal"], runs[BASELINE])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--repeats", type=positive, default=3, help="(default: %(default)s)")
    parser.add_argument("--baseline", type=Path, help="the `shoal` program of another installation")
    parser.add_argument("--shoal-worker", help=argparse.SUPPRESS)
    parser.add_argument("--ddp-rank", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.shoal_worker:
        return be_shoal_worker(options.shoal_worker)
    if options.ddp_rank:
        name, folder, rank = options.ddp_rank
        return be_ddp_rank(name, Path(folder), int(rank))
    with tempfile.TemporaryDirectory() as folder:
        shoal = build_shoal(Path(folder), python=True)
        print(f"{describe_machine(shoal)}; PyTorch {torch.__version__}")
        if options.baseline:
            print(f"{BASELINE}: {options.baseline}, {version_of(options.baseline)}")
        print("Figures are medians, with their range.")
        for name in options.only:
            compare(shoal, options.baseline, name, options.repeats)


if __name__ == "__main__":
    main()
