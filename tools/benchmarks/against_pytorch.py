"""Samples a second of Shoal and of PyTorch, alternating on the same cores or GPUs.

  "$(tools/environment pytorch)/bin/python" tools/benchmarks/against_pytorch.py WORK [FLAGS]

  sst2      BERT on rows of SST-2 (--data), which PyTorch pads to each batch's longest; and
            PyTorch's best case, with batches of rows of one length. With --pretrained, both
            fine-tune that model, of any built-in family, instead of a random BERT
  full      BERT on rows of 128 random tokens; and Shoal's FLOP/s against those of a large SGEMM
  convnet   the convnet on Fashion-MNIST

Both train in fp32 with dropout, clipping and AdamW. Start-up, tokenising and the warm-up steps are
not timed. Use taskset to choose the cores.
"""

import argparse
import functools
import os
import random
from pathlib import Path
from typing import Any

import machines
import support
from shaped_links import MAX_HOSTS, Host, shaped_network
from support import Config, Run, positive, print_table, pytorch

LENGTH = 128
SGEMM_SIDE = 3072
BERT_SIZES: dict[str, dict[str, int]] = {
    "4x256": {
        "num_hidden_layers": 4,
        "hidden_size": 256,
        "num_attention_heads": 4,
        "intermediate_size": 1024,
    },
    "base": {},
}
# The values of COUNTS that take a few minutes on two cores.
COUNTS = ["batch_size", "warm_up", "steps", "repeats"]
DEFAULTS = {
    ("sst2", "4x256"): (32, 3, 20, 3),
    ("sst2", "base"): (32, 2, 2, 2),
    ("sst2", None): (32, 2, 4, 2),
    ("full", "4x256"): (32, 2, 6, 3),
    ("full", "base"): (8, 2, 2, 2),
    ("convnet", None): (128, 10, 100, 3),
}

# The `model` and `data` of Shoal's config, and the arguments of each PyTorch peer by its name.
Comparison = tuple[Config, Config, dict[str, dict[str, Any]]]


def name_or_path(text: str) -> str:
    return str(Path(text).resolve()) if Path(text).exists() else text


def sst2(options: argparse.Namespace) -> Comparison:
    header, *pool = options.data.read_bytes().splitlines()
    count = options.batch_size * (options.warm_up + options.steps)
    if not {b"sentence", b"label"} <= set(header.split(b"\t")) or len(pool) < count:
        raise SystemExit(f"{options.data}: needs the columns sentence and label, and {count} rows")
    table = support.new_folder() / "train.tsv"
    table.write_bytes(b"\n".join([header, *random.Random(0).sample(pool, count), b""]))
    peer = {"work": "sst2", "length": LENGTH, "table": table}
    model: Config
    if options.pretrained:
        model = {"pretrained": options.pretrained}
        peer |= {"sizes": None, "source": options.pretrained}
    else:
        model = {"vocab": options.vocab, "lowercase": True, "config": BERT_SIZES[options.model]}
        peer |= {"sizes": model["config"], "source": options.vocab}
    return (
        model,
        {"train": table, "quoting": "none", "labels": ["0", "1"], "max_length": LENGTH},
        {"PyTorch": peer, "PyTorch by length": peer | {"pool": options.data}},
    )


def full(options: argparse.Namespace) -> Comparison:
    sizes, count = BERT_SIZES[options.model], options.warm_up + options.steps
    job = support.random_text_job(sizes, options.batch_size, count, LENGTH - 2)
    peer = {"work": "full_rows", "sizes": sizes, "length": LENGTH}
    return job["model"], job["data"] | {"max_length": LENGTH}, {"PyTorch": peer}


def convnet(options: argparse.Namespace) -> Comparison:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    usual = [cache / "shoal/fashion_mnist", Path("/usr/share/datasets/fashion-mnist")]
    for folder in [options.data.resolve()] if options.data else usual:
        for images in folder.glob("train-images-idx3-ubyte*"):
            peer = {"work": "convnet", "images": images}
            peers = {"PyTorch": peer, "PyTorch channels last": peer | {"channels_last": True}}
            return {"type": "convnet"}, {"train": images}, peers
    raise SystemExit("Fashion-MNIST was not found; run `shoal prepare quickstart` first")


WORK = {"sst2": sst2, "full": full, "convnet": convnet}


def run_on_links(
    shoal: Path, config: Config, warm_up: int, hosts: list[Host], server_hosts: list[Host]
) -> Run:
    worker = [str(shoal), "worker", f"--threads={machines.threads_of_each(hosts)}"]
    steps, links = machines.run_shoal(shoal, config, worker, warm_up, hosts, server_hosts)
    if short := sum(step["workers"] < len(hosts) for step in steps):
        print(f"  ({short} of Shoal's steps lacked a worker)")
    samples, seconds = (sum(step[field] for step in steps) for field in ("samples", "seconds"))
    return {"samples_per_second": samples / seconds, **links}


