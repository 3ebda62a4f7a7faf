"""The parts of the check, in the order in which they run. A new part is an entry in PARTS.

As a program, this file runs one part.
"""

import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path

import doctor_checks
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


PARTS = [
    Part(
        "cpu",
        "the CPU's own check, and a tiny job against PyTorch",
        30,
        0,
        [doctor_checks.cpu, training_checks.against_pytorch],
    ),
    Part("ops", "every operation against the CPU", 55, 1, [doctor_checks.operations]),
    Part("sanitizer", "the operations under compute-sanitizer", 50, 1, [doctor_checks.sanitizer]),
    Part("parity", "training in each precision against the CPU", 40, 1, [training_checks.parity]),
    Part(
        "nccl",
        "sums and training on several GPUs",
        35,
        2,
        [doctor_checks.sums, training_checks.several_gpus],
    ),
    Part("kill", "a killed worker changes no bit", 25, 1, [training_checks.killed_worker]),
    Part("pretraining", "BERT-base's pre-training beside PyTorch", 140, 0, [speed.pretraining]),
    Part("finetuning", "BERT-base's fine-tuning beside PyTorch", 85, 0, [speed.finetuning]),
]


def main(name: str, machine_file: str, journal_file: str) -> None:
    machine = Machine(**json.loads(Path(machine_file).read_text()))
    for step in next(part for part in PARTS if part.name == name).steps:
        step(machine, Journal(Path(journal_file)))


if __name__ == "__main__":
    main(*sys.argv[1:])
