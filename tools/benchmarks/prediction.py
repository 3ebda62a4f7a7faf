"""The rate that `simulate predict` gives, against that of real jobs on limited links.

  python tools/benchmarks/prediction.py

A BERT of 4 layers of 256 trains on 2, 4 and 8 machines, which are network namespaces, each with a
worker of one thread and a shard. They share two cores, which the simulator is told. Its other
inputs are measured first: the links with plain TCP, and the passes, the sum and the update in the
trace of a job on one machine. Nothing comes from the jobs that are predicted.
"""

import argparse
import itertools
import json
import os
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import machines
import predictor
import support
from predictor import Plan
from shaped_links import Host, shaped_network
from support import Config

CORES = 2
TOLERANCE = 0.15
WORDS = 126  # A row also has two special tokens.
SIZES = {
    "num_hidden_layers": 4,
    "hidden_size": 256,
    "num_attention_heads": 4,
    "intermediate_size": 1024,
    "vocab_size": 8192,
}
PROBE_SECONDS = 0.5  # What a round of the probe would take at the nominal rate.


def job_of(workers: int, options: argparse.Namespace) -> Config:
    steps = options.warm_up + options.steps
    job = support.random_text_job(SIZES, workers * options.samples, steps, WORDS)
    return {
        "model": job["model"],
        "data": job["data"] | {"max_length": WORDS + 2},
        "train": job["train"] | {"max_steps": steps, "micro_batch_size": 4 * options.samples},
        "optimizer": {"lr": support.LR},
        "cluster": {"workers": workers, "device": "cpu", "wire": options.wire},
    }


def measure_links(hosts: list[Host], servers: list[Host], megabits: int) -> Plan:
    """What TCP makes of the links while each host exchanges bytes with each server's at once."""
    peers: dict[str, set[str]] = defaultdict(set)
    for host, server in itertools.product(hosts, servers):
        if host != server:
            peers[host.address].add(server.address)
            peers[server.address].add(host.address)
    most_peers = max(map(len, peers.values()))
    each = round(PROBE_SECONDS * megabits * 1e6 / 8 / most_peers)
    probe = [sys.executable, "-B", str(Path(__file__).with_name("link_probe.py")), str(each)]
    everyone = {host.address: host for host in [*hosts, *servers]}
    commands = [[*host.prefix, *probe, own, *peers[own]] for own, host in everyone.items()]
    ends = [support.json_in(output) for output in support.run_together(commands)]
    # TCP has yet to find the links' rate in the first round.
    _, *rounds = map(max, zip(*(end["seconds"] for end in ends), strict=True))
    return {
        "latency": statistics.median(end["latency"] for end in ends),
        "link_mbit": 8 * each * most_peers / statistics.mean(rounds) / 1e6,
    }


def measure_work(shoal: Path, options: argparse.Namespace) -> Plan:
    """Traces a job that has a worker on each core, and no link."""
    run = support.bench(shoal, job_of(support.cores(), options), options.warm_up, options.steps)
    (trace,) = run["sweep_folder"].glob("points/*/run/trace.json")
    spans = defaultdict(list)  # The key is the name, the process and the step.
    for event in json.loads(trace.read_text())["traceEvents"]:
        if "dur" in event:
            spans[event["name"], event["pid"], event["args"]["step"]].append(event)

    def seconds(name: str, process: int, step: int) -> float:
        return float(sum(span["dur"] for span in spans.get((name, process, step), [])) / 1e6)

    def median_seconds(name: str) -> float:
        return statistics.median(seconds(*key) for key in spans if key[0] == name)

    forward, both = [], []
    for (name, *place), (lease, *others) in spans.items():
        if name == "compute" and not others and ("pushing", *place) in spans:
            # The push begins with the backward pass.
            until_push = (spans["pushing", *place][0]["ts"] - lease["ts"]) / 1e6
            blocked, samples = seconds("pull", *place), lease["args"]["samples"]
            forward.append((until_push - blocked) / samples)
            both.append((lease["dur"] / 1e6 - blocked) / samples)

    embeddings = SIZES["vocab_size"] * SIZES["hidden_size"]
    share = 1 - (1 - 1 / SIZES["vocab_size"]) ** (options.samples * WORDS)
    pushed = support.cores() * (run["parameters"] - (1 - share) * embeddings)
    return {
        "parameters": run["parameters"],
        "embedding_parameters": embeddings,
        "embedding_share": share,
        "layers": SIZES["num_hidden_layers"],
        "forward": statistics.median(forward),
        "backward": statistics.median(both) - statistics.median(forward),
        "sum_rate": pushed / median_seconds("sum"),
        "update_rate": run["parameters"] / median_seconds("update"),
    }


def real_rate(
    shoal: Path, hosts: list[Host], servers: list[Host], options: argparse.Namespace
) -> float:
    job, worker = job_of(len(hosts), options), [str(shoal), "worker", "--threads=1"]
    steps, _ = machines.run_shoal(shoal, job, worker, options.warm_up, hosts, servers)
    if short := sum(step["workers"] < len(hosts) for step in steps):
        print(f"  ({short} of the steps lacked a worker)")
    return sum(step["samples"] for step in steps) / sum(step["seconds"] for step in steps)


def main() -> None:
    parser = support.command_line(__doc__, link_mbit=100, samples=8, warm_up=3, steps=16)
    predictor.add_flag(parser)
    parser.add_argument("--workers", type=int, nargs="+", choices=range(2, 17), default=[2, 4, 8])
    parser.add_argument("--wire", choices=["fp32", "bf16", "int8"], default="bf16")
    parser.add_argument("--server-apart", action="store_true", help="one server, on its own link")
    options = parser.parse_args()
    simulate, shoal = predictor.program(options), support.install()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])

    errors = []
    with shaped_network(max(options.workers) + 1, options.link_mbit) as network:
        plan = dict(measure_work(shoal, options))
        plan |= {"wire": options.wire, "shared_cores": support.cores()}
        if options.server_apart:
            plan |= {"servers": 1, "separate_servers": True}
        print(f"Inputs: {' '.join(predictor.flags(plan))}\nSamples a second:", flush=True)
        for workers in options.workers:
            hosts = network[:workers]
            servers = network[-1:] if options.server_apart else hosts
            links = measure_links(hosts, servers, options.link_mbit)
            sized = {**plan, **links, "workers": workers, "batch": workers * options.samples}
            predicted = predictor.samples_per_second(simulate, sized)
            real = real_rate(shoal, hosts, servers, options)
            errors.append(predicted / real - 1)
            print(
                f"  {workers} workers: real {real:.2f}, simulated {predicted:.2f} "
                f"({errors[-1]:+.1%}) with {' '.join(predictor.flags(links))}",
                flush=True,
            )
    if max(map(abs, errors)) > TOLERANCE:
        raise SystemExit(f"a prediction is off by more than {TOLERANCE:.0%}")


if __name__ == "__main__":
    main()
