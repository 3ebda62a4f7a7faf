"""Starting by hand, and every way of ending."""

import fcntl
import os
import signal
import socket
import subprocess

import pytest

from tests.harness import ENDLESS, free_address, is_alive, wait_for


def start_endless(shoal):
    train, run = shoal.start_endless()
    return train, run, run.pids("servers") + run.pids("workers")


@pytest.mark.parametrize("by_folder", [False, True])
def test_processes_start_in_any_order(shoal, by_folder):
    config = shoal.text_job()
    address = free_address()
    target = shoal.run() if by_folder else address
    early = [shoal.start(role, "--join", target) for role in ("worker", "server")]
    for process in early:
        process.wait_for_output("waiting for")
    shoal.start("server", config, "cluster.servers=2", "--listen", address).wait()
    for process in early:
        assert "the job is done" in process.wait()
    assert shoal.run().json("cluster.json")["address"] == address
    assert len(shoal.run().metrics()) == 21
    assert "the job is done" in shoal.start("worker", "--join", shoal.run()).wait()
    assert "done already" in shoal.start("server", config, "cluster.servers=2").wait()


@pytest.mark.parametrize("whole_group", [False, True])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_checkpoints_and_stops_every_process(shoal, number, whole_group):
    train, run, pids = start_endless(shoal)
    (os.killpg if whole_group else os.kill)(train.pid, number)
    assert "stopped after step" in train.wait(128 + number)
    assert not any(map(is_alive, pids))
    assert run.json("cluster.json")["state"] == "stopped"
    assert run.checkpoints() == run.steps()[-1:]


def test_followers_wait_out_a_stop_and_leave_when_the_job_is_done(shoal):
    job = ["train", shoal.text_job(), "cluster.workers=0", "optimizer.schedule=constant"]
    run = shoal.run()
    worker = shoal.start("worker", "--join", run, "--follow")
    train = shoal.start(*job, *ENDLESS)
    run.wait_for_progress()
    train.stop()
    # A worker that comes back before the folder tells of the stop waits at the old address.
    worker.wait_for_output("the last one has stopped", "waiting for the coordinator")
    end = run.steps()[-1] + 5
    shoal.start(*job, f"train.max_steps={end}", "--allow-change=train.max_steps").wait()
    worker.wait()
    assert run.steps() == list(range(1, end + 1))
    assert "need --join RUN_DIR" in shoal.start("worker", "--join", "a:1", "--follow").wait(2)


def test_an_idle_worker_wakes_when_a_finished_job_is_made_longer(shoal):
    job = ["train", shoal.text_job(), "cluster.workers=0", "--allow-change=train.max_steps"]
    worker = shoal.start("worker", "--join", shoal.run(), "--idle-when-done")
    shoal.start(*job, "train.max_steps=3").wait()
    worker.wait_for_output("idling")
    shoal.start(*job, "train.max_steps=6").wait()
    assert shoal.run().steps() == [1, 2, 3, 4, 5, 6]


def test_a_server_that_cannot_be_reached_where_it_says_is_refused(shoal):
    train, run = shoal.start_endless()
    server = shoal.start("server", "--join", run, "--advertise", "127.0.0.2")
    assert "the coordinator cannot reach it at 127.0.0.2:" in server.wait(1)
    train.wait_for_output("cannot reach it at 127.0.0.2:")
    assert len(run.pids("servers")) == 2
    run.wait_for_progress()


def test_an_interface_is_picked_by_name(shoal):
    train = shoal.start("train", shoal.text_job(), "cluster.interface=lo", "cluster.servers=2")
    assert "servers use the interface lo" in train.wait()
    absent = shoal.start("train", "job.yaml", "cluster.interface=ib9", "output_dir=other")
    assert 'has no interface "ib9" that is up' in absent.wait(2)


def test_no_process_outlives_a_killed_train(shoal):
    train, _, pids = start_endless(shoal)
    os.kill(train.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids)), "the processes to end")


def test_members_give_up_on_a_coordinator_that_died(shoal):
    server = shoal.start("server", shoal.text_job(), *ENDLESS, "cluster.reconnect_timeout_s=3")
    worker = shoal.start("worker", "--join", shoal.run())
    shoal.run().wait_for_step(1)
    os.kill(server.pid, signal.SIGKILL)
    assert "error: no answer from the" in worker.wait(1)


def test_an_absent_peer_is_named(shoal):
    address = free_address()
    worker = shoal.start("worker", "--join", address, "--wait", 1)
    server = shoal.start("server", "--join", "nowhere", "--wait", 1)
    first = shoal.start("server", shoal.text_job(), "cluster.servers=3", "cluster.wait_timeout_s=1")
    assert f"no answer from the coordinator at {address}" in worker.wait(1)
    assert "no running job appeared in nowhere/cluster.json" in server.wait(1)
    assert "waited 1 s for 2 more servers" in first.wait(1)


def test_a_strangers_bytes_do_no_harm(shoal):
    _, run, _ = start_endless(shoal)
    host, port = run.json("cluster.json")["address"].split(":")
    assert host == "127.0.0.1"
    with socket.create_connection((host, int(port)), timeout=10) as stranger:
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n" + bytes(range(256)))
    run.wait_for_step(len(run.metrics()) + 5)


def test_a_worker_with_other_data_is_refused(shoal):
    _, run, _ = start_endless(shoal)
    data = shoal.folder / "train.tsv"
    data.write_text(data.read_text().replace("w1 ", "w2 ", 1))
    assert "its data.train is not the job's" in shoal.start("worker", "--join", run).wait(2)
    run.wait_for_step(len(run.metrics()) + 5)


def test_a_dead_runs_folder_does_not_lead_to_the_job_that_took_its_port(shoal):
    job = (shoal.text_job(), *ENDLESS, "--listen", free_address())
    dead = shoal.start("train", *job, "output_dir=dead")
    shoal.run("dead").wait_for_step(1)
    os.killpg(dead.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, shoal.run("dead").pids("servers"))), "its end")
    shoal.start("train", *job)
    shoal.run().wait_for_step(1)
    members = [shoal.start("worker", "--join", "dead", "--wait", 2), shoal.start("status", "dead")]
    for member in members:
        assert "no answer from the" in member.wait(1)


def test_a_reader_that_stops_reading_does_not_stop_the_job(shoal):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    command = [shoal.programs / "shoal", "train", shoal.text_job()]
    with subprocess.Popen(command, stdout=writer, cwd=shoal.folder) as train:
        os.close(writer)
        with os.fdopen(reader, "rb") as output:
            try:
                wait_for((shoal.run().path / "summary.json").exists, "the job to finish")
            except AssertionError:
                train.kill()
                raise
            assert b"done: 21 steps" in output.read()
    assert train.returncode == 0


def test_two_runs_cannot_share_a_folder(shoal):
    _, run, pids = start_endless(shoal)
    assert "in use by a running job" in shoal.start("train", "job.yaml", *ENDLESS).wait(2)
    assert run.pids("servers") == pids[:2]
