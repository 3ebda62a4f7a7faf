"""Tiny jobs whose shard lies on the GPU, against the same jobs with the shard on the host."""

import contextlib
import functools
import os
import re
import signal

import training_checks
from machine import Machine
from results import Failure, Journal
from training_checks import EQUAL_BITS, ON_CPU, ON_ONE_GPU, STEPS_AFTER_KILL, compare_bits, start

ON_GPU = "cluster.shards_on=gpu"
ON_HOST = "cluster.shards_on=cpu"
UPDATES = {
    "AdamW": [],
    "LAMB": ["optimizer.type=lamb"],
    "SGD": ["optimizer.type=sgd", "optimizer.momentum=0.9"],
    "AdamW with a loss scale": ["train.precision=fp16"],
}


def require_shard_on_gpu(output: str) -> None:
    """A job falls back on the host, which would make any comparison with the host pass."""
    if re.findall(r"shard \d+ lies in the (\w+) memory", output)[-1:] != ["GPU"]:
        raise Failure(f"{output}\nthe shard did not lie on the GPU")


def equal_bits(machine: Machine, *settings: str) -> str:
    with contextlib.ExitStack() as stack:
        on_gpu, on_host = jobs = [
            stack.enter_context(start(machine, "classification", *EQUAL_BITS, *settings, place))
            for place in [ON_GPU, ON_HOST]
        ]
        equal = compare_bits(on_gpu.finish(), on_host.finish())
        require_shard_on_gpu(on_gpu.output())
        if len({(job.run_dir / "model/model.safetensors").read_bytes() for job in jobs}) > 1:
            raise Failure(f"{equal}, but the final weights differ")
    return f"{equal}, and the final weights are equal"


def against_host(machine: Machine, journal: Journal) -> None:
    for name, settings in UPDATES.items():
        check = functools.partial(equal_bits, machine, *ON_ONE_GPU, *settings)
        journal.attempt(f"{name} on the GPU equals the host's", check)


def across_gpus(machine: Machine, journal: Journal) -> None:
    def check() -> str:
        training_checks.require_one_model(machine)
        return equal_bits(machine, "cluster.device=cuda")

    journal.attempt(f"a shard across {len(machine.gpus)} GPUs equals the host's", check)


def against_cpu(machine: Machine, journal: Journal) -> None:
    precision = machine.fastest_precision

    def check() -> str:
        settings = [*ON_ONE_GPU, ON_GPU, f"train.precision={precision}"]
        with (
            start(machine, "pre-training", *settings) as job,
            start(machine, "pre-training", *ON_CPU) as cpu,
        ):
            steps = job.finish()
            require_shard_on_gpu(job.output())
            return training_checks.compare(steps, cpu.finish(), precision)

    journal.attempt(f"a job in {precision} that is not deterministic follows the CPU", check)


def killed_holder(machine: Machine, journal: Journal) -> None:
    # With a constant rate, a short job is the beginning of a long one.
    settings = [*ON_ONE_GPU, *EQUAL_BITS, "optimizer.schedule=constant"]

    def check() -> str:
        endless = [ON_GPU, "train.max_steps=10000000", "checkpoint.every_steps=2"]
        with start(machine, "classification", *settings, *endless) as job:
            job.wait_until(lambda: list(job.run_dir.glob("checkpoints/step-*")))
            job.warm_up(workers=1, steps=1)
            require_shard_on_gpu(job.output())
            (victim,) = job.pids("workers")
            os.kill(victim, signal.SIGKILL)
            killed_after = len(job.metrics())
            count = killed_after + STEPS_AFTER_KILL
            job.wait_until(lambda: set(job.pids("workers")) - {victim})
            job.wait_until(lambda: len(job.metrics()) >= count)
            steps = job.metrics()[:count]
            require_shard_on_gpu(job.output())
        with start(
            machine, "classification", *settings, ON_HOST, f"train.max_steps={count}"
        ) as calm:
            equal = compare_bits(steps, calm.finish())
        return f"the only worker was killed after step {killed_after} and replaced; {equal}"

    journal.attempt("a job that loses its shard's GPU equals one on the host", check)
