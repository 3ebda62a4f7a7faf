"""Samples a second of Shoal and of PyTorch, alternating on the same cores or GPUs.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/against_pytorch.py WORK [FLAGS]

  sst2      BERT on rows of SST-2 (--data), which PyTorch pads to each batch's longest; and
            PyTorch's best case, with batches of rows of one length
  full      BERT on rows of 128 tokens; and Shoal's FLOP/s against those of a large SGEMM
  convnet   the convnet on Fashion-MNIST

Both train in fp32 with dropout, clipping and AdamW, on the same batches. Start-up, tokenising and
the warm-up steps are not timed. Use taskset to choose the cores.
"""

import argparse
import collections
import contextlib
import json
import tempfile
from pathlib import Path
from typing import Any

import pytorch_peer
import torch
import transformers
import pytorch_work as workloads
from shaped_links import INTERFACE, MAX_HOSTS, Host, shaped_network
from support import (
    bench,
    build_shoal,
    cores,
    describe_machine,
    positive,
    ratios,
    run_together,
    spread,
)
from pytorch_work import Shape, Workload

# Batch size, warm-up, timed steps and repeats that take a few minutes on two cores.
DEFAULTS = {
    ("sst2", "4x256"): (32, 3, 20, 3),
    ("sst2", "base"): (32, 2, 2, 2),
    ("full", "4x256"): (32, 2, 6, 3),
    ("full", "base"): (8, 2, 2, 2),
    ("convnet", None): (128, 10, 100, 3),
}


def rate_on_links(shoal: Path, config: Path, shape: Shape, network: list[Host]) -> float:
    """With the server on the last host, and a worker on each of the others."""
    *worker_hosts, server_host = network
    with tempfile.TemporaryDirectory(dir=config.parent) as run:
        server = [f"output_dir={run}", "cluster.transport=tcp", f"--listen={server_host.address}:0"]
        server.append("cluster.security=none")  # As with Gloo.
        worker = [f"--join={run}", f"--threads={max(1, cores() // shape.workers)}"]
        run_together(
            [
                [*server_host.prefix, str(shoal), "server", str(config), *server],
                *([*host.prefix, str(shoal), "worker", *worker] for host in worker_hosts),
            ]
        )
        lines = (Path(run) / "metrics.jsonl").read_text().splitlines()
    start, *timed = map(json.loads, lines[shape.warm_up - 1 :])
    if short := sum(step["workers"] < shape.workers for step in timed):
        print(f"  ({short} of Shoal's steps lacked a worker)")
    return float(sum(step["samples"] for step in timed) / (timed[-1]["time"] - start["time"]))


def make_workload(options: argparse.Namespace, shape: Shape, folder: Path) -> Workload:
    if options.work == "sst2":
        return workloads.sst2(folder, options.model, shape, options.data, options.vocab)
    if options.work == "full":
        return workloads.full_rows(folder, options.model, shape)
    return workloads.convnet(folder, shape, options.data)


def compare(options: argparse.Namespace, folder: Path, network: list[Host] | None) -> None:
    shape = Shape(options.batch_size, options.warm_up, options.steps, options.workers)
    workload = make_workload(options, shape, folder)
    cluster = {"workers": shape.workers, "device": options.device, "wire": options.wire}
    config = folder / "job.yaml"
    workload.config["train"]["precision"] = "fp32"  # As the peer's.
    config.write_text(json.dumps(workload.config | {"cluster": cluster | {"gpus_per_worker": 1}}))
    shoal = build_shoal(folder, cuda=options.device == "cuda")
    peer_settings = {
        "ranks": shape.workers,
        "device": options.device,
        "warm_up": shape.warm_up,
        "bf16_hook": options.wire == "bf16",
        "prefixes": [
            [*host.prefix, "env", f"GLOO_SOCKET_IFNAME={INTERFACE}"]
            for host in (network or [])[: shape.workers]
        ],
    }

    print(describe_machine(shoal))
    print(f"PyTorch {torch.__version__}, transformers {transformers.__version__}")
    print(*workload.notes, sep="\n")
    if options.device == "cuda":
        print(f"Each process on one {torch.cuda.get_device_name()}")
    if shape.workers > 1:
        print(f"{shape.workers} workers against as many ranks of DDP; {options.wire} on the wire")
    if network:
        print(
            f"Every process is behind its own link of {options.link_mbit} Mb/s. Shoal has "
            f"{len(network)} links ({shape.workers} workers and a server), and DDP {shape.workers}"
        )
    print(f"Batches of {shape.batch_size}; {shape.steps} steps timed after {shape.warm_up}")
    print("In samples a second:", flush=True)
    rates: dict[str, list[float]] = collections.defaultdict(list)
    points, sgemm = [], []
    for repeat in range(options.repeats):
        if network:
            rates["Shoal"].append(rate_on_links(shoal, config, shape, network))
        else:
            points.append(bench(shoal, config, shape.warm_up, shape.steps))
            rates["Shoal"].append(points[-1]["samples_per_second"]["median"])
            if "warning" in points[-1]:
                print(f"  (Shoal: {points[-1]['warning']})")
        if options.work == "full" and not network:
            devices = shape.workers if options.device == "cuda" else 1
            sgemm.append(devices * pytorch_peer.measure(pytorch_peer.sgemm, device=options.device))
        for name, arguments in workload.peers.items():
            rates[name].append(
                pytorch_peer.measure(pytorch_peer.train, **peer_settings, **arguments)
            )
        figures = ", ".join(f"{name} {values[-1]:.2f}" for name, values in rates.items())
        print(f"  repeat {repeat + 1}: {figures}", flush=True)
    summarize(rates, points, sgemm)


