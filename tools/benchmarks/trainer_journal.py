"""What trainer.py tells its workers, what they write down, and the counts that follow from that.

This file uses Python's standard library alone, so that a worker can take its cores before PyTorch
starts any thread.
"""

import dataclasses
import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

WORKERS = 2
# A worker's slot is its half of the cores. The faults befall whichever process has this slot.
FAULTY_SLOT = 1

Event = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Work:
    inputs: str  # A model's folder, which also holds the rows of tokens.
    micro_batch_size: int
    micro_batches: int  # In a step, of all workers together.

    @property
    def batch_size(self) -> int:
        return self.micro_batch_size * self.micro_batches

    @property
    def rows_file(self) -> Path:
        return Path(self.inputs) / "rows.pt"


@dataclasses.dataclass(frozen=True)
class Step:
    number: int
    time: float
    workers: int
    applied: int  # How many samples the system says that it has applied.
    samples: frozenset[int]  # The samples that the workers were seen to compute for it.


def cores_of(slot: int) -> list[int]:
    cores = sorted(os.sched_getaffinity(0))
    share = len(cores) // WORKERS
    return cores[slot * share : (slot + 1) * share]


class Journal:
    """The events of one run, which all of its processes append to one file.

    Each has a `time`, and the `slot` and `pid` of a worker. The kinds are these:
      start  The worker has taken its slot.
      ready  It has imported its libraries and loaded the model and the data.
      pass   It has run a forward pass on `samples`, in `seconds`. A peer also gives the `step`.
      step   A peer's worker has applied `step`, with the gradients of so many `workers`.
      kill   The benchmark has killed it.
    """

    def __init__(self, folder: Path) -> None:
        self._file = folder / "journal.jsonl"
        self._file.touch()

    def write(self, kind: str, slot: int, pid: int, **fields: object) -> None:
        event = {"kind": kind, "time": time.time(), "slot": slot, "pid": pid, **fields}
        with self._file.open("a") as file:
            file.write(json.dumps(event) + "\n")

    def read(self) -> list[Event]:
        return [json.loads(line) for line in self._file.read_text().split("\n")[:-1]]


def of_kind(kind: str, events: Sequence[Event]) -> list[Event]:
    return [event for event in events if event["kind"] == kind]


def peer_steps(events: Sequence[Event], work: Work) -> list[Step]:
    """The steps of DDP or torchft, as the sound worker last applied each."""
    passes: dict[tuple[int, int], list[Event]] = {}
    steps = {}
    for event in events:
        if event["kind"] == "pass":
            earlier = passes.get((event["step"], event["slot"]), [])
            own = [each for each in earlier if each["pid"] == event["pid"]]
            passes[event["step"], event["slot"]] = [*own, event]
        elif event["kind"] == "step" and event["slot"] != FAULTY_SLOT:
            number, workers = event["step"], event["workers"]
            slots = range(WORKERS) if workers == WORKERS else [event["slot"]]
            samples = [
                n for slot in slots for each in passes[number, slot] for n in each["samples"]
            ]
            applied = work.batch_size * workers // WORKERS
            steps[number] = Step(number, event["time"], workers, applied, frozenset(samples))
    return [steps[number] for number in sorted(steps)]


def shoal_steps(events: Sequence[Event], metrics: Sequence[Mapping[str, float]]) -> list[Step]:
    """The steps of metrics.jsonl, each with the samples computed since the step before."""
    passes = of_kind("pass", events)
    steps: list[Step] = []
    for line in metrics:
        began = steps[-1].time if steps else -math.inf
        own = (each for each in passes if began < each["time"] <= line["time"])
        samples = frozenset(sample for each in own for sample in each["samples"])
        counts = int(line["workers"]), int(line["samples"])
        steps.append(Step(int(line["step"]), line["time"], *counts, samples))
    return steps


def lost_and_repeated(steps: Sequence[Step], work: Work) -> tuple[int, int]:
    """How many of the samples planned for `steps` were never applied, and how many twice."""
    applied = sum(step.applied for step in steps)
    distinct = min(applied, len({sample for step in steps for sample in step.samples}))
    return (steps[-1].number - steps[0].number + 1) * work.batch_size - distinct, applied - distinct


def seconds_down(events: Sequence[Event], end: float) -> float:
    """The time before `end` from each kill until another process in that slot was ready."""
    total, killed = 0.0, None
    for event in events:
        if event["slot"] != FAULTY_SLOT or event["time"] > end:
            continue
        if event["kind"] == "kill" and killed is None:
            killed = event["time"]
        elif event["kind"] == "ready" and killed is not None:
            total, killed = total + event["time"] - killed, None
    return total if killed is None else total + end - killed


def describe_restarts(events: Sequence[Event], steps: Sequence[Step]) -> list[str]:
    """For each kill, when the next process in that slot got how far."""
    own = [event for event in events if event["slot"] == FAULTY_SLOT]
    kills = of_kind("kill", own)
    lines = []
    for kill, end in zip(kills, [*(each["time"] for each in kills[1:]), math.inf], strict=False):
        since = [e for e in own if kill["time"] < e["time"] < end and e["pid"] != kill["pid"]]
        began = [each["time"] - each["seconds"] for each in of_kind("pass", since)]
        shared = [step.time for step in steps if step.workers == WORKERS]
        moments = {
            "started": [each["time"] for each in of_kind("start", since)],
            "ready": [each["time"] for each in of_kind("ready", since)],
            "first pass begun": began,
            "first shared step applied": [
                each for each in shared if began and began[0] < each < end
            ],
        }
        cells = (
            f"{name} {times[0] - kill['time']:.1f}" if times else f"{name} never"
            for name, times in moments.items()
        )
        lines.append(", ".join(cells))
    return lines
