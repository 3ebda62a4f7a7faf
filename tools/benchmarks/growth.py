"""Whether a server's memory grows with the workers or with the steps of a sync job.

"$(tools/environment)/bin/python" tools/benchmarks/growth.py [--only PART ...]
"""

import time
from pathlib import Path

from support import Job, memory_peaks, random_text_job, run_parts

TINY = {
    "vocab_size": 100,
    "hidden_size": 8,
    "num_attention_heads": 1,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "max_position_embeddings": 16,
}
# WIDE has chunks of full size, with which a worker has the most bytes under way.
WIDE = TINY | {"vocab_size": 100_000, "hidden_size": 64}
LONG_RUN = 100_000


def megabytes(job: Job, seconds: float) -> str:
    """Each server's highest use of memory in the next seconds."""
    with memory_peaks(lambda: job.pids("servers"), 0.01) as peaks:
        time.sleep(seconds)
    return ", ".join(f"{peak / 1e6:.1f}" for peak in peaks.values()) + " MB"


def workers(shoal: Path) -> None:
    """each server's peak, with 4 and with 64 workers"""
    for name, sizes, servers in (("tiny", TINY, 8), ("6.4 M parameters", WIDE, 2)):
        for count in (4, 64):
            config = random_text_job(sizes, 1024)
            config["cluster"] = {"servers": servers, "workers": count, "worker_timeout_s": 60}
            with Job(shoal, config) as job:
                job.warm_up(count, steps=10)
                most = max(line["workers"] for line in job.metrics())
                print(f"  {name}, {count} workers ({most} in a step): {megabytes(job, 5)}")


def steps(shoal: Path) -> None:
    """each server's resident memory during a long run with checkpoints"""
    config = random_text_job(TINY, 2, batches=100)
    config |= {"cluster": {"servers": 2}, "checkpoint": {"every_steps": 5000}}
    with Job(shoal, config) as job:
        for step in (LONG_RUN // 10, LONG_RUN // 2, LONG_RUN):
            job.wait_until((job.run_dir / f"checkpoints/step-{step}").exists)
            print(f"  step {step:,}: {megabytes(job, 1)}", flush=True)


if __name__ == "__main__":
    run_parts(__doc__, [workers, steps])