def summarize(rates: dict[str, list[float]], points: list[Any], sgemm: list[float]) -> None:
    print("Median and range:")
    for name, values in rates.items():
        print(f"  {name}: {spread(values, 2)}")
    for name in list(rates)[1:]:
        print(f"  Shoal / {name}: {spread(ratios(rates['Shoal'], rates[name]), 2)}")
    if not points:
        return
    flops = [point["flops_per_second"]["median"] for point in points]
    print(f"  Shoal, executed: {spread([value / 1e9 for value in flops], 1)} GFLOP/s")
    if sgemm:
        print(f"  SGEMM: {spread([value / 1e9 for value in sgemm], 1)} GFLOP/s")
        print(f"  Shoal / SGEMM: {spread(ratios(flops, sgemm), 2)}")
    parts = (f"{name} {1e3 * seconds:.1f}" for name, seconds in points[-1]["step_parts"].items())
    print(f"A step of Shoal's last run, in ms: {', '.join(parts)}")


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("work", choices=["sst2", "full", "convnet"])
    add("--model", choices=workloads.BERT_SIZES, help="BERT's size (default: 4x256)")
    add("--data", type=Path, help="SST-2's train.tsv, or a folder with Fashion-MNIST")
    add(
        "--vocab",
        default="google-bert/bert-base-uncased",
        help="for sst2: an uncased vocab.txt, or a hub name or folder (default: %(default)s)",
    )
    add("--workers", type=positive, default=1, help="and ranks of DDP (default: 1, without DDP)")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="cuda: a GPU each, and NCCL")
    add(
        "--link-mbit", type=positive, help="put every process behind its own link of this many Mb/s"
    )
    add("--wire", choices=["fp32", "bf16"], help="for DDP, its hook (default: bf16 on such links)")
    counts = ["batch_size", "warm_up", "steps", "repeats"]
    for name in counts:
        add("--" + name.replace("_", "-"), type=positive, help="(default: by work and model)")
    options = parser.parse_args()

    if options.work != "convnet":
        options.model = options.model or "4x256"
    elif options.model:
        parser.error("--model is for BERT")
    for name, value in zip(counts, DEFAULTS[options.work, options.model], strict=True):
        setattr(options, name, getattr(options, name) or value)
    options.wire = options.wire or ("bf16" if options.link_mbit else "fp32")
    if options.work == "sst2" and not (options.data and options.data.is_file()):
        parser.error("sst2 needs --data, SST-2's train.tsv")
    if options.batch_size % options.workers != 0:
        parser.error("--batch-size must be a multiple of --workers")
    if options.link_mbit and not (2 <= options.workers < MAX_HOSTS and options.device == "cpu"):
        parser.error(f"--link-mbit needs 2 to {MAX_HOSTS - 1} --workers on the CPU")
    if options.device == "cuda" and torch.cuda.device_count() < options.workers:
        parser.error(f"this PyTorch sees {torch.cuda.device_count()} GPUs")
    return options


def main() -> None:
    options = read_options()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        network = None
        if options.link_mbit:
            network = stack.enter_context(shaped_network(options.workers + 1, options.link_mbit))
        compare(options, folder, network)


if __name__ == "__main__":
    main()
