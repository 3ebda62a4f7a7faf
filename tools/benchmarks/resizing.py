"""How long BERT-base's training pauses as it goes from 1 server to 4, to 2 and back to 1.

"$(tools/environment)/bin/python" tools/benchmarks/resizing.py [--repeats N] [KEY=VALUE ...]

A pause is how much longer than a usual step the worst step around the change takes, so it counts
the first pulls and sums on the new servers too. The peer is a stop and a resume of the same job.
"""

import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import support
from support import Job, spread

SERVERS = [4, 2, 1]
BATCH_SIZE = 8
STEPS_BEFORE = 3
STEPS_AFTER = 3
RESTART = "stop and resume"


def pause_of(job: Job, change: Callable[[], object]) -> float:
    """Makes the change, which returns once it is under way or done, and waits for a few steps."""
    job.wait_for_steps(support.count_steps(job.run_dir) + STEPS_BEFORE)
    before = job.metrics()
    usual = statistics.median(step["seconds"] for step in before[-STEPS_BEFORE:])
    change()
    job.wait_for_steps(support.count_steps(job.run_dir) + STEPS_AFTER)
    return max(step["seconds"] for step in job.metrics()[len(before) :]) - usual


def scale(shoal: Path, job: Job, servers: int) -> None:
    said = f"now on {servers} shard"
    times = job.output().count(said)
    support.output_of(shoal, "scale", job.run_dir, f"--servers={servers}")
    job.wait_until(lambda: job.output().count(said) > times)


def restart(job: Job) -> None:
    job.process.terminate()
    job.process.wait(support.DEADLINE_S)
    job.start()


def main() -> None:
    parser = support.command_line(__doc__, repeats=3)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    shoal = support.install()
    config = support.random_text_job({}, BATCH_SIZE)
    config["checkpoint"] = {"every_seconds": support.DEADLINE_S, "keep": 1}
    config["cluster"] = {"servers": 1, "workers": 1, "device": "cpu"}
    pauses: dict[str, list[float]] = {}
    began = time.monotonic()
    with Job(shoal, config, arguments.overrides) as job:
        job.wait_for_steps(2)
        for _ in range(arguments.repeats):
            for before, after in zip([1, *SERVERS], SERVERS, strict=False):
                pause = pause_of(job, partial(scale, shoal, job, after))
                pauses.setdefault(f"{before} to {after}", []).append(pause)
        moves = [float(seconds) for seconds in re.findall(r"a pause of ([\d.]+) s", job.output())]
        restarted = pause_of(job, partial(restart, job))
        steps = job.metrics()
        job.kill()
    if [step["step"] for step in steps] != list(range(1, len(steps) + 1)):
        raise SystemExit("a step is missing, or was applied twice")
    if "replaying" in job.output():
        raise SystemExit(job.output())
    usual = statistics.median(step["seconds"] for step in steps[1:])
    print(f"{len(steps)} steps in {time.monotonic() - began:.0f} s; a usual one: {usual:.2f} s")
    for index, (name, seconds) in enumerate(pauses.items()):
        print(
            f"  {name}: a pause of {spread(seconds, 2)} s, of which the move "
            f"{spread(moves[index :: len(pauses)], 1)} s; "
            f"{statistics.median(seconds) / restarted:.2f} times that of a {RESTART}"
        )
    print(f"  {RESTART}: a pause of {restarted:.2f} s")


if __name__ == "__main__":
    main()
