"""Servers and workers on hosts of their own, on a network that fails."""

import pytest

from tests.cluster.hosts import hosts_on_a_switch
from tests.harness import ENDLESS, read_weights

# With a constant rate, a run's steps do not depend on how many are to follow.
EXACT = ["train.deterministic=true", "cluster.transport=tcp", "optimizer.schedule=constant"]


def start_by_hand(shoal, hosts, *settings):
    """The first server on the first host, one more on the second, and workers on the others."""
    first = shoal.start(
        "server", *settings, "cluster.servers=2", "--make-key", prefix=hosts[0].prefix
    )
    roles = ["server", *["worker"] * (len(hosts) - 2)]
    return first, [
        shoal.start(role, "--join", shoal.run(), "--threads=1", prefix=host.prefix)
        for role, host in zip(roles, hosts[1:], strict=True)
    ]


@pytest.mark.parametrize(("security", "replicas"), [("encrypted", 1), ("token", 2)])
def test_partitions_loss_and_decoys_change_no_bit(shoal, security, replicas):
    exact = [shoal.text_job(), *EXACT, *ENDLESS]
    run = shoal.run()
    job = [*exact, "checkpoint.every_steps=20"]
    job += [f"cluster.security={security}", f"cluster.replicas={replicas}", "--listen=0.0.0.0:0"]
    job += ["cluster.worker_timeout_s=3", "cluster.server_timeout_s=5"]
    with hosts_on_a_switch(4) as hosts:
        first, members = start_by_hand(shoal, hosts, *job)
        run.wait_for_members("workers", 2)
        run.wait_for_progress()
        assert run.json("cluster.json")["servers"][1]["address"].startswith("10.0.0.2:")

        for host, member in ((hosts[2], members[1]), (hosts[1], members[0])):
            host.drop()
            first.wait_for_output(
                f"{member.pid} on {run.json('cluster.json')['servers'][0]['host']} was silent"
            )
            assert host.heal() > 0
            run.wait_for_members("workers", 2)
            run.wait_for_progress()
        for host in hosts:
            host.drop("numgen random mod 100 < 10")
        run.wait_for_progress(10)
        assert all(host.heal() > 0 for host in hosts)
        first.stop()
    shoal.start("export", run, "--output=exported").wait()
    calm = shoal.train(*exact, f"train.max_steps={run.checkpoints()[-1]}", name="calm")
    assert run.steps() == calm.steps()
    assert read_weights(shoal.folder / "exported") == calm.weights()


@pytest.mark.parametrize(
    ("families", "settings", "second_server"),
    [
        ((4,), ["cluster.interface=eth0"], "10.0.0.2:"),
        ((4, 6), ["--listen=[fd00::1]:7000"], "[fd00::2]:"),
        ((6,), ["--listen=[::]:0"], "[fd00::2]:"),
        ((6,), ["cluster.interface=eth0", "--listen=[::]:7000"], "[fd00::2]:"),
    ],
)
def test_the_right_address_is_found(shoal, families, settings, second_server):
    with hosts_on_a_switch(3, families) as hosts:
        first, members = start_by_hand(shoal, hosts, shoal.text_job(), *settings)
        assert "Security: encrypted" in first.wait()
        for member in members:
            member.wait()
    assert shoal.run().json("cluster.json")["servers"][1]["address"].startswith(second_server)


def test_a_server_beside_the_coordinator_is_reached_from_other_hosts(shoal):
    with hosts_on_a_switch(2) as hosts:
        job = [shoal.text_job(), "cluster.servers=2", "cluster.workers=0", "--listen=0.0.0.0:7000"]
        train = shoal.start("train", *job, prefix=hosts[0].prefix)
        train.wait_for_output("Security")
        key = f"--key-file={shoal.run()}/job.key"
        shoal.start("worker", "--join=10.0.0.1:7000", key, prefix=hosts[1].prefix).wait()
        train.wait()
    assert len(shoal.run().metrics()) == 21


def test_a_server_that_advertises_the_decoy_is_told_so(shoal):
    with hosts_on_a_switch(2) as hosts:
        job = [shoal.text_job(), "cluster.servers=2", "--listen=10.0.0.1:0", "--make-key"]
        shoal.start("server", *job, prefix=hosts[0].prefix)
        flags = ["--join", shoal.run(), "--listen=0.0.0.0:0", "--advertise=172.17.0.1"]
        server = shoal.start("server", *flags, prefix=hosts[1].prefix)
        assert "cannot reach it at 172.17.0.1:" in server.wait(1)
