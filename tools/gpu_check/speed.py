"""Shoal's speed beside PyTorch's, on one GPU.

Without a real GPU the same code runs at a tiny size, which shows only that it works.
"""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import support
import tiny_data
from machine import SHOAL, WITHHELD, Machine
from results import MEASURED, NOT_RUN, PASSED, Failure, Journal, NotRun
from shard_checks import require_shard_on_gpu
from training_checks import ON_CPU, ON_ONE_GPU

TARGET_RATIO = 1.2  # Shoal's samples a second over compiled PyTorch's.
TARGET_SHARE = 0.45  # Shoal's FLOP/s over the bf16 matmul rate.
MATMUL_SIDE = 8192
TINY_MATMUL_SIDE = 256
PLACES = {"gpu": "the GPU", "cpu": "the host"}  # By cluster.shards_on.
MASK_PROBABILITY = 0.15


class Work(NamedTuple):
    """What both sides train. A new model needs a Work, a tiny Work and an entry in parts.py."""

    title: str
    config: support.Config  # For `shoal bench --synthetic`.
    peer: dict[str, Any]  # The arguments of pytorch_peer.train, with `warm_up` and `steps`.


def bert(classes: int | None, batch_size: int, warm_up: int, steps: int, tiny: bool) -> Work:
    """A classifier, or pre-training if `classes` is None."""
    model, sizes, length = ("a tiny BERT", tiny_data.SIZES, 16) if tiny else ("BERT-base", {}, 128)
    config = {
        "task": "classification" if classes else "pretraining",
        "model": {"type": "bert", "config": sizes},
        "data": {"max_length": length}
        | ({} if classes else {"mask_probability": MASK_PROBABILITY}),
        "train": {"global_batch_size": batch_size},
        "optimizer": {"lr": support.LR},
    }
    peer = {"work": "lean_bert", "sizes": sizes, "length": length, "classes": classes}
    peer["masked"] = round((length - 2) * MASK_PROBABILITY)
    peer |= {"batch_size": batch_size, "warm_up": warm_up, "steps": steps}
    return Work(f"{model} at length {length} and global batch {batch_size:,}", config, peer)


def image_network(network: str, size: int, batch_size: int, warm_up: int, steps: int) -> Work:
    config = {
        "model": {"type": network},
        "data": {"image_size": size},
        "train": {"global_batch_size": batch_size, "micro_batch_size": batch_size},
        "optimizer": {"type": "sgd", "lr": support.LR, "momentum": 0.9, "weight_decay": 5e-4},
    }
    peer: dict[str, Any] = {"work": "image_network", "network": network, "size": size, "sgd": True}
    peer |= {"batch_size": batch_size, "warm_up": warm_up, "steps": steps}
    return Work(f"{network} at {size}x{size} and batch {batch_size}", config, peer)


IMAGES = image_network("resnet50", 224, 128, 3, 10), image_network("mobilenet_v2", 32, 2, 1, 2)
PRETRAINING = bert(None, 8192, 2, 3, tiny=False), bert(None, 4, 1, 2, tiny=True)
FINETUNING = bert(2, 32, 10, 50, tiny=False), bert(2, 4, 1, 2, tiny=True)


