"""Peak resident memory of each server in a sync job the size of BERT-base, with checkpoints.

  "$(tools/environment)/bin/python" tools/benchmarks/server_memory.py

The bound is 24 bytes a parameter of the server's share, plus 100 MB. Exits with 1 if any server
passes it. A worker's gradient that a server reads in shared memory counts as the worker's. The job
needs about 6 GB of memory.
"""

import argparse
import sys
from pathlib import Path

from support import Job, command_line, install, memory_peaks, positive, random_text_job, spread

BYTES_PER_PARAMETER = 24
ALLOWANCE_BYTES = 100e6
BATCH_SIZE = 8
PAUSE_S = 0.005


def within_bound(shoal: Path, servers: int, options: argparse.Namespace) -> bool:
    config = random_text_job({}, BATCH_SIZE)
    config["data"]["eval"] = config["data"]["train"]
    config["train"] |= {"max_steps": options.steps, "eval_every_steps": options.steps}
    config["checkpoint"] = {"every_steps": 3, "keep": 1}
    config["cluster"] = {"servers": servers, "workers": options.workers}
    repeats = []
    for _ in range(options.repeats):
        with Job(shoal, config) as job, memory_peaks(lambda: job.pids("servers"), PAUSE_S) as seen:
            job.finish()
            share = job.read("summary.json")["parameters"] / servers
        if len(seen) != servers or not all(seen.values()):
            raise SystemExit("could not read every server's memory")
        repeats.append(seen.values())
    bound = BYTES_PER_PARAMETER * share + ALLOWANCE_BYTES
    print(f"cluster.servers={servers}: {share:,.0f} parameters each, bound {bound / 1e6:.0f} MB")
    for index, peaks in enumerate(zip(*repeats, strict=True)):
        print(
            f"  server {index}: {spread([peak / 1e6 for peak in peaks], 0)} MB; at worst "
            f"{max(peaks) / share:.1f} bytes a parameter, {max(peaks) / bound:.2f} of the bound"
        )
    return bool(max(map(max, repeats)) <= bound)


if __name__ == "__main__":
    parser = command_line(__doc__, workers=2, steps=6, repeats=3)
    parser.add_argument("--servers", type=positive, nargs="+", default=[1, 2], help="default: 1 2")
    options, shoal = parser.parse_args(), install()
    verdicts = [within_bound(shoal, servers, options) for servers in options.servers]
    sys.exit(0 if all(verdicts) else 1)
