"""Fine-tunes distilgpt2 on two workers: with Trainer on DDP, with torchft, and with Shoal.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/trainer.py

The scenarios are `well`, with no fault; `kills`, in which one worker is killed again and again; and
`slow`, in which it has half of its cores' time. `tuned` is DDP with glibc's allocator set as Shoal
sets it, and `tcp` is Shoal without shared memory. --only takes systems, scenarios or both. `kills`
brings `well` with it, because its shares are of that rate.
tools/benchmarks/README.md has the method.
"""

import argparse
import contextlib
import functools
import math
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import support
import torch
import transformers
from support import Run, print_table
from trainer_jobs import TrainerJob
from trainer_journal import (
    FAULTY_SLOT,
    WORKERS,
    Step,
    Work,
    cores_of,
    describe_restarts,
    lost_and_repeated,
    of_kind,
    seconds_down,
)

MODEL = "distilbert/distilgpt2"
SYSTEMS = {
    "ddp": "DDP",
    "tuned": "tuned DDP",
    "shoal": "Shoal",
    "tcp": "Shoal over TCP",
    "torchft": "torchft",
}
# The systems that a scenario runs unless --only names some. To save time, that is not all of them.
SCENARIOS = {
    "well": list(SYSTEMS),
    "kills": ["tuned", "shoal", "torchft"],
    "slow": ["ddp", "tuned", "shoal", "torchft"],
}
DDP_SYSTEMS = ["ddp", "tuned"]


def prepare(options: argparse.Namespace) -> Work:
    """Saves the model and the shuffled rows of the text, so that no worker needs the hub."""
    work = Work(str(support.new_folder()), options.micro_batch_size, options.micro_batches)
    torch.manual_seed(0)
    text = "\n".join(file.read_text() for file in options.text)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokens = torch.tensor(tokenizer(text, verbose=False)["input_ids"])
    if len(tokens) < options.length:
        raise SystemExit(f"the text has {len(tokens)} tokens, and a row needs {options.length}")
    rows = tokens.unfold(0, options.length, options.length)
    torch.save(rows[torch.randperm(len(rows))], work.rows_file)
    if options.tiny:
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=8, n_head=1))
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    model.save_pretrained(work.inputs)
    return work


def start(job: TrainerJob, system: str, scenario: str, options: argparse.Namespace) -> None:
    restarts = options.kills if scenario == "kills" else 0
    if system in DDP_SYSTEMS:
        job.start_ddp(restarts, options.save_steps if restarts else None, tuned=system == "tuned")
    elif system == "torchft":
        printed = support.output_of(support.ROOT / "tools/environment", "torchft")
        job.start_torchft(Path(printed.splitlines()[-1]), restarts)
    else:
        transport = ["cluster.transport=tcp"] if system == "tcp" else []
        job.start_shoal(options.shoal, [*transport, *options.set])


@contextlib.contextmanager
def at_half_speed() -> Iterator[None]:
    """Runs a busy loop on each of the faulty worker's cores, which so are never idle."""
    with contextlib.ExitStack() as stack:
        for core in cores_of(FAULTY_SLOT):
            # The loop ends by itself if this process is killed.
            loop = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10_000))"
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", loop]))
            stack.callback(process.kill)
            os.sched_setaffinity(process.pid, {core})
        yield


def are_both_ready(job: TrainerJob) -> bool:
    """Slots are counted, because `shoal run` first runs the script once for its settings."""
    return len({event["slot"] for event in of_kind("ready", job.journal.read())}) == WORKERS


def warm_up(job: TrainerJob, count: int) -> Step:
    """Waits until both workers have shared `count` steps, and returns the latest step."""
    job.wait_for(
        "the warm-up's end", lambda: sum(s.workers == WORKERS for s in job.steps()) >= count
    )
    return job.steps()[-1]


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.time()))


def kill_faulty_worker(job: TrainerJob) -> None:
    def living() -> list[int]:
        starts = [
            each for each in of_kind("start", job.journal.read()) if each["slot"] == FAULTY_SLOT
        ]
        return [each["pid"] for each in starts[-1:] if support.is_running(each["pid"])]

    job.wait_for("a restart of the killed worker", living)
    for pid in living():
        job.journal.write("kill", FAULTY_SLOT, pid)
        os.kill(pid, signal.SIGKILL)


def steps_until(job: TrainerJob, first: Step, moment: float) -> list[Step]:
    """The steps after `first`. The last is the job's furthest, and ended soon after `moment`."""

    def timed() -> list[Step]:
        return [step for step in job.steps() if step.number > first.number]

    sleep_until(moment)
    job.wait_for("the last timed step", lambda: any(step.time >= moment for step in timed()[-1:]))
    return timed()


def figures(job: TrainerJob, first: Step, steps: list[Step], *, ddp: bool) -> Run:
    began, ended = first.time, steps[-1].time
    events = [event for event in job.journal.read() if began < event["time"] <= ended]
    passes = of_kind("pass", events)
    # torchrun answers the death of one of DDP's ranks by restarting them all.
    if len(of_kind("start", events)) > len(of_kind("kill", events)) * (WORKERS if ddp else 1):
        raise job.failure("a worker was replaced, though it had not been killed")
    applied = sum(step.applied for step in steps)
    lost, repeated = lost_and_repeated(steps, job.work)
    forward_seconds = [
        statistics.median(
            [each["seconds"] for each in passes if each["slot"] == slot] or [math.nan]
        )
        for slot in (FAULTY_SLOT, 1 - FAULTY_SLOT)
    ]
    return {
        "samples_per_second": applied / (ended - began),
        "step_seconds": (ended - began) / len(steps),
        "steps": len(steps),
        "slowdown": forward_seconds[0] / forward_seconds[1],
        "living_workers": WORKERS - seconds_down(events, ended) / (ended - began),
        "restarts": describe_restarts(events, steps),
        "lost": lost,
        "repeated": repeated,
        "in_vain": sum(len(each["samples"]) for each in passes) - applied,
    }


