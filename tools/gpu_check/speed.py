"""Shoal's speed beside PyTorch's, on one GPU.

Without a real GPU the same code runs at a tiny size, which shows only that it works.
"""

import functools
import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import support
from machine import SHOAL, Machine
from results import MEASURED, NOT_RUN, PASSED, Failure, Journal, NotRun
from work import FINETUNING, PRETRAINING, Work

if TYPE_CHECKING:
    from torch_training import Peer

TARGET_RATIO = 1.2  # Of compiled PyTorch.
TARGET_SHARE = 0.45  # Of the bf16 matmul rate.
MATMUL_SIDE = 8192
TINY_MATMUL_SIDE = 256
WIRES = ["auto", "fp32"]


def against(value: float, target: float | None, style: str) -> str:
    if target is None:
        return f"{value:{style}}"
    return f"{value:{style}} (target {target:{style}}: {'met' if value >= target else 'MISSED'})"


class Benchmark:
    def __init__(self, machine: Machine, journal: Journal, work: Work) -> None:
        self.machine, self.journal = machine, journal
        self.real = bool(machine.gpus) and not machine.emulated
        self.full_work, self.work = work, work if self.real else work.tiny()
        self.precision = "fp32"
        if machine.gpus:
            self.precision = "bf16" if "bf16" in machine.gpus[0]["precisions"] else "fp16"
        self.has_targets = self.real and work == PRETRAINING and self.precision == "bf16"
        self.points: dict[str, Any] = {}  # Of `shoal bench`, by cluster.wire.

    @functools.cached_property
    def peer(self) -> "Peer":
        if self.machine.pytorch is None:
            raise NotRun("no PyTorch")
        if self.real and not self.machine.pytorch_has_gpu:
            raise NotRun("this PyTorch sees no GPU")
        from torch_training import Peer

        return Peer(self.machine.gpus[0]["ordinal"] if self.real else None, self.precision)

    def shoal_over(self, figure: str, other: float, target: float | None, style: str) -> list[str]:
        """A line for each of Shoal's runs that was measured."""
        target = target if self.has_targets else None
        return [
            f"Shoal with cluster.wire={wire}, over this: "
            + against(point[figure]["median"] / other, target, style)
            for wire, point in self.points.items()
        ]

    def shoal(self, wire: str) -> list[str]:
        config = Path(tempfile.mkdtemp()) / "job.yaml"
        config.write_text(json.dumps(self.work.config()))
        device = ["cuda", "cluster.gpus_per_worker=1"] if self.machine.gpus else ["cpu"]
        settings = [f"cluster.device={device[0]}", *device[1:], f"cluster.wire={wire}"]
        point = self.points[wire] = support.bench(
            SHOAL,
            config,
            self.work.warm_up,
            self.work.steps,
            "--synthetic",
            *settings,
            f"train.precision={self.precision}",
            prefix=self.machine.prefix,
        )
        rate, flops = (point[f"{what}_per_second"]["median"] for what in ["samples", "flops"])
        parts = ", ".join(f"{name} {1e3 * s:.1f}" for name, s in point["step_parts"].items())
        return [
            f"{rate:,.1f} samples/s in {self.precision}; {flops / 1e12:.4g} TFLOP/s executed",
            f"a step, in ms: {parts}",
            *([point["warning"]] if "warning" in point else []),
        ]

    def matmul(self) -> list[str]:
        side = MATMUL_SIDE if self.real else TINY_MATMUL_SIDE
        rate = self.peer.matmul_rate(side)
        return [
            f"{rate / 1e12:.4g} TFLOP/s in {self.precision}, at a side of {side:,}",
            *self.shoal_over("flops_per_second", rate, TARGET_SHARE, ".1%"),
        ]

    def pytorch(self, compiled: bool) -> list[str]:
        rate, parameters = self.peer.train(self.work, compiled)
        for point in self.points.values():
            if point["parameters"] != parameters:
                raise Failure(f"it has {parameters} parameters, and Shoal {point['parameters']}")
        size = self.peer.micro_batch_size(self.work)
        traced = "; traced, with no code generated" if compiled and not self.real else ""
        return [
            f"{rate:,.1f} samples/s, in micro-batches of {size}{traced}",
            *self.shoal_over("samples_per_second", rate, TARGET_RATIO if compiled else None, ".2f"),
        ]

    def run(self) -> None:
        """Shoal goes first, so that PyTorch holds none of the GPU's memory meanwhile."""
        if not self.real:
            reason = "no GPU: " + (self.machine.no_gpu_reason or "only emulated ones")
            reason += "\nThe tiny runs below try the benchmark's code, and say nothing of speed."
            self.journal.add(NOT_RUN, str(self.full_work), reason)
        measures = {f"Shoal, cluster.wire={w}": functools.partial(self.shoal, w) for w in WIRES}
        if not self.work.classes:
            measures["matmul rate"] = functools.partial(self.matmul)
        measures["PyTorch, eager"] = functools.partial(self.pytorch, compiled=False)
        measures["PyTorch, compiled"] = functools.partial(self.pytorch, compiled=True)

        def figures(name: str) -> str:
            lines = measures[name]()
            return "it ran; its figures are withheld" if self.machine.emulated else "\n".join(lines)

        for name in measures:
            on_cpu = not self.real and not (self.machine.gpus and name.startswith("Shoal"))
            self.journal.attempt(
                f"{self.work}{', on the CPU' if on_cpu else ''}: {name}",
                functools.partial(figures, name),
                PASSED if self.machine.emulated else MEASURED,
            )


def pretraining(machine: Machine, journal: Journal) -> None:
    Benchmark(machine, journal, PRETRAINING).run()


def finetuning(machine: Machine, journal: Journal) -> None:
    Benchmark(machine, journal, FINETUNING).run()
