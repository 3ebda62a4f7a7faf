"""The parts of the check, in the order in which they run.

A new part is an entry in RESULTS or SPEED. As a program, this file runs one part.
"""

import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path

import doctor_checks
import kernel_speed
import real_data
import script_checks
import shard_checks
import speed
import training_checks
from machine import Machine
from results import Journal


@dataclasses.dataclass
class Part:
    name: str
    about: str
    share: int  # The part's weight when the budget is divided among the parts that run.
    gpus: int  # How many GPUs the part needs.
    steps: list[Callable[[Machine, Journal], None]]

    def obstacle(self, machine: Machine) -> str | None:
        if len(machine.gpus) >= self.gpus:
            return None
        if not machine.gpus:
            return f"no GPU: {machine.no_gpu_reason}"
        return f"it needs {self.gpus} GPUs, and there is {len(machine.gpus)}"


RESULTS = [
    Part("ops", "every operation against the CPU", 120, 1, [doctor_checks.operations]),
    Part("parity", "training in each precision against the CPU", 50, 1, [training_checks.parity]),
    Part(
        "shards",
        "a shard on the GPU against one on the host",
        30,
        1,
        [shard_checks.against_host, shard_checks.against_cpu],
    ),
    Part(
        "kill",
        "a killed worker changes no bit",
        35,
        1,
        [training_checks.killed_worker, shard_checks.killed_holder],
    ),
    Part(
        "nccl",
        "sums, shards and training on several GPUs",
        40,
        2,
        [doctor_checks.sums, training_checks.several_gpus, shard_checks.across_gpus],
    ),
    Part("script", "a script against plain PyTorch", 60, 0, [script_checks.against_pytorch]),
    Part("sst2", "a pretrained BERT on real SST-2 rows", 45, 1, [real_data.fine_tune]),
    Part(
        "cpu",
        "the CPU's own check, and a tiny job against PyTorch",
        20,
        0,
        [doctor_checks.cpu, training_checks.against_pytorch],
    ),
    Part("sanitizer", "the operations under compute-sanitizer", 60, 1, [doctor_checks.sanitizer]),
]
SPEED = [
    Part("kernels", "each operation at BERT-base's shapes", 25, 1, [kernel_speed.kernels]),
    Part("finetuning", "BERT-base's fine-tuning beside PyTorch", 120, 0, [speed.finetuning]),
    Part("pretraining", "BERT-base's pre-training beside PyTorch", 160, 0, [speed.pretraining]),
    Part("images", "ResNet-50 beside PyTorch", 55, 0, [speed.images]),
    Part("script_speed", "a script beside plain PyTorch", 55, 0, [script_checks.speed]),
]
COMMANDS = {"results": RESULTS, "speed": SPEED}
PARTS = RESULTS + SPEED


def main(name: str, machine_file: str, journal_file: str) -> None:
    machine = Machine(**json.loads(Path(machine_file).read_text()))
    for step in next(part for part in PARTS if part.name == name).steps:
        step(machine, Journal(Path(journal_file)))


if __name__ == "__main__":
    main(*sys.argv[1:])
