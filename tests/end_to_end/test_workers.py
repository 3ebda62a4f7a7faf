"""Workers that come, go, die and freeze."""

import os
import re
import signal
from pathlib import Path

from tests.harness import ENDLESS, is_alive, wait_for


def test_a_killed_worker_is_noticed_without_its_timeout_and_replaced(shoal):
    train, run = shoal.start_endless("cluster.worker_timeout_s=100000")
    victim = run.pids("workers")[0]
    os.kill(victim, signal.SIGKILL)
    run.wait_for_members("workers", 2, without=[victim])
    run.wait_for_progress()
    assert re.search(rf"worker {victim} on \S+ is gone", train.output)


def test_a_frozen_workers_lease_is_run_again_long_before_its_timeout(shoal):
    _, run = shoal.start_endless("cluster.worker_timeout_s=100000")
    os.kill(run.pids("workers")[0], signal.SIGSTOP)
    run.wait_for_progress(20)
    assert len(run.pids("workers")) == 2


def test_a_worker_that_wakes_up_after_its_timeout_rejoins(shoal):
    train, run = shoal.start_endless("cluster.worker_timeout_s=2", workers=1)
    (sleeper,) = run.wait_for_members("workers", 1)
    os.kill(sleeper, signal.SIGSTOP)
    run.wait_for_members("workers", 0)
    train.wait_for_output("was silent for 2 s")
    os.kill(sleeper, signal.SIGCONT)
    run.wait_for_progress()
    assert run.wait_for_members("workers", 1) == [sleeper]
    steps = run.steps()
    assert steps == list(range(1, len(steps) + 1))


def test_with_no_workers_the_job_waits_and_says_so_until_one_joins(shoal):
    train, run = shoal.start_endless(workers=1)
    os.kill(run.pids("workers")[0], signal.SIGTERM)
    # The line may be from the job's start, and a server may be awaited for the last step.
    train.wait_for_output("waiting for a worker to join")
    wait_for(lambda: shoal.status(run)["awaited"] == ["a worker to join"], "the status to say so")
    worker = shoal.start("worker", "--join", run)
    run.wait_for_progress()
    os.kill(worker.pid, signal.SIGTERM)
    assert "leaving the job" in worker.wait()


def test_scale_grows_shrinks_and_pauses(shoal):
    train, run = shoal.start_endless(workers=1)
    seen = set()
    for count in (3, 0, 2):
        shoal.start("scale", run, "--workers", count).wait()
        seen.update(pids := run.wait_for_members("workers", count))
        assert shoal.start("status", run).wait().startswith("paused: step ") == (count == 0)
        wait_for(lambda pids=pids: set(filter(is_alive, seen)) == set(pids), "leavers to exit")
    run.wait_for_progress()
    train.stop()
    assert "has stopped" in shoal.start("scale", run, "--workers", 1).wait(1)


def test_status_tells_of_a_running_job_and_of_one_that_ended(shoal):
    train, run = shoal.start_endless()
    status = shoal.status(run.json("cluster.json")["address"], f"--key-file={run}/job.key")
    assert (status["state"], status["total_steps"]) == ("running", 1000000)
    assert status["step"] >= 3
    assert status["samples_per_second"] > 0
    assert [server["shard"] for server in status["servers"]] == [0, 1]
    assert {worker["pid"] for worker in status["workers"]} == set(run.pids("workers"))

    frozen = run.pids("servers")[1]
    os.kill(frozen, signal.SIGSTOP)
    wait_for(
        lambda: re.search(f"waiting for .*server {frozen} ", shoal.start("status", run).wait()),
        "the frozen server to be named",
    )
    os.kill(frozen, signal.SIGCONT)
    train.stop()
    assert shoal.start("status", run).wait().startswith(f"stopped: step {run.steps()[-1]};")
    assert "not a run's folder" in shoal.start("status", shoal.folder).wait(2)


def test_a_long_lease_is_no_death_and_a_deadly_one_is_named(shoal):
    # One step of this takes far longer than the test does.
    slow = ["hidden_size=512", "intermediate_size=4096", "num_hidden_layers=4"]
    train = shoal.start(
        "train",
        shoal.text_job(train_rows=100_000),
        *ENDLESS,
        *(f"model.config.{size}" for size in slow),
        "train.global_batch_size=100000",
        "data.shuffle=false",
        "cluster.worker_timeout_s=2",
        "cluster.max_lease_failures=2",
    )
    run = shoal.run()

    def cpu_seconds(pid):
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
        return int(fields[11]) / os.sysconf("SC_CLK_TCK")

    victims = []
    for seconds in (6, 1):
        (victim,) = run.wait_for_members("workers", 1, without=victims)
        until = cpu_seconds(victim) + seconds
        wait_for(lambda v=victim, u=until: cpu_seconds(v) > u, "the worker to compute")
        victims.append(victim)
        os.kill(victim, signal.SIGKILL)
    output = train.wait(1)
    assert "was silent" not in output
    assert (
        "error: a worker is gone; 2 workers died on these samples of data.train in step 1" in output
    )
    assert "counted from 0: 0, 1, 2, " in output