class Benchmark:
    def __init__(self, machine: Machine, work: Work, tiny: Work) -> None:
        self.machine = machine
        self.real = machine.has_real_gpu
        self.full_work, self.work = work, work if self.real else tiny
        self.precision = machine.fastest_precision
        self.has_targets = self.real and work != IMAGES[0] and self.precision == "bf16"
        self.runs: dict[str, support.Run] = {}  # Shoal's runs, by their names.

    def peer(self, measurement: str, **arguments: Any) -> support.Run:
        self.machine.require_pytorch()
        if "network" in arguments and not importlib.util.find_spec("torchvision"):
            raise NotRun("no torchvision")
        if self.real:
            arguments |= {"gpus": [self.machine.gpus[0]["ordinal"]], "precision": self.precision}
        return support.pytorch(measurement, **arguments)

    def shoal_over(self, peer: support.Run, figure: str, target: float, style: str) -> list[str]:
        """A line for each of Shoal's runs that was measured. A `target` of 0 is none."""
        lines = []
        for name, run in self.runs.items():
            ratio = run[figure] / peer[figure]
            lines.append(f"{name}, over this: {ratio:{style}}")
            if target and self.has_targets:
                lines[-1] += f" (target {target:{style}}: {'met' if ratio >= target else 'MISSED'})"
        return lines

    def shoal(self, name: str, machine: Machine, place: str) -> list[str]:
        flags = ["--synthetic", f"cluster.shards_on={place}", f"train.precision={self.precision}"]
        flags += [*(ON_ONE_GPU if machine.gpus else ON_CPU), *machine.keys]
        counts = self.work.peer["warm_up"], self.work.peer["steps"]
        run = support.bench(SHOAL, self.work.config, *counts, *flags, prefix=machine.prefix)
        if place == "gpu":
            (output,) = run["sweep_folder"].glob("points/*/output.txt")
            require_shard_on_gpu(output.read_text(errors="replace"))
        self.runs[name] = run
        rate, flops = run["samples_per_second"], run["flops_per_second"]
        return [
            f"{rate:,.1f} samples/s in {self.precision}; {flops / 1e12:.4g} TFLOP/s executed",
            support.describe_step(run),
            *([run["warning"]] if "warning" in run else []),
        ]

    def matmul(self) -> list[str]:
        side = MATMUL_SIDE if self.real else TINY_MATMUL_SIDE
        peer = self.peer("matmul", side=side, steps=20)
        rate = peer["flops_per_second"] / 1e12
        return [
            f"{rate:.4g} TFLOP/s in {self.precision}, at a side of {side:,}",
            *self.shoal_over(peer, "flops_per_second", TARGET_SHARE, ".1%"),
        ]

    def pytorch(self, compiled: bool) -> list[str]:
        peer = self.peer("train", compiled=compiled, **self.work.peer)
        for run in self.runs.values():
            # Shoal also counts batch norm's running statistics.
            if run["parameters"] != peer["parameters"] and self.full_work != IMAGES[0]:
                raise Failure(f"it has {peer['parameters']} parameters, Shoal {run['parameters']}")
        note = f", {peer['note']}" if peer["note"] else ""
        traced = "; traced, with no code generated" if compiled and not self.real else ""
        return [
            f"{peer['samples_per_second']:,.1f} samples/s{note}{traced}",
            *self.shoal_over(peer, "samples_per_second", TARGET_RATIO if compiled else 0, ".2f"),
        ]

    def run(self, journal: Journal) -> None:
        if not self.real:
            reason = "no GPU: " + (self.machine.no_gpu_reason or "only emulated ones")
            reason += "\nThe tiny runs below try the benchmark's code, and say nothing of speed."
            journal.add(NOT_RUN, self.full_work.title, reason)
        measures: dict[str, Callable[[], list[str]]] = {}
        for plugin, machine in self.machine.variants().items():
            usual = machine is self.machine
            for place in (["gpu"] if machine.gpus else []) + (["cpu"] if usual else []):
                name = f"Shoal{'' if usual else f' with {plugin}'}, shard on {PLACES[place]}"
                measures[name] = functools.partial(self.shoal, name, machine, place)
        if self.full_work == PRETRAINING[0]:
            measures["matmul rate"] = self.matmul
        measures["PyTorch, eager"] = functools.partial(self.pytorch, compiled=False)
        # A third cold compilation would not fit into the budget.
        if self.full_work != IMAGES[0]:
            measures["PyTorch, compiled"] = functools.partial(self.pytorch, compiled=True)

        def figures(name: str) -> str:
            lines = measures[name]()
            return WITHHELD if self.machine.emulated else "\n".join(lines)

        for name in measures:
            on_cpu = not self.real and not (self.machine.gpus and name.startswith("Shoal"))
            journal.attempt(
                f"{self.work.title}{', on the CPU' if on_cpu else ''}: {name}",
                functools.partial(figures, name),
                PASSED if self.machine.emulated else MEASURED,
            )


def pretraining(machine: Machine, journal: Journal) -> None:
    Benchmark(machine, *PRETRAINING).run(journal)


def finetuning(machine: Machine, journal: Journal) -> None:
    Benchmark(machine, *FINETUNING).run(journal)


def images(machine: Machine, journal: Journal) -> None:
    Benchmark(machine, *IMAGES).run(journal)
