"""One whole exchange with no model: two workers' gradients summed, clipped, applied and sent back.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/exchange.py

PyTorch does it with Gloo's all-reduce, clip_grad_norm_ and fused AdamW in two processes.

  machines   Two network namespaces with one link each. Each has a rank of PyTorch, or a worker and
             a shard of Shoal, which may share memory. All else goes over TCP through the links.
  tcp        One machine. Shoal has one server, and sends every byte over TCP on loopback.
  memory     One machine. Shoal has one server, and uses shared memory. Also the update alone: the
             `update` span of that server, against clip_grad_norm_ and fused AdamW in one process.

Everything shares the same cores; choose them with taskset. A run's figure is its median step. With
--shoal, exchange_worker must lie beside that program.
"""

import argparse
import contextlib
import json
import shutil
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import machines
import support
from shaped_links import Host, shaped_network
from support import Config, Job, Metrics, Run, print_table

WORKERS = 2
VALUE_BYTES = {"fp32": 4, "bf16": 2}
LAYOUTS = {
    "machines": "Two machines, each with a worker and a shard or with a rank",
    "tcp": "One machine, one server, everything over TCP",
    "memory": "One machine, one server, shared memory",
}

Contenders = dict[str, Callable[[], Run]]


def figures(name: str, seconds: list[float]) -> Run:
    median = statistics.median(seconds)
    return {f"{name}_seconds": median, f"{name}s_per_second": 1 / median}


def update_seconds(run_dir: Path) -> list[float]:
    """The length of each traced step's update. Its shorter spans only start the work."""
    longest: dict[int, float] = {}
    for file in run_dir.glob("trace/server-*.jsonl"):
        for event in map(json.loads, file.read_text().split("\n")[:-1]):
            if event["name"] == "update":
                step = event["args"]["step"]
                longest[step] = max(longest.get(step, 0), event["dur"] / 1e6)
    return list(longest.values())


class Exchange:
    """Builds Shoal and exchange_worker, and times the exchange that `options` describe."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._shoal = support.install("//tools/benchmarks:exchange_worker")
        built = support.ROOT / "bazel-bin/tools/benchmarks/exchange_worker"
        program = self._shoal.with_name("exchange_worker") if options.shoal else built
        self._parameters: int = options.parameters
        self._warm_up: int = options.warm_up
        self._steps: int = options.steps
        copy = shutil.copy(program, support.new_folder())
        self._worker = [str(copy), f"--parameters={self._parameters}"]
        print(f"{self._parameters:,} parameters; {self._steps} steps timed after {self._warm_up}")

    def on_one_machine(self, **cluster: str) -> Run:
        config = self._config(cluster | {"workers": 0})
        config["trace"] = {"first_step": self._warm_up, "steps": self._steps}
        with Job(self._shoal, config) as job:
            job.wait_until(lambda: job.pids("servers"))
            support.run_together(
                [[*self._worker, f"--join={job.run_dir}"]] * WORKERS,
                until=lambda: support.count_steps(job.run_dir) >= self._warm_up + self._steps,
            )
            job.kill()
        run = self._figures(support.read_metrics(job.run_dir, self._warm_up))
        # Over TCP, the server's cores also send the weights while it updates.
        if cluster["transport"] == "tcp":
            return run
        return run | figures("update", update_seconds(job.run_dir))

    def on_machines(self, hosts: list[Host], wire: str) -> Run:
        config = self._config({"workers": WORKERS, "wire": wire})
        steps, links = machines.run_shoal(
            self._shoal, config, self._worker, self._warm_up, hosts, hosts
        )
        # A host sends its gradient for the other shards, and its shard's weights to other workers.
        due = 2 * (WORKERS - 1) / WORKERS * self._parameters * VALUE_BYTES[wire]
        whole_steps = sum(step["workers"] == WORKERS for step in steps) / len(steps)
        if links["link_bytes"] < 0.9 * due * whole_steps:
            raise SystemExit(f"a link carried {links['link_bytes']:.0f} of {due:.0f} bytes a step")
        return self._figures(steps) | links

    def pytorch(self, ranks: int, name: str = "step") -> Run:
        return figures(name, support.pytorch("exchange", ranks, **self._plan())["seconds"])

    def pytorch_on_machines(self, hosts: list[Host]) -> Run:
        run = machines.run_pytorch("exchange", hosts, **self._plan())
        return figures("step", run["seconds"]) | {"link_bytes": run["link_bytes"]}

    def _plan(self) -> Config:
        return {"parameters": self._parameters, "warm_up": self._warm_up, "steps": self._steps}

    def _config(self, cluster: Config) -> Config:
        return {
            "data": {"train": "unread"},
            "train": {"global_batch_size": WORKERS, "max_steps": self._warm_up + self._steps},
            "optimizer": {"lr": support.LR},
            "cluster": cluster,
        }

    def _figures(self, steps: Metrics) -> Run:
        seconds = [step["seconds"] for step in steps if step["workers"] == WORKERS]
        if not seconds:
            raise SystemExit("no timed step had both workers; raise --warm-up or --steps")
        if short := len(steps) - len(seconds):
            print(f"  ({short} of Shoal's steps lacked a worker, and are left out)")
        return figures("step", seconds)


def contenders_of(layout: str, exchange: Exchange, stack: contextlib.ExitStack) -> Contenders:
    contenders: Contenders = {}
    if layout == "machines":
        hosts = stack.enter_context(shaped_network(WORKERS))
        for wire in VALUE_BYTES:
            contenders[f"Shoal in {wire}"] = partial(exchange.on_machines, hosts, wire)
        return contenders | {"Gloo": partial(exchange.pytorch_on_machines, hosts)}
    if layout == "tcp":
        for wire in VALUE_BYTES:
            run = partial(exchange.on_one_machine, transport="tcp", wire=wire)
            contenders[f"Shoal in {wire}"] = run
    else:
        contenders["Shoal"] = partial(exchange.on_one_machine, transport="auto", wire="fp32")
        contenders["PyTorch"] = partial(exchange.pytorch, 1, "update")
    return contenders | {"Gloo": partial(exchange.pytorch, WORKERS)}


def main() -> None:
    counts = {"parameters": 110_000_000, "warm_up": 6, "steps": 8, "repeats": 5}
    options = support.command_line(__doc__, LAYOUTS, **counts).parse_args()
    exchange = Exchange(options)
    print(f"PyTorch: {support.pytorch('describe')}")
    for layout in options.only:
        with contextlib.ExitStack() as stack:
            runs = support.alternate(options.repeats, contenders_of(layout, exchange, stack))
        print(f"== {LAYOUTS[layout]}")
        print_table("Seconds of a whole exchange", runs, "step_seconds")
        print_table("Exchanges a second", runs, "steps_per_second", over=["Gloo"])
        if layout == "machines":
            print_table("MB that a link sends in a step", runs, "link_bytes", 1e6)
        if layout == "memory":
            print_table("Seconds of the update alone", runs, "update_seconds")
            print_table("Updates a second", runs, "updates_per_second", over=["PyTorch"])


if __name__ == "__main__":
    main()
