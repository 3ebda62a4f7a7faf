"""The checks that `shoal doctor` makes."""

import functools
import shutil
import subprocess
from collections.abc import Sequence
from typing import Any

import nvidia_libraries
import support
from machine import SHOAL, Machine
from results import Failure, Journal, NotRun

CASE_DEADLINE_S = 60
SANITIZER = "compute-sanitizer"
SANITIZER_TOOLS = {
    # NVIDIA's libraries try calls that they expect to fail, and Shoal checks each of its own.
    "memcheck": ["--report-api-errors", "no"],
    # racecheck watches only Shoal's kernels: the libraries' are slow under it.
    "racecheck": ["--kernel-name", "kns=shoal"],
}


def ask_doctor(machine: Machine, *flags: str, wrapper: Sequence[str] = ()) -> tuple[Any, str]:
    """Returns the report of `shoal doctor`, which may be empty, and its output if it failed."""
    command = [*machine.prefix, *wrapper, str(SHOAL), "doctor", "--json", *flags]
    log = support.new_log(command)
    answer = log.with_name("doctor.json")
    with answer.open("w") as output, log.open("w") as errors:
        process = subprocess.run(command, stdout=output, stderr=errors, timeout=support.DEADLINE_S)
    report = support.json_in(answer.read_text(errors="replace")) or {}
    trouble = f"{log.read_text(errors='replace')}exit status {process.returncode}"
    return report, trouble if process.returncode != 0 or not report else ""


def doctor(machine: Machine, *flags: str, wrapper: Sequence[str] = ()) -> str:
    """Returns the checks of `shoal doctor`, one a line, or raises Failure unless all passed."""
    report, trouble = ask_doctor(machine, f"--timeout={CASE_DEADLINE_S}", *flags, wrapper=wrapper)
    lines = {True: list[str](), False: list[str]()}
    for check in report.get("checks", []):
        lines[check["passed"]].append(f"{check['name']}: {check['detail']}")
    if lines[False] or trouble:
        raise Failure("\n".join(lines[False]) or trouble)
    return "\n".join(lines[True])


def cpu(machine: Machine, journal: Journal) -> None:
    journal.attempt("the CPU's own check", lambda: doctor(machine, "--device=cpu"))


def operations(machine: Machine, journal: Journal) -> None:
    one_of_each_model = {gpu["name"]: gpu for gpu in reversed(machine.gpus)}
    for gpu in sorted(one_of_each_model.values(), key=lambda gpu: gpu["ordinal"]):
        name = f"cuda:{gpu['ordinal']}"
        check = functools.partial(doctor, machine, f"--device={name}", "--thorough")
        # A doctor for each precision, so that a deadline loses only the last one's results.
        # The one that jobs take by default goes first.
        for precision in sorted(gpu["precisions"], key=lambda p: p != machine.fastest_precision):
            cases = f"--case={name} in {precision}"
            journal.attempt(
                f"every operation on {name} in {precision}", functools.partial(check, cases)
            )
        journal.attempt(
            f"sums and a shard on {name}", functools.partial(check, f"--case=on {name}")
        )


def sums(machine: Machine, journal: Journal) -> None:
    name = f"sums and a shard across {len(machine.gpus)} GPUs"
    journal.attempt(name, lambda: doctor(machine, "--device=cuda", "--case=across * GPUs"))


def sanitize(machine: Machine, tool: str) -> str:
    if machine.emulated:
        raise NotRun(f"{SANITIZER} cannot watch the emulator")
    places = [SANITIZER, *(str(home / "bin" / SANITIZER) for home in nvidia_libraries.toolkits())]
    program = next(filter(None, map(shutil.which, places)), None)
    if program is None:
        raise NotRun(f"{SANITIZER} is neither on the path nor in a toolkit")
    log = support.new_folder() / f"{tool}.log"
    log.touch()
    wrapper = [program, "--tool", tool, *SANITIZER_TOOLS[tool], "--target-processes", "all"]
    wrapper += ["--error-exitcode", "99", "--print-limit", "3", "--log-file", str(log)]
    failure = None
    try:
        device = f"--device=cuda:{machine.gpus[0]['ordinal']}"
        doctor(machine, device, "--case=cuda:", wrapper=wrapper)
    except Failure as error:
        failure = error
    findings = [
        line.lstrip("= ")
        for line in log.read_text(errors="replace").splitlines()
        if "Host Frame" not in line and line.lstrip("= ")
    ]
    summary = [line for line in findings if "SUMMARY" in line]
    if any("Device not supported" in line for line in findings):
        raise NotRun(f"{SANITIZER} does not support this GPU or virtual machine")
    # A sanitizer that gives no summary has watched nothing.
    if failure or not summary:
        raise Failure("\n".join([str(failure or "it gave no summary"), *findings[:15], *summary]))
    return "\n".join(summary)


def sanitizer(machine: Machine, journal: Journal) -> None:
    for tool in SANITIZER_TOOLS:
        journal.attempt(f"the short check under {tool}", functools.partial(sanitize, machine, tool))
