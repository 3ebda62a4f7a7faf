"""Runs a job on the hosts of shaped_links.py as on real machines, and counts its links' bytes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import support
from shaped_links import INTERFACE, Host, metering
from support import Config, Metrics, Run


def threads_of_each(hosts: Sequence[Host]) -> int:
    return max(1, support.cores() // len(hosts))


def run_shoal(
    shoal: Path,
    config: Config,
    worker: Sequence[str | Path],
    warm_up: int,
    worker_hosts: Sequence[Host],
    server_hosts: Sequence[Host],
) -> tuple[Metrics, Run]:
    """Returns the steps after `warm_up`, and the `link_bytes` that a host sends in a step.

    `worker` is a worker's command, but for --join. The job is ended after its last step.
    """
    # Gloo neither authenticates nor encrypts.
    cluster = {"security": "none", **config["cluster"], "servers": len(server_hosts)}
    file = support.write_config(config | {"cluster": cluster})
    run_dir = file.with_name("run")
    server = [str(shoal), "server", f"--threads={threads_of_each(server_hosts)}"]
    first, *others = server_hosts
    commands = [[*first.prefix, *server, str(file), f"--listen={first.address}:0"]]
    for hosts, command in ((others, server), (list(worker_hosts), [*map(str, worker)])):
        commands += [[*host.prefix, *command, f"--join={run_dir}"] for host in hosts]
    last_step = config["train"]["max_steps"]
    with metering([*worker_hosts, *server_hosts]) as meter:
        support.run_together(commands, until=lambda: support.count_steps(run_dir) >= last_step)
    support.remove_weights(run_dir)
    steps = support.read_metrics(run_dir, warm_up)
    sent = meter.most_sent(steps[0]["time"] - steps[0]["seconds"], steps[-1]["time"])
    return steps, {"link_bytes": sent / len(steps)}


def run_pytorch(measurement: str, hosts: Sequence[Host], **arguments: Any) -> Run:
    """Runs a rank on each host. Returns what `support.pytorch` does, and `link_bytes` as above."""
    prefixes = [[*host.prefix, "env", f"GLOO_SOCKET_IFNAME={INTERFACE}"] for host in hosts]
    with metering(hosts) as meter:
        run = support.pytorch(measurement, len(hosts), prefixes, **arguments)
    return run | {"link_bytes": meter.most_sent(*run["timed_between"]) / arguments["steps"]}
