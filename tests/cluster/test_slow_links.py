"""A model of 30 MB on links that take many seconds for it. Nothing here is timed."""

import json
import subprocess

import pytest

from tests.cluster.hosts import hosts_on_a_switch, need

MODEL = ["hidden_size=400", "intermediate_size=1600", "num_hidden_layers=4"]
JOB = [
    *(f"model.config.{field}" for field in MODEL),
    *("data.eval=", "train.global_batch_size=64", "cluster.transport=tcp", "--listen=0.0.0.0:0"),
]


def limit(hosts, megabits):
    """Limits what each host sends. Between two hosts, that is one link in both directions."""
    need("tc")
    for host in hosts:
        host.run(f"tc qdisc add dev eth0 root tbf rate {megabits}mbit burst 32kb latency 50ms")


def bytes_moved(host):
    command = [*host.prefix, "ip", "-json", "-statistics", "link", "show", "eth0"]
    (link,) = json.loads(subprocess.check_output(command))
    return link["stats64"]["rx"]["bytes"] + link["stats64"]["tx"]["bytes"]


def start(shoal, run, hosts, workers, *settings):
    """Starts the first server on the first host, and the workers on the second."""
    for _ in range(workers):
        shoal.start("worker", "--join", run, "--threads=1", prefix=hosts[1].prefix)
    job = [shoal.text_job(), *JOB, f"output_dir={run}", f"cluster.workers={workers}", *settings]
    return shoal.start("server", *job, "--make-key", prefix=hosts[0].prefix)


@pytest.mark.parametrize(("workers", "megabits", "steps"), [(8, 100, 2), (1, 10, 1)])
def test_a_slow_link_carries_nothing_twice(shoal, workers, megabits, steps):
    with hosts_on_a_switch(2) as hosts:
        limit(hosts, megabits)
        run = shoal.run()
        start(shoal, run, hosts, workers, f"train.max_steps={steps}").wait()
        moved = bytes_moved(hosts[0])
    summary = run.json("summary.json")
    assert summary["hardware"]["workers"] == workers
    # The initial weights travel once, and each worker pulls and pushes once in a step.
    needed = 4 * summary["parameters"] * (1 + 2 * workers * steps)
    print(f"moved {moved / needed:.3f} of what is needed")
    assert moved > 2 * 30e6 * workers
    assert moved <= 1.1 * needed  # The packets' headers take half of this margin.


@pytest.mark.parametrize(("workers", "megabits"), [(8, 100), (1, 10)])
def test_a_stop_writes_its_checkpoint_over_a_slow_link(shoal, workers, megabits):
    with hosts_on_a_switch(2) as hosts:
        run = shoal.run()
        cluster = ["cluster.servers=2", "cluster.replicas=2", "train.max_steps=1000000"]
        first = start(shoal, run, hosts, workers, *cluster)
        shoal.start("server", "--join", run, prefix=hosts[1].prefix)
        run.wait_for_step(1)
        limit(hosts, megabits)
        first.stop()
    assert run.checkpoints() == run.steps()[-1:]
