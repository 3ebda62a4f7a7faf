"""A PyTorch model on two CPU workers: through shoal.join, and with DDP on Gloo.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/against_ddp.py

Both train a random GPT-2 on batches of the same shape, with clipping and AdamW. DDP has its
gradients in its buckets, and fused AdamW. Shoal's server shares the workers' cores. A run's rate is
over its timed steps. Memory is the largest that a process was seen to own, which counts the shared
memory that it has made and not what it reads of others'.

With --baseline, another installation of Shoal runs in place of the run over TCP, to show what a
change costs a script's step.
"""

import argparse
import functools
import os
import statistics
import sys
import time
from pathlib import Path

import support
from support import Job, Run, memory_peaks, print_table

WORKERS = 2
WARM_UP = 5
LENGTH = 128
MEMORY_PAUSE_S = 0.1
# The sizes of GPT2Config, the samples of all workers in a step, and the timed steps.
MODELS = {
    "distilgpt2": ({"n_layer": 6}, 4, 8),
    "small": ({"n_layer": 4, "n_embd": 256, "n_head": 4, "vocab_size": 8192}, 16, 30),
}


def be_shoal_worker(name: str) -> None:
    import shoal
    import torch
    from pytorch_work import Plan, gpt2, summed_token_loss

    sizes, batch_size, steps = MODELS[name]
    torch.manual_seed(0)
    work = gpt2(Plan(batch_size=batch_size, warm_up=WARM_UP, steps=steps), sizes, LENGTH)
    data = torch.cat([batch["rows"] for (batch,) in work.steps])
    with shoal.join(work.model.train(), num_samples=len(data)) as job:
        marks = []
        for batch in job:
            if batch.step > WARM_UP:
                marks.append((job.check_seconds, time.monotonic()))
            rows = data[batch.indices]
            job.backward(summed_token_loss(work.model, rows), count=rows[:, 1:].numel())
    checking, elapsed = (last - first for first, last in zip(marks[0], marks[-1], strict=True))
    (job.output_dir / f"{os.getpid()}.check-share").write_text(str(checking / elapsed))


def run_shoal(shoal: Path, name: str, transport: str) -> Run:
    batch_size = MODELS[name][1]
    sizes = {"global_batch_size": batch_size, "micro_batch_size": batch_size // WORKERS}
    config = {
        "model": {"type": "external"},
        "train": sizes | {"epochs": 1},
        "cluster": {"workers": WORKERS, "device": "cpu", "transport": transport},
    }
    with (
        Job(shoal, config, ["--", sys.executable, __file__, "--shoal-worker", name]) as job,
        memory_peaks(lambda: job.pids("workers"), MEMORY_PAUSE_S) as workers,
        memory_peaks(lambda: job.pids("servers"), MEMORY_PAUSE_S) as servers,
    ):
        seconds = [step["seconds"] for step in job.finish(WARM_UP)]
        check_share = max(float(file.read_text()) for file in job.run_dir.glob("*.check-share"))
    return {
        "samples_per_second": batch_size / statistics.mean(seconds),
        "step_seconds": statistics.mean(seconds),
        "median_step_seconds": statistics.median(seconds),
        "worker_bytes": max(workers.values()),
        "all_bytes": sum(workers.values()) + sum(servers.values()),
        "check_share": check_share,
    }


def run_ddp(name: str) -> Run:
    sizes, batch_size, steps = MODELS[name]
    plan = {"batch_size": batch_size, "warm_up": WARM_UP, "steps": steps}
    with memory_peaks(support.children, MEMORY_PAUSE_S) as ranks:
        run = support.pytorch("train", WORKERS, (), work="gpt2", sizes=sizes, length=LENGTH, **plan)
    return run | {"worker_bytes": max(ranks.values()), "all_bytes": sum(ranks.values())}


def compare(shoal: Path, baseline: Path | None, name: str, repeats: int) -> None:
    contenders = {
        "DDP": functools.partial(run_ddp, name),
        "Shoal": functools.partial(run_shoal, shoal, name, "auto"),
    }
    if baseline:
        contenders["the baseline"] = functools.partial(run_shoal, baseline, name, "auto")
    else:
        contenders["Shoal over TCP"] = functools.partial(run_shoal, shoal, name, "tcp")
    runs = support.alternate(repeats, contenders)
    print(f"{name}: {MODELS[name][1] // WORKERS} samples of {LENGTH} tokens a worker")
    print_table("Samples a second", runs, "samples_per_second", over=["DDP"])
    print_table("GB of a worker", runs, "worker_bytes", 1e9, over=["DDP"])
    print_table("GB of all processes", runs, "all_bytes", 1e9, over=["DDP"])
    print_table("Percent of a step in the checks of the script", runs, "check_share", 0.01)
    # A mean shows a cost that only some steps have, and a median is the steadier figure.
    over = ["the baseline"] if baseline else []
    print_table("Seconds of the mean step", runs, "step_seconds", over=over)
    print_table("Seconds of the median step", runs, "median_step_seconds", over=over)


def main() -> None:
    parser = support.command_line(__doc__, MODELS, repeats=3)
    parser.add_argument("--baseline", type=Path, help="the `shoal` program of another installation")
    parser.add_argument("--shoal-worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.shoal_worker:
        return be_shoal_worker(options.shoal_worker)
    shoal = support.install("//tools:python")
    print(f"PyTorch: {support.pytorch('describe')}")
    if options.baseline:
        print("The baseline:", support.output_of(options.baseline, "--version").strip())
    for name in options.only:
        compare(shoal, options.baseline, name, options.repeats)


if __name__ == "__main__":
    main()