def compare(options: argparse.Namespace, network: list[Host]) -> None:
    model, data, peers = WORK[options.work](options)
    batch_size, warm_up, steps, repeats = (getattr(options, name) for name in COUNTS)
    cluster = {name: getattr(options, name) for name in ("workers", "device", "wire")}
    config = {
        "model": model,
        "data": data | {"shuffle": False},
        "train": {"global_batch_size": batch_size, "max_steps": warm_up + steps},
        "optimizer": {"lr": support.LR},
        "cluster": cluster | {"gpus_per_worker": 1},
    }
    config["train"]["precision"] = "fp32"
    gpus = list(range(options.workers)) if options.device == "cuda" else []
    shoal = support.install(*(["//tools:cuda_plugin"] if gpus else []))
    print(f"PyTorch: {pytorch('describe')}")
    print(f"Workers and ranks: {cluster}; batches of {batch_size}; {steps} steps after {warm_up}")
    if options.workers > 1:
        print(f"DDP all-reduces in {'fp32' if options.wire == 'fp32' else 'bf16'}")

    contenders = {"Shoal": functools.partial(support.bench, shoal, config, warm_up, steps)}
    hosts = network[: options.workers]
    if network:
        server_hosts = network[options.workers :] or hosts
        contenders["Shoal"] = functools.partial(
            run_on_links, shoal, config, warm_up, hosts, server_hosts
        )
        place = "one server on a further machine" if options.server_apart else "a shard on each"
        print(
            f"{len(hosts)} machines with a link of {options.link_mbit} Mb/s each. Shoal has "
            f"{place}, and so {len(network)} links; DDP has {len(hosts)}"
        )
    plan = {"gpus": gpus, "batch_size": batch_size, "warm_up": warm_up, "steps": steps}
    for name, peer in peers.items():
        # Of DDP's hooks, the one for bf16 sends the least while it keeps every value.
        arguments = plan | peer | {"bf16_hook": options.wire != "fp32"}
        if network:
            contenders[name] = functools.partial(machines.run_pytorch, "train", hosts, **arguments)
        else:
            contenders[name] = functools.partial(pytorch, "train", options.workers, **arguments)

    def sgemm() -> Run:
        rate = pytorch("matmul", gpus=gpus, side=SGEMM_SIDE)["flops_per_second"]
        return {"flops_per_second": max(1, len(gpus)) * rate}

    extra = {"SGEMM": sgemm} if options.work == "full" and not network else {}
    runs = support.alternate(repeats, {**contenders, **extra})
    for name in peers:
        print(f"{name}: {runs[name][0]['parameters']:,} parameters. {runs[name][0]['note']}")
    print_table("Samples a second", runs, "samples_per_second", over=peers)
    if network:
        print_table("MB that the busiest link sends in a step", runs, "link_bytes", 1e6)
    else:
        print_table("GFLOP/s executed", runs, "flops_per_second", 1e9, over=extra)
        print(f"Shoal's last run: {support.describe_step(runs['Shoal'][-1])}")


def main() -> None:
    parser = support.command_line(__doc__, workers=1)
    add = parser.add_argument
    add("work", choices=WORK)
    add("--model", choices=BERT_SIZES, help="BERT's size (default: 4x256)")
    add("--pretrained", type=name_or_path, help="for sst2: a hub name or folder to fine-tune")
    add("--data", type=Path, help="SST-2's train.tsv, or a folder with Fashion-MNIST")
    add(
        "--vocab",
        type=name_or_path,
        default="google-bert/bert-base-uncased",
        help="for sst2: an uncased vocab.txt, or a hub name or folder (default: %(default)s)",
    )
    add("--device", choices=["cpu", "cuda"], default="cpu", help="cuda: a GPU each, and NCCL")
    add("--link-mbit", type=positive, help="give each worker a machine with a link of this rate")
    add("--server-apart", action="store_true", help="one server behind a link of its own")
    add(
        "--wire",
        choices=["fp32", "bf16", "int8"],
        help="DDP gets its bf16 hook unless this is fp32 (default: bf16 on links, else fp32)",
    )
    for name in COUNTS:
        add("--" + name.replace("_", "-"), type=positive, help="(default: by work and model)")
    options = parser.parse_args()

    if options.pretrained:
        if options.work != "sst2" or options.model:
            parser.error("--pretrained is for sst2, in place of --model")
    elif options.work != "convnet":
        options.model = options.model or "4x256"
    elif options.model:
        parser.error("--model is for BERT")
    for name, value in zip(COUNTS, DEFAULTS[options.work, options.model], strict=True):
        setattr(options, name, getattr(options, name) or value)
    options.wire = options.wire or ("bf16" if options.link_mbit else "fp32")
    if options.work == "sst2" and not (options.data and options.data.is_file()):
        parser.error("sst2 needs --data, SST-2's train.tsv")
    if options.batch_size % options.workers != 0:
        parser.error("--batch-size must be a multiple of --workers")
    if options.device == "cuda" and (seen := len(pytorch("describe")["gpus"])) < options.workers:
        parser.error(f"this PyTorch sees {seen} GPUs")
    if options.server_apart and not options.link_mbit:
        parser.error("--server-apart needs --link-mbit")
    if not options.link_mbit:
        return compare(options, [])
    if not (2 <= options.workers < MAX_HOSTS and options.device == "cpu"):
        parser.error(f"--link-mbit needs 2 to {MAX_HOSTS - 1} --workers on the CPU")
    with shaped_network(options.workers + options.server_apart, options.link_mbit) as network:
        compare(options, network)


if __name__ == "__main__":
    main()
