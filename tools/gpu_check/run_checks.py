"""Checks Shoal on this machine's GPUs, measures it beside PyTorch, and writes a report.

`run results` checks that the results are right, and `run speed` measures. Each ends within its
budget. With neither word, both run, on one budget of twice the size.

Exit status: 0 if nothing failed or ran out of time, though parts may not have run; else 1.
"""

import argparse
import dataclasses
import json
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import bounded
import logs
import parts
import support
from machine import ARCHIVE, Machine, survey
from parts import COMMANDS, PARTS, Part
from report import Report
from results import FAILED, NOT_RUN, OUT_OF_TIME, Journal, Result, tail

# Of ten minutes, this leaves a minute and a half to unpack the archive and to pack the logs.
BUDGET_S = 510
# A part may take so many times its share, at the cost of later ones, which seldom need all theirs.
OVERDRAFT = 1.5
LOGS = "logs"  # The folder whose text files are kept.
# On a fresh machine, `import torch` can take over a minute, and so can loading NVIDIA's libraries.
PYTORCH_DEADLINE_S = 180
DOCTOR_DEADLINE_S = 90


def run_part(part: Part, machine: Machine, scratch: Path, seconds: float) -> list[Result]:
    """Runs the part in a process of its own, so that neither a hang nor a CUDA error spreads."""
    folder, temporary = scratch / LOGS / part.name, scratch / part.name
    folder.mkdir(parents=True)
    temporary.mkdir()
    settings, log = folder / "machine.json", folder / "part.log"
    journal = Journal(folder / "results.jsonl")
    settings.write_text(json.dumps(dataclasses.asdict(machine)))
    environment = ["env", f"TMPDIR={temporary}", f"XDG_CACHE_HOME={temporary}"]
    environment.append(f"{support.KEEP_VARIABLE}={folder}")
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


def logs_beside(report: Path) -> Path:
    return report.with_name(f"{report.stem}-logs.tar.gz")


def run(chosen: list[Part], budget: int, file: Path, scratch: Path, wishes: dict[str, Any]) -> int:
    end = time.monotonic() + budget
    deadlines = (min(seconds, budget / 2) for seconds in [PYTORCH_DEADLINE_S, DOCTOR_DEADLINE_S])
    machine, problems = survey(scratch / LOGS, *deadlines, **wishes)
    report = Report(machine, ["machine"] * bool(problems) + [part.name for part in chosen])
    print(report.heading(), flush=True)
    if problems:
        print(report.set("machine", problems, 0, on_gpu=False), flush=True)
    for index, part in enumerate(chosen):
        file.write_text(str(report))
        logs.pack(scratch / LOGS, logs_beside(file))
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
    print(f"{report.summary()}The report is {file}, and the logs are in {logs_beside(file)}")
    return int(report.counts()[FAILED] + report.counts()[OUT_OF_TIME] > 0)


def existing(text: str) -> str:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"there is no {text}")
    return str(Path(text).absolute())


def override(text: str) -> str:
    if "=" not in text or text.startswith("-"):
        raise argparse.ArgumentTypeError(f"{text} is not KEY=VALUE")
    return text


def make_parser() -> argparse.ArgumentParser:
    parser = support.command_line(__doc__, [part.name for part in PARTS])
    parser.prog = "run"
    add = parser.add_argument
    add("command", nargs="?", choices=COMMANDS)
    add("--list", action="store_true", help="name the parts")
    add("--budget", type=support.positive, metavar="SECONDS", help=f"default: {BUDGET_S} a command")
    add("--report", type=Path, help="default: gpu-check-COMMAND.txt, or gpu-check.txt")
    add("--no-pytorch", action="store_true", help="leave out all that needs PyTorch")
    several: dict[str, Any] = {"action": "append", "default": []}
    add("--set", type=override, metavar="KEY=VALUE", help="for benchmarks and SST-2", **several)
    add("--plugin", type=existing, metavar="FILE", help="a further plug-in to measure", **several)
    add("--bert", type=existing, metavar="FOLDER", help="a pretrained BERT to fine-tune")
    add("--sst2", type=existing, metavar="FOLDER", help="holds SST-2's train.tsv and dev.tsv")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    commands = {
        name: [part for part in its_parts if part.name in options.only]
        for name, its_parts in COMMANDS.items()
        if options.command in (None, name)
    }
    chosen = [part for its_parts in commands.values() for part in its_parts]
    if not chosen:
        parser.error(f"--only names no part of `{options.command}`; see --list")
    if options.list:
        for name, its_parts in commands.items():
            print(*(f"{name:<9}{part.name:<14}{part.about}" for part in its_parts), sep="\n")
        return 0
    if bool(options.bert) != bool(options.sst2):
        parser.error("--bert and --sst2 go together")
    plugins = [*map(str, sorted(ARCHIVE.glob("plugins/*"))), *options.plugin]
    if len({Path(path).name for path in plugins}) < len(plugins):
        parser.error("the report names plug-ins by their files, and two have the same name")
    wishes = {"skips_pytorch": options.no_pytorch, "plugins": plugins, "keys": options.set}
    wishes |= {"bert": options.bert or "", "sst2": options.sst2 or ""}
    budget = options.budget or BUDGET_S * sum(map(bool, commands.values()))
    suffix = f"-{options.command}" if options.command else ""
    file = options.report or Path(f"gpu-check{suffix}.txt")
    try:
        file.write_text("Shoal's GPU check was stopped before its first part.\n")
    except OSError as error:
        parser.error(f"cannot write the report {file}: {error.strerror}")

    # A signal raises an exception, so that the part under way is ended too.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        (Path(scratch) / LOGS).mkdir()
        try:
            return run(chosen, budget, file, Path(scratch), wishes)
        finally:
            logs.pack(Path(scratch) / LOGS, logs_beside(file))


if __name__ == "__main__":
    sys.exit(main())
