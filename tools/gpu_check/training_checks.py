"""Tiny jobs, each against another run of itself."""

import contextlib
import functools
import math
import os
import signal

import tiny_data
from machine import DATA, SHOAL, Machine
from results import Failure, Journal, NotRun
from support import Job, Metrics, pytorch

FP32_TOLERANCE = 1e-4
# The relative error of one rounding. TF32 may truncate, which doubles it.
UNIT_ROUNDOFF = {"bf16": 2**-8, "fp16": 2**-11, "tf32": 2**-10}
ROUNDINGS_TO_LOSS = 14 * tiny_data.SIZES["num_hidden_layers"] + 8
STEPS_AFTER_KILL = 3

ON_CPU = ["cluster.device=cpu"]
ON_ONE_GPU = ["cluster.device=cuda", "cluster.gpus_per_worker=1"]
EQUAL_BITS = ["train.deterministic=true", "train.micro_batch_size=1", "cluster.wire=fp32"]


def start(machine: Machine, job: str, *overrides: str) -> Job:
    return Job(SHOAL, tiny_data.jobs(DATA)[job], overrides, machine.prefix)


def compare(steps: Metrics, reference: Metrics, precision: str) -> str:
    """Compares each step's loss, and the first gradient's norm, which shows a wrong backward pass.

    Independent roundings add up as the root of their number. The way to a gradient has those to the
    loss and as many again on the way back.
    """
    if [step["step"] for step in steps] != [step["step"] for step in reference]:
        raise Failure(f"{len(steps)} steps were applied, against {len(reference)}")
    loss_limit = norm_limit = FP32_TOLERANCE
    if precision != "fp32":
        loss_limit = math.sqrt(ROUNDINGS_TO_LOSS) * UNIT_ROUNDOFF[precision]
        norm_limit = math.sqrt(2) * loss_limit
    errors = [
        abs(step["loss"] - other["loss"]) / (1 if precision == "fp32" else max(1, other["loss"]))
        for step, other in zip(steps, reference, strict=True)
    ]
    norm_error = abs(steps[0]["grad_norm"] / reference[0]["grad_norm"] - 1)
    detail = (
        f"{len(steps)} losses differ by at most {max(errors):.1e} (limit {loss_limit:.1e}), "
        f"the first gradient's norm by {norm_error:.1e} (limit {norm_limit:.1e})"
    )
    if not (all(error <= loss_limit for error in errors) and norm_error <= norm_limit):
        raise Failure(detail)
    return detail


def compare_bits(steps: Metrics, reference: Metrics) -> str:
    for step, other in zip(steps, reference, strict=True):
        for field in ["step", "samples", "loss", "grad_norm"]:
            if step[field] != other[field]:
                raise Failure(f"step {other['step']}: {field} is {step[field]}, not {other[field]}")
    return f"{len(steps)} steps have equal losses and gradient norms"


def against_pytorch(machine: Machine, journal: Journal) -> None:
    def check() -> str:
        machine.require_pytorch(on_gpu=False)
        with start(machine, "classification", *ON_CPU, "model.dropout=0") as job:
            reference = pytorch(
                "train",
                batch_size=tiny_data.BATCH_SIZE,
                steps=tiny_data.STEPS - 1,  # The warm-up is one more.
                lr=tiny_data.LR,
                work="stored_bert",
                sizes=tiny_data.SIZES,
                classes=tiny_data.CLASSES,
                weights=DATA / "bert/model.safetensors",
                modules=tiny_data.modules(),
                rows=tiny_data.read_rows(DATA),
            )
            return compare(job.finish(), reference["metrics"], "fp32")

    journal.attempt("a tiny job on the CPU follows PyTorch", check)


def follow_cpu(machine: Machine, journal: Journal, job: str, gpus: int) -> None:
    """Compares the job in each precision with the CPU's. The runs overlap: they mostly start up."""
    devices = ["cluster.device=cuda", f"cluster.gpus_per_worker={gpus}", "cluster.servers=2"]
    with contextlib.ExitStack() as stack:
        cpu = stack.enter_context(start(machine, job, *ON_CPU))

        def check(run: Job, precision: str) -> str:
            return compare(run.finish(), cpu.finish(), precision)

        checks = {}
        for precision in ["fp32", *UNIT_ROUNDOFF]:
            name = f"{job} in {precision}" + (f" on {gpus} GPUs" if gpus > 1 else "")
            if all(precision in gpu["precisions"] for gpu in machine.gpus[:gpus]):
                run = start(machine, job, *devices, f"train.precision={precision}")
                checks[name] = functools.partial(check, stack.enter_context(run), precision)
            else:
                checks[name] = functools.partial(lacks, precision)
        for name, ready in checks.items():
            journal.attempt(name, ready)


def lacks(precision: str) -> str:
    raise NotRun(f"the GPU has no {precision}")


def parity(machine: Machine, journal: Journal) -> None:
    for job in tiny_data.jobs(DATA):
        follow_cpu(machine, journal, job, 1)


def require_one_model(machine: Machine) -> None:
    if len({gpu["name"] for gpu in machine.gpus}) > 1:
        raise NotRun("equal bits need GPUs of one model")


def several_gpus(machine: Machine, journal: Journal) -> None:
    count = len(machine.gpus)
    follow_cpu(machine, journal, "classification", count)

    def check() -> str:
        require_one_model(machine)
        with (
            start(machine, "classification", *EQUAL_BITS, "cluster.device=cuda") as on_all,
            start(machine, "classification", *EQUAL_BITS, *ON_ONE_GPU) as on_one,
        ):
            return compare_bits(on_all.finish(), on_one.finish())

    journal.attempt(f"a deterministic job on {count} GPUs equals that on one", check)


def killed_worker(machine: Machine, journal: Journal) -> None:
    # With a constant rate, a short job is the beginning of a long one.
    settings = [*ON_ONE_GPU, *EQUAL_BITS, "optimizer.schedule=constant"]

    def check() -> str:
        endless = ["train.max_steps=10000000", "cluster.workers=2"]
        with start(machine, "classification", *settings, *endless) as job:
            job.warm_up(workers=2, steps=2)
            victim = job.pids("workers")[0]
            os.kill(victim, signal.SIGKILL)
            killed_after = len(job.metrics())
            count = killed_after + STEPS_AFTER_KILL
            job.wait_until(lambda: len(set(job.pids("workers")) - {victim}) == 2)
            job.wait_until(lambda: len(job.metrics()) >= count)
            steps = job.metrics()[:count]
        with start(machine, "classification", *settings, f"train.max_steps={count}") as calm:
            equal = compare_bits(steps, calm.finish())
        return f"one of two workers was killed after step {killed_after} and replaced; {equal}"

    journal.attempt("a job that loses a worker equals one that does not", check)
