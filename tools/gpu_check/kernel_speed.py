"""The kernel benchmark of `shoal doctor`, with a column for each plug-in."""

import functools
from typing import Any

import doctor_checks
from machine import WITHHELD, Machine
from results import MEASURED, PASSED, Failure, Journal

Timing = dict[str, Any]  # One of the `timings` of `shoal doctor --benchmark --json`.


def describe(timing: Timing) -> str:
    if "failure" in timing:
        return "failed"
    flops = timing["flops_per_second"]
    rate = (
        f"{flops / 1e12:.1f} TFLOP/s" if flops else f"{timing['bytes_per_second'] / 1e9:.0f} GB/s"
    )
    return f"{timing['seconds'] * 1e6:.1f} us, {rate}"


def table(columns: dict[str, list[Timing]]) -> str:
    """A row for each operation. Every column has the same operations."""
    rows = [["", *columns]]
    for timings in zip(*columns.values(), strict=True):
        rows.append([timings[0]["name"], *map(describe, timings)])
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )


def kernels(machine: Machine, journal: Journal) -> None:
    device = f"--device=cuda:{machine.gpus[0]['ordinal']}"
    columns = {}

    def measure(name: str, variant: Machine) -> str:
        report, trouble = doctor_checks.ask_doctor(variant, device, "--benchmark")
        if "benchmark" not in report:
            raise Failure(trouble)
        timings = columns[name] = report["benchmark"]["timings"]
        if failures := [f"{t['name']}: {t['failure']}" for t in timings if "failure" in t]:
            raise Failure("\n".join(failures))
        return f"{len(timings)} operations in {report['benchmark']['precision']}"

    for name, variant in machine.variants().items():
        if variant is not machine:
            flags = [device, "--case=cuda:", f"--precision={machine.fastest_precision}"]
            check = functools.partial(doctor_checks.doctor, variant, *flags)
            journal.attempt(f"the short check with {name}", check)
        journal.attempt(
            f"every operation runs with {name}", functools.partial(measure, name, variant)
        )
        if columns:
            figures = (PASSED, WITHHELD) if machine.emulated else (MEASURED, table(columns))
            journal.add(figures[0], "one call of each operation", figures[1])
