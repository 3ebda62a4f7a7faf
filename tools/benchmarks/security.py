"""What each cluster.security costs: the exchange of exchange.py over TCP in fp32, against `none`.

"$(tools/environment pytorch)/bin/python" tools/benchmarks/security.py
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from exchange import run_shoal
from support import ROOT, build, build_shoal, describe_machine, positive, ratios, spread

CHOICES = ("none", "token", "encrypted")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    defaults = {"--parameters": 20_000_000, "--warm-up": 4, "--steps": 6, "--repeats": 5}
    for flag, default in defaults.items():
        parser.add_argument(flag, type=positive, default=default, help="(default: %(default)s)")
    options = parser.parse_args()
    seconds: dict[str, list[float]] = {choice: [] for choice in CHOICES}
    with tempfile.TemporaryDirectory() as folder:
        shoal = build_shoal(Path(folder))
        build("//tools/benchmarks:exchange_worker")
        shutil.copy(ROOT / "bazel-bin/tools/benchmarks/exchange_worker", shoal.parent)
        print(f"{describe_machine(shoal)}; {options.parameters:,} parameters", flush=True)
        for _ in range(options.repeats):
            for choice in CHOICES:
                cluster = {"transport": "tcp", "wire": "fp32", "security": choice}
                seconds[choice].append(run_shoal(shoal, cluster, options)[0])
    for choice, values in seconds.items():
        rate = spread(ratios(seconds["none"], values), 2)
        print(f"{choice}: {spread(values, 3)} s a step; its rate / none's: {rate}")


if __name__ == "__main__":
    main()
