"""Servers that die, freeze and leave, the coordinating one included."""

import os
import signal

import pytest

from tests.harness import ENDLESS, wait_for


def assert_each_step_once(run):
    steps = run.steps()
    assert steps == list(range(1, len(steps) + 1))


def surely_applied(run):
    """The lines whose steps outlive the coordinator.

    It logs a step before it sends the commit, so the newest may not have been applied anywhere.
    """
    return run.metrics()[:-1]


@pytest.mark.parametrize("server", [0, 1])
def test_with_one_copy_the_job_replays_from_its_checkpoint(shoal, server):
    train, run = shoal.start_endless("checkpoint.every_steps=40")
    wait_for(run.checkpoints, "a checkpoint")
    workers = run.pids("workers")
    victim = run.pids("servers")[server]
    os.kill(victim, signal.SIGKILL)
    run.wait_for_members("servers", 2, without=[victim])
    train.wait_for_output("from the checkpoint of step")
    run.wait_for_progress()
    assert sorted(run.wait_for_members("workers", 2)) == sorted(workers)
    train.stop()
    assert_each_step_once(run)


def test_with_two_copies_killing_each_server_in_turn_replays_no_step(shoal):
    train, run = shoal.start_endless("cluster.replicas=2", servers=3)
    for place, victim in enumerate(run.pids("servers")):
        applied = surely_applied(run) if place == 0 else run.metrics()
        os.kill(victim, signal.SIGKILL)
        run.wait_for_members("servers", 3, without=[victim])
        run.wait_for_progress()
        # Each line has its time, so a replayed step would differ.
        assert run.metrics()[: len(applied)] == applied
    assert run.checkpoints() == []
    output = train.stop()
    assert output.count("every shard has a copy left") == 3
    assert "was lost" not in output
    assert_each_step_once(run)


@pytest.mark.parametrize("server", [0, 1])
def test_train_replaces_a_frozen_server(shoal, server):
    train, run = shoal.start_endless("cluster.replicas=2", "cluster.server_timeout_s=3")
    victim = run.pids("servers")[server]
    os.kill(victim, signal.SIGSTOP)
    run.wait_for_members("servers", 2, without=[victim])
    run.wait_for_progress()
    assert "every shard has a copy left" in train.stop()


def test_a_stop_saves_from_the_second_copy_if_the_first_server_is_frozen(shoal):
    train, run = shoal.start_endless("cluster.replicas=2", "cluster.server_timeout_s=3")
    applied = len(surely_applied(run))
    os.kill(run.pids("servers")[0], signal.SIGSTOP)
    assert "which has fallen silent" in train.stop()
    assert run.checkpoints()[-1] >= applied


def test_a_server_that_is_asked_to_leave_loses_no_step(shoal):
    train, run = shoal.start_endless()
    leaver = run.pids("servers")[1]
    os.kill(leaver, signal.SIGTERM)
    run.wait_for_members("servers", 2, without=[leaver])
    train.wait_for_output("now on 2 shards")
    run.wait_for_progress()
    output = train.stop()
    assert "going from 2 shards to 1" in output
    assert "lost" not in output


def test_by_hand_a_spare_steps_in_and_a_first_server_comes_back(shoal):
    job = (shoal.text_job(), *ENDLESS, "cluster.servers=2", "cluster.replicas=2")
    run = shoal.run()
    first = shoal.start("server", *job)
    worker, second = (shoal.start(role, "--join", run) for role in ("worker", "server"))
    run.wait_for_progress()
    spare = shoal.start("server", "--join", run)
    spare.wait_for_output("standing by as a spare")
    os.kill(second.pid, signal.SIGKILL)
    spare.wait_for_output("holding shard 1")
    run.wait_for_progress()

    applied = surely_applied(run)
    os.kill(first.pid, signal.SIGKILL)
    worker.wait_for_output("waiting for the coordinator")
    again = shoal.start("server", *job)
    again.wait_for_output("every shard has a copy left")
    run.wait_for_progress()
    assert run.metrics()[: len(applied)] == applied
    again.stop()
    for member in (worker, spare):
        member.wait()


def test_a_job_that_lacks_a_server_still_checkpoints_from_the_second_copy(shoal):
    run = shoal.run()
    first = shoal.start(
        "server", shoal.text_job(), *ENDLESS, "cluster.servers=2", "cluster.replicas=2"
    )
    _, second = (shoal.start(role, "--join", run) for role in ("worker", "server"))
    run.wait_for_progress()
    os.kill(second.pid, signal.SIGKILL)
    run.wait_for_members("servers", 1)
    first.stop()
    assert run.checkpoints() == run.steps()[-1:]