def measure(
    system: str, scenario: str, work: Work, options: argparse.Namespace, well: list[Run]
) -> Run:
    """One run. `well` holds this system's runs without a fault, which `kills` needs."""
    with TrainerJob(work) as job:
        start(job, system, scenario, options)
        job.wait_for("both workers' start", lambda: are_both_ready(job))
        with at_half_speed() if scenario == "slow" else contextlib.nullcontext():
            first = warm_up(job, options.warm_up)
            seconds = options.seconds
            if scenario == "kills":
                seconds = options.kills * options.kill_every
                # A kill at the very start of a step would destroy no work.
                half_step = statistics.median(run["step_seconds"] for run in well) / 2
                for kill in range(options.kills):
                    sleep_until(first.time + half_step + kill * options.kill_every)
                    kill_faulty_worker(job)
                seconds += half_step
            steps = steps_until(job, first, first.time + seconds)
        run = figures(job, first, steps, ddp=system in DDP_SYSTEMS)
    if scenario != "well" and well:
        healthy = statistics.median(each["samples_per_second"] for each in well)
        run["share_of_healthy"] = run["samples_per_second"] / healthy
        run["share_of_living"] = run["share_of_healthy"] * WORKERS / run["living_workers"]
    return run


def report(scenario: str, runs: dict[str, list[Run]]) -> None:
    table = functools.partial(print_table, runs=runs)
    over = [SYSTEMS[system] for system in DDP_SYSTEMS if SYSTEMS[system] in runs]
    print(f"\nScenario `{scenario}`")
    table("Samples a second", figure="samples_per_second", over=over)
    table("Seconds a step", figure="step_seconds")
    table("Timed steps", figure="steps")
    if any("share_of_healthy" in own[0] for own in runs.values()):
        table("Share of the system's own rate when all is well", figure="share_of_healthy")
    if scenario == "slow":
        table("The slow worker's forward pass over the other's", figure="slowdown")
    if scenario == "kills":
        table("Living workers, on average", figure="living_workers")
        table("Share of what the living workers could do", figure="share_of_living")
        table("Samples lost", figure="lost")
        table("Samples applied twice", figure="repeated")
        table("Samples computed in vain", figure="in_vain")
        print("Seconds from each kill, for the worker's replacement:")
        for name, own in runs.items():
            for line in (line for run in own for line in run["restarts"]):
                print(f"  {name}: {line}", flush=True)


def plan(names: Sequence[str]) -> dict[str, list[str]]:
    """The systems to run in each scenario, if --only has `names`."""
    systems = [system for system in SYSTEMS if system in names]
    chosen = {*names, "well"} if "kills" in names else {*names}
    scenarios = [scenario for scenario in SCENARIOS if scenario in chosen] or list(SCENARIOS)
    return {scenario: systems or SCENARIOS[scenario] for scenario in scenarios}


def parse_options() -> argparse.Namespace:
    counts = {"length": 128, "micro_batch_size": 1, "micro_batches": 6, "warm_up": 2, "seconds": 20}
    counts |= {"kills": 3, "kill_every": 30, "save_steps": 1, "repeats": 1}
    parser = support.command_line(__doc__, [*SYSTEMS, *SCENARIOS], **counts)
    parser.set_defaults(only=[])
    add = parser.add_argument
    manual = sorted(support.ROOT.glob("docs/*.md"))
    add("--text", nargs="+", type=Path, default=manual, help="(default: Shoal's manual)")
    add("--tiny", action="store_true", help="a tiny random model, to try the benchmark itself")
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="overrides of Shoal's config")
    options = parser.parse_args()
    if options.micro_batches % WORKERS:
        parser.error(f"--micro-batches must be a multiple of {WORKERS}, for DDP to share them")
    if support.cores() % WORKERS:
        parser.error(f"the cores must be a multiple of {WORKERS}; choose some with taskset")
    options.plan = plan(options.only)
    return options


def main() -> None:
    options = parse_options()
    if options.shoal or not any({"shoal", "tcp"} & {*each} for each in options.plan.values()):
        print(support.describe_host())
        options.shoal = options.shoal and options.shoal.absolute()
    else:
        options.shoal = support.install("//tools:python")
    work = prepare(options)
    print(
        f"PyTorch {torch.__version__}, transformers {transformers.__version__}; "
        f"{'a tiny model' if options.tiny else MODEL}; a step has {work.micro_batches} "
        f"micro-batches of {work.micro_batch_size} by {options.length} tokens",
        flush=True,
    )
    well: dict[str, list[Run]] = {}
    for scenario, systems in options.plan.items():
        contenders = {
            name: functools.partial(measure, system, scenario, work, options, well.get(name, []))
            for system, name in SYSTEMS.items()
            if system in systems
        }
        runs = support.alternate(options.repeats, contenders)
        report(scenario, runs)
        if scenario == "well":
            well = runs


if __name__ == "__main__":
    main()
