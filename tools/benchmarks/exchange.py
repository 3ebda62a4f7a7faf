"""One whole exchange with no model: two workers' gradients summed, clipped, applied and sent back.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/exchange.py

Shoal does it through shared memory, and over TCP in bf16 and in fp32. PyTorch does it with Gloo's
all-reduce, clip_grad_norm_ and fused AdamW in two processes. Then the update alone: the `update`
span of Shoal's server, against clip_grad_norm_ and fused AdamW in one process. Everything shares
the same cores; choose them with taskset. A run's figure is its median step.
"""

import argparse
import functools
import shutil
import statistics
from collections.abc import Callable

import support
from support import Job, Run, print_table

WORKERS = 2
CLUSTERS = {
    "shared memory": {"transport": "auto", "wire": "fp32"},
    "TCP in bf16": {"transport": "tcp", "wire": "bf16"},
    "TCP in fp32": {"transport": "tcp", "wire": "fp32"},
}


def figures(name: str, seconds: list[float]) -> Run:
    median = statistics.median(seconds)
    return {f"{name}_seconds": median, f"{name}s_per_second": 1 / median}


def shoal_contenders(
    clusters: dict[str, dict[str, str]], options: argparse.Namespace
) -> dict[str, Callable[[], Run]]:
    """Builds Shoal and exchange_worker. Returns a function for each of `clusters` that runs it."""
    shoal = support.install("//tools/benchmarks:exchange_worker")
    built = support.ROOT / "bazel-bin/tools/benchmarks/exchange_worker"
    if options.shoal:
        built = shoal.with_name("exchange_worker")
    worker = [shutil.copy(built, support.new_folder()), f"--parameters={options.parameters}"]
    print(f"{options.parameters:,} parameters; {options.steps} steps timed after {options.warm_up}")

    def run(cluster: dict[str, str]) -> Run:
        config = {
            "data": {"train": "unread"},
            "train": {"global_batch_size": WORKERS, "max_steps": options.warm_up + options.steps},
            "optimizer": {"lr": support.LR},
            "cluster": {"workers": 0, **cluster},
            "trace": {"first_step": options.warm_up, "steps": options.steps},
        }
        with Job(shoal, config) as job:
            job.wait_until(lambda: job.pids("servers"))
            support.run_together([[*worker, f"--join={job.run_dir}"]] * WORKERS)
            steps = [s["seconds"] for s in job.finish(options.warm_up) if s["workers"] == WORKERS]
            events = job.read("trace.json")["traceEvents"]
        if not steps:
            raise SystemExit("no timed step had both workers; raise --warm-up or --steps")
        if short := options.steps - len(steps):
            print(f"  ({short} of Shoal's steps lacked a worker, and are left out)")
        # Over TCP, the server's cores also send the weights while it updates.
        if cluster["transport"] == "tcp":
            return figures("step", steps)
        updates = [event["dur"] / 1e6 for event in events if event["name"] == "update"]
        return figures("step", steps) | figures("update", updates)

    return {name: functools.partial(run, cluster) for name, cluster in clusters.items()}


def main() -> None:
    parser = support.command_line(__doc__, parameters=110_000_000, warm_up=6, steps=8, repeats=5)
    options = parser.parse_args()
    plan = {name: getattr(options, name) for name in ("parameters", "warm_up", "steps")}
    contenders = shoal_contenders(CLUSTERS, options) | {
        "Gloo": lambda: figures("step", support.pytorch("exchange", WORKERS, **plan)["seconds"]),
        "PyTorch": lambda: figures("update", support.pytorch("exchange", **plan)["seconds"]),
    }
    print(f"PyTorch: {support.pytorch('describe')}")
    runs = support.alternate(options.repeats, contenders)
    print_table("Seconds of a whole exchange", runs, "step_seconds")
    print_table("Exchanges a second", runs, "steps_per_second", over=["Gloo"])
    print_table("Seconds of the update alone", runs, "update_seconds")
    print_table("Updates a second", runs, "updates_per_second", over=["PyTorch"])


if __name__ == "__main__":
    main()
