"""Samples a second and peak memory of the image networks, against channels-last PyTorch.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/image_networks.py

Both train in fp32 with SGD and momentum, alternating on the same cores. Shoal's figures are those
of `shoal bench`: they include its server, and enlarging each image from 32x32.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pytorch_peer
from support import bench, build_shoal, describe_machine, positive, ratios, spread

NETWORKS = ["mobilenet_v2", "resnet50", "resnet101", "resnet101_v2"]


def compare(shoal: Path, config: Path, network: str, options: argparse.Namespace) -> None:
    job = {
        "model": {"type": network},
        "data": {"image_size": options.size},
        "train": dict.fromkeys(["global_batch_size", "micro_batch_size"], options.batch_size),
        "optimizer": {"type": "sgd", "lr": pytorch_peer.LR, "momentum": 0.9, "weight_decay": 5e-4},
        "cluster": {"device": "cpu"},
    }
    config.write_text(json.dumps(job))
    shape = {name: getattr(options, name) for name in ("batch_size", "size", "warm_up", "steps")}
    ours, theirs = [], []
    for _ in range(options.repeats):
        point = bench(shoal, config, options.warm_up, options.steps, "--synthetic")
        ours.append([point[name]["median"] for name in ("samples_per_second", "peak_memory_bytes")])
        theirs.append(pytorch_peer.measure(pytorch_peer.train_images, network=network, **shape))
    for column, (title, unit) in enumerate([("samples/s", 1), ("GB", 1e9)]):
        a, b = ([run[column] / unit for run in runs] for runs in (ours, theirs))
        figures = f"Shoal {spread(a, 2)}, PyTorch {spread(b, 2)}, ratio {spread(ratios(a, b), 2)}"
        print(f"{network}, {title}: {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=NETWORKS)
    defaults = {"--batch-size": 32, "--size": 224, "--warm-up": 1, "--steps": 2, "--repeats": 3}
    for flag, default in defaults.items():
        parser.add_argument(flag, type=positive, default=default, help="(default: %(default)s)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shoal = build_shoal(Path(folder))
        print(describe_machine(shoal), flush=True)
        for network in options.only:
            compare(shoal, Path(folder) / "job.yaml", network, options)


if __name__ == "__main__":
    main()
