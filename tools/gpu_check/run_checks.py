"""Checks Shoal on this machine's GPUs, measures it beside PyTorch, and writes one report.

--only runs the parts that it names, and --budget is the seconds of the whole run.

Exit status: 0 if nothing failed or ran out of time, though parts may not have run; else 1.
"""

import dataclasses
import json
import signal
import sys
import tempfile
import time
from pathlib import Path

import bounded
import parts
import support
from machine import Machine, survey
from parts import PARTS, Part
from report import Report
from results import FAILED, NOT_RUN, OUT_OF_TIME, Journal, Result, tail

# The budget leaves room under eight minutes to unpack the archive and to end the last part.
BUDGET_S = 460
# A part may take so many times its share, at the cost of later ones, which seldom need all theirs.
OVERDRAFT = 1.5
QUESTION_DEADLINE_S = 60


def run_part(part: Part, machine: Machine, scratch: Path, seconds: float) -> list[Result]:
    """Runs the part in a process of its own, so that neither a hang nor a CUDA error spreads."""
    folder = scratch / part.name
    folder.mkdir()
    settings, journal, log = folder / "machine.json", Journal(folder / "results"), folder / "log"
    settings.write_text(json.dumps(dataclasses.asdict(machine)))
    environment = ["env", f"TMPDIR={folder}", f"XDG_CACHE_HOME={folder}"]
    command = [sys.executable, "-B", parts.__file__, part.name, str(settings), str(journal.path)]
    status = bounded.run([*environment, *command], seconds, log)

    results = journal.read()
    if status == 0:
        return results
    if not results or results[-1].status != OUT_OF_TIME:
        results.append(Result(OUT_OF_TIME, "the rest"))
    if status is None:
        why = f"ended at the part's deadline of {seconds:.0f} s; see --only and --budget"
    else:
        results[-1].status = FAILED
        output = tail(log.read_text(errors="replace"))
        why = f"the part's process ended with status {status}\n{output}"
    results[-1].detail = f"{why}\nThe part's later checks, if any, did not run."
    return results


def run(chosen: list[Part], budget: int, file: Path, scratch: Path) -> int:
    end = time.monotonic() + budget
    machine, problems = survey(scratch, min(QUESTION_DEADLINE_S, budget / 2))
    report = Report(machine, ["machine"] * bool(problems) + [part.name for part in chosen])
    print(report.heading(), flush=True)
    if problems:
        print(report.set("machine", problems, 0, on_gpu=False), flush=True)
    for index, part in enumerate(chosen):
        file.write_text(str(report))
        began, seconds = time.monotonic(), 0.0
        if obstacle := part.obstacle(machine):
            results = [Result(NOT_RUN, part.about, obstacle)]
        elif began >= end:
            results = [Result(OUT_OF_TIME, part.about, "the budget was spent before it began")]
        else:
            shares = sum(later.share for later in chosen[index:] if not later.obstacle(machine))
            allowed = (end - began) * min(1, OVERDRAFT * part.share / shares)
            results = run_part(part, machine, scratch, allowed)
            seconds = time.monotonic() - began
        print(report.set(part.name, results, seconds, on_gpu=part.name != "cpu"), flush=True)
    file.write_text(str(report))
    print(f"{report.summary()}The report is {file}")
    return int(report.counts()[FAILED] + report.counts()[OUT_OF_TIME] > 0)


def main() -> int:
    parser = support.command_line(__doc__, [part.name for part in PARTS], budget=BUDGET_S)
    parser.prog = "run"
    parser.add_argument("--list", action="store_true", help="name the parts")
    parser.add_argument("--report", type=Path, default="gpu-check.txt", help="default: %(default)s")
    options = parser.parse_args()
    if options.list:
        print(*(f"{part.name:<13}{part.about}" for part in PARTS), sep="\n")
        return 0
    try:
        options.report.write_text("Shoal's GPU check was stopped before its first part.\n")
    except OSError as error:
        parser.error(f"cannot write the report {options.report}: {error.strerror}")

    # A signal raises an exception, so that the part under way is ended too.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        chosen = [part for part in PARTS if part.name in options.only]
        return run(chosen, options.budget, options.report, Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
