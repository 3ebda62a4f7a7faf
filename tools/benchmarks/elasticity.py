"""What faults, safety and equal bits cost, each against the undisturbed job in the same run.

"$(tools/environment)/bin/python" tools/benchmarks/elasticity.py [--only PART ...]
"""

import contextlib
import os
import signal
import statistics
import subprocess
import time
from pathlib import Path

import support
from support import Config, Job, output_of, random_text_job, spread

# A step of this model is mostly compute, as in any job that gains from more workers.
SIZES = {
    "vocab_size": 1000,
    "hidden_size": 128,
    "num_attention_heads": 2,
    "intermediate_size": 512,
    "num_hidden_layers": 4,
}
BATCH_SIZE = 128
REPEATS = 5
WINDOW_S = 10


def small_job(**cluster: object) -> Config:
    return random_text_job(SIZES, BATCH_SIZE, batches=50) | {"cluster": cluster}


def watch(job: Job, seconds: float) -> list[float]:
    """How long each step takes that ends in the next `seconds`."""
    began = time.time()
    time.sleep(seconds)
    return [step["seconds"] for step in job.metrics() if step["time"] > began]


def slowed_tenfold(pid: int) -> contextlib.AbstractContextManager[None]:
    """Lets the process run for 2 ms of every 20."""

    def pause() -> None:
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.018)
        os.kill(pid, signal.SIGCONT)

    return support.repeating(pause, 0.002)


def scale(shoal: Path, job: Job, workers: int) -> None:
    command = [str(shoal), "scale", str(job.run_dir), f"--workers={workers}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=support.DEADLINE_S)


def kill(shoal: Path) -> None:
    """kill -9 of one of two workers"""
    usual, delays = [], []
    with Job(shoal, small_job(workers=2)) as job:
        for _ in range(2 * REPEATS):
            job.warm_up(workers=2)
            usual.append(statistics.median(watch(job, 1)))
            os.kill(job.pids("workers")[0], signal.SIGKILL)
            # The step under way may have had the worker's push already, so take the worse of two.
            delays.append(max(watch(job, 2)[:2]))
    print(f"  a usual step: {spread(usual, 3)} s; the step of the kill: {spread(delays, 3)} s")


def join(shoal: Path) -> None:
    """a second worker joins, on a core of its own"""
    usual, joining = [], []
    with Job(shoal, small_job(workers=2)) as job:
        for _ in range(REPEATS):
            job.warm_up(workers=2)
            scale(shoal, job, 1)
            job.warm_up(workers=1)
            usual.append(max(watch(job, 2)))
            scale(shoal, job, 2)
            joining.append(max(watch(job, 2)))
    print(f"  the longest step alone: {spread(usual, 3)} s; in the join: {spread(joining, 3)} s")


def straggler(shoal: Path) -> None:
    """one of three workers slowed tenfold, against the other two alone"""
    ratios = []
    with Job(shoal, small_job(workers=2)) as job:
        for _ in range(REPEATS):
            job.warm_up(workers=2)
            pair = job.pids("workers")
            alone = statistics.mean(watch(job, WINDOW_S))
            scale(shoal, job, 3)
            job.warm_up(workers=3)
            (third,) = set(job.pids("workers")) - set(pair)
            # Timing begins with the slowdown, so that the time to notice it counts too.
            with slowed_tenfold(third):
                ratios.append(alone / statistics.mean(watch(job, WINDOW_S)))
            scale(shoal, job, 2)
    print(f"  rate with the straggler / rate without: {spread(ratios, 2)}")


def options(shoal: Path) -> None:
    """the rate with each option, against plain sync; 2 servers and 2 workers"""
    plain = small_job(servers=2, workers=2, device="cpu")
    variants = {
        "plain": plain,
        "deterministic": plain | {"train": plain["train"] | {"deterministic": True}},
        "replicas: 2": plain | {"cluster": plain["cluster"] | {"replicas": 2}},
        "async": plain | {"cluster": plain["cluster"] | {"mode": "async"}},
    }
    configs = map(support.write_config, variants.values())
    points = support.sweep(shoal, *configs, "--warm-up=30", "--steps=100")
    for name, point in zip(variants, points, strict=True):
        print("  {}: {median:.2f} ({min:.2f} to {max:.2f})".format(name, **point["speed_up"]))


def pin(pid: int, core: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), {core})


def checkpoint(shoal: Path) -> None:
    """checkpoints of BERT-base, at batch 32; 1 server and 1 worker that share all cores"""
    time_checkpoints(shoal, apart=False)


def checkpoint_long(shoal: Path) -> None:
    """the same at batch 64, whose steps take twice as long"""
    time_checkpoints(shoal, apart=False, batch_size=64)


def checkpoint_apart(shoal: Path) -> None:
    """the same at batch 32, with the server on one core and the worker on another"""
    time_checkpoints(shoal, apart=True)


def time_checkpoints(shoal: Path, *, apart: bool, batch_size: int = 32) -> None:
    interval, count = 7, 4
    config = random_text_job({}, batch_size)
    config["train"]["max_steps"] = interval * (count + 1) - 1
    config["checkpoint"] = {"every_steps": interval, "keep": 1}
    config["cluster"] = {"workers": 0 if apart else 1}
    with Job(shoal, config) as job:
        if apart:
            first, *_, last = sorted(os.sched_getaffinity(0))
            job.wait_until(lambda: job.pids("servers"))
            pin(job.pids("servers")[0], first)
            output_of("taskset", "-c", str(last), shoal, "worker", f"--join={job.run_dir}")
        # seconds[i] is how long step i + 2 took.
        seconds = [step["seconds"] for step in job.finish(warm_up=1)]
    usual = statistics.median(seconds)
    after = [seconds[step - 1 : step + 2] for step in range(interval, len(seconds), interval)]
    print(f"  a usual step: {usual:.2f} s")
    print(f"  the worst step after one: {spread([max(s) - usual for s in after], 2)} s more")
    print(f"  that step / a usual one: {spread([max(s) / usual for s in after], 2)}")
    print(
        f"  the three after one together: {spread([sum(s) - 3 * usual for s in after], 2)} s more"
    )


def bytes_moved(pid: int) -> int:
    """The bytes that a process has read from and written to disks."""
    fields = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(fields["read_bytes"]) + int(fields["write_bytes"])


def checkpoint_parts(shoal: Path) -> None:
    """the megabytes that each of 4 servers moves for a checkpoint of BERT-base, the first first"""
    config = random_text_job({}, 8)
    config["checkpoint"] = {"every_steps": 2, "keep": 1}
    config["cluster"] = {"servers": 4, "workers": 1}
    with Job(shoal, config) as job:

        def show(title: str) -> None:
            moved = ", ".join(f"{bytes_moved(pid) / 1e6:.1f}" for pid in job.pids("servers"))
            print(f"  {title}: {moved}")

        job.wait_for_steps(1)
        (worker,) = job.pids("workers")
        job.wait_for_steps(2)
        os.kill(worker, signal.SIGSTOP)
        job.wait_until((job.run_dir / "checkpoints/step-2").exists)
        show("to save it")
        job.kill()
        job.start()
        resumed = time.time()
        job.wait_until(lambda: job.metrics()[-1]["time"] > resumed)
        show("to resume from it")


if __name__ == "__main__":
    support.run_parts(
        __doc__,
        [
            kill,
            join,
            straggler,
            options,
            checkpoint,
            checkpoint_long,
            checkpoint_apart,
            checkpoint_parts,
        ],
    )
