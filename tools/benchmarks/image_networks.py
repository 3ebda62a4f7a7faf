"""Samples a second and peak memory of the image networks, against channels-last PyTorch.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/image_networks.py

Both train in fp32 with SGD and momentum, alternating on the same cores. Shoal's figures are those
of `shoal bench`: they include its server, and enlarging each image from 32x32.
"""

import argparse
from pathlib import Path

from support import LR, alternate, bench, command_line, install, print_table, pytorch

NETWORKS = ["mobilenet_v2", "resnet50", "resnet101", "resnet101_v2"]


def compare(shoal: Path, network: str, options: argparse.Namespace) -> None:
    config = {
        "model": {"type": network},
        "data": {"image_size": options.size},
        "train": dict.fromkeys(["global_batch_size", "micro_batch_size"], options.batch_size),
        "optimizer": {"type": "sgd", "lr": LR, "momentum": 0.9, "weight_decay": 5e-4},
        "cluster": {"device": "cpu"},
    }
    peer = {name: getattr(options, name) for name in ("batch_size", "size", "warm_up", "steps")}
    contenders = {
        "Shoal": lambda: bench(shoal, config, options.warm_up, options.steps, "--synthetic"),
        "PyTorch": lambda: pytorch(
            "train", work="image_network", network=network, sgd=True, **peer
        ),
    }
    runs = alternate(options.repeats, contenders)
    print_table(f"{network}, samples a second", runs, "samples_per_second", over=["PyTorch"])
    print_table(f"{network}, peak GB", runs, "peak_memory_bytes", 1e9, over=["PyTorch"])


if __name__ == "__main__":
    parser = command_line(__doc__, NETWORKS, batch_size=32, size=224, warm_up=1, steps=2, repeats=3)
    options, shoal = parser.parse_args(), install()
    for network in options.only:
        compare(shoal, network, options)
