"""The checks that `shoal doctor` makes."""

import functools
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import nvidia_libraries
import support
from machine import SHOAL, Machine
from results import Failure, Journal, NotRun

SANITIZER = "compute-sanitizer"
SANITIZER_TOOLS = {
    # NVIDIA's libraries try calls that they expect to fail, and Shoal checks each of its own.
    "memcheck": ["--report-api-errors", "no"],
    # racecheck watches only Shoal's kernels: the libraries' are slow under it.
    "racecheck": ["--kernel-name", "kns=shoal"],
}


def doctor(machine: Machine, *flags: str, wrapper: Sequence[str] = ()) -> str:
    """Returns the checks of `shoal doctor`, one a line, or raises Failure unless all passed."""
    result = subprocess.run(
        [*machine.prefix, *wrapper, str(SHOAL), "doctor", "--json", *flags],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=support.DEADLINE_S,
    )
    checks = (support.json_in(result.stdout) or {}).get("checks", [])
    lines = {True: list[str](), False: list[str]()}
    for check in checks:
        lines[check["passed"]].append(": ".join(filter(None, [check["name"], check["detail"]])))
    if lines[False]:
        raise Failure("\n".join(lines[False]))
    if result.returncode != 0 or not checks:
        output = result.stderr if checks else result.stdout + result.stderr
        raise Failure(f"{output}exit status {result.returncode}, after {len(checks)} checks")
    return "\n".join(lines[True])


def cpu(machine: Machine, journal: Journal) -> None:
    journal.attempt("the CPU's own check", lambda: doctor(machine, "--device=cpu"))


def operations(machine: Machine, journal: Journal) -> None:
    one_of_each_model = {gpu["name"]: gpu["ordinal"] for gpu in reversed(machine.gpus)}
    for ordinal in sorted(one_of_each_model.values()):
        check = functools.partial(doctor, machine, f"--device=cuda:{ordinal}", "--thorough")
        journal.attempt(f"every operation on GPU {ordinal}", check)


def sums(machine: Machine, journal: Journal) -> None:
    name = f"a worker's check at start, on {len(machine.gpus)} GPUs"
    journal.attempt(name, lambda: doctor(machine, "--device=cuda"))


def sanitize(machine: Machine, tool: str) -> str:
    if machine.emulated:
        raise NotRun(f"{SANITIZER} cannot watch the emulator")
    places = [SANITIZER, *(str(home / "bin" / SANITIZER) for home in nvidia_libraries.toolkits())]
    program = next(filter(None, map(shutil.which, places)), None)
    if program is None:
        raise NotRun(f"{SANITIZER} is neither on the path nor in a toolkit")
    log = Path(tempfile.mkdtemp()) / "log"
    log.touch()
    wrapper = [program, "--tool", tool, *SANITIZER_TOOLS[tool], "--target-processes", "all"]
    wrapper += ["--error-exitcode", "99", "--print-limit", "3", "--log-file", str(log)]
    failure = None
    try:
        doctor(machine, f"--device=cuda:{machine.gpus[0]['ordinal']}", wrapper=wrapper)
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
