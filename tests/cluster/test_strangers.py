"""Callers written without Shoal's code, and another user of the machine."""

import hmac
import os
import subprocess
from pathlib import Path

import pytest
import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from tests.harness import DEADLINE_S, ENDLESS, scrape, wait_for

FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
NOBODY = 65534


def derive(run, purpose):
    """Returns the public and the secret key, as docs/architecture.md#the-protocol derives them."""
    path = run.path / run.json("cluster.json")["key_file"]
    key = bytes.fromhex(path.read_text().split(":")[1])
    secret = z85.encode(hmac.digest(key, purpose, "sha256"))
    return zmq.curve_public(secret), secret


def curve(listener, caller):
    return {
        "curve_serverkey": listener[0],
        "curve_publickey": caller[0],
        "curve_secretkey": caller[1],
    }


def is_admitted(address, options, then=lambda socket, events: None):
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        for name, value in {"linger": 0, **options}.items():
            setattr(socket, name, value)
        watched = FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        with socket.get_monitor_socket(watched) as events:
            events.rcvtimeo = DEADLINE_S * 1000
            socket.connect(f"tcp://{address}")
            admitted = recv_monitor_message(events)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED
            if admitted:
                then(socket, events)
            socket.disable_monitor()
    return admitted


@pytest.mark.parametrize("security", ["token", "encrypted"])
def test_every_socket_refuses_no_key_a_wrong_key_and_the_public_key(shoal, security):
    train, run = shoal.start_endless(f"cluster.security={security}", "--metrics=0")
    cluster = run.json("cluster.json")
    strangers = [
        {},
        {"plain_username": b"shoal", "plain_password": b"0" * 64},
        curve(zmq.curve_keypair(), zmq.curve_keypair()),
        curve(derive(run, b"listener"), zmq.curve_keypair()),
    ]
    for address in [cluster["address"], *(server["address"] for server in cluster["servers"])]:
        assert not any(is_admitted(address, options) for options in strangers)
    assert is_admitted(cluster["address"], curve(derive(run, b"listener"), derive(run, b"caller")))

    for log, address in (
        ("server-0", cluster["address"]),
        ("server-0", cluster["servers"][0]["address"]),
        ("server-1", cluster["servers"][1]["address"]),
    ):
        line = f"refused a connection to port {address.split(':')[1]}: 127.0.0.1 showed a"
        path = run.path / f"logs/{log}.log"
        wait_for(lambda line=line, path=path: line in path.read_text(), line)
    # A stranger with another mechanism may hang up first, so only these are sure to be counted.
    server, wrong_key = cluster["servers"][1], strangers[1 if security == "token" else 3]
    before = scrape(server["metrics"])["shoal_refused_connections_total"]
    assert not any(is_admitted(server["address"], wrong_key) for _ in range(3))
    wait_for(
        lambda: scrape(server["metrics"])["shoal_refused_connections_total"] >= before + 3,
        "three more refusals",
    )
    run.wait_for_progress()
    assert run.json("cluster.json") == cluster
    train.stop()


def test_a_server_started_by_hand_refuses_a_caller_without_its_users_key(shoal):
    home = {"XDG_CONFIG_HOME": str(shoal.folder / "config")}
    shoal.start("server", shoal.text_job(), *ENDLESS, environment=home)
    run = shoal.run()
    run.wait_for_members("servers", 1)
    cluster = run.json("cluster.json")
    for address in (cluster["address"], cluster["servers"][0]["address"]):
        assert not is_admitted(address, {})
    assert is_admitted(cluster["address"], curve(derive(run, b"listener"), derive(run, b"caller")))


def test_garbage_from_a_holder_of_the_key_is_counted_and_a_huge_frame_is_cut_off(shoal):
    _, run = shoal.start_endless("cluster.security=encrypted", "--metrics=0")
    cluster = run.json("cluster.json")
    second = cluster["servers"][1]
    for address, metrics in (
        (cluster["address"], cluster["servers"][0]["metrics"]),
        (second["address"], second["metrics"]),
    ):

        def misbehave(socket, events, metrics=metrics):
            for size in range(100):
                socket.send(bytes(range(size)))
            wait_for(lambda: scrape(metrics)["shoal_bad_messages_total"] == 100, "the count")
            socket.send(bytes((128 << 20) + 1))
            assert recv_monitor_message(events)["event"] == zmq.EVENT_DISCONNECTED

        member = curve(derive(run, b"listener"), derive(run, b"caller"))
        assert is_admitted(address, member, misbehave)
    run.wait_for_progress()
    assert run.json("cluster.json") == cluster


def test_another_user_can_read_neither_the_key_nor_the_shared_memory(shoal):
    if os.geteuid() != 0:
        pytest.skip("needs root, to be another user")
    _, run = shoal.start_endless()
    segments = [
        link
        for pid in run.pids("servers") + run.pids("workers")
        for link in Path(f"/proc/{pid}/fd").iterdir()
        if os.path.realpath(link).startswith("/memfd:shoal")
    ]
    assert len(segments) >= 4

    def can_read(path):
        # From within the folder, since pytest's own above it are private.
        head = ["head", "-c1", path]
        done = subprocess.run(head, cwd=run.path, user=NOBODY, group=NOBODY, capture_output=True)
        return done.returncode == 0

    assert can_read("cluster.json")
    assert not any(map(can_read, ["job.key", *segments]))
