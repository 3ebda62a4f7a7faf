"""What `train` needs, shows and leaves when it starts a process again."""

import os
import signal
import sys

import pytest

from tests.harness import is_alive


def script_job(shoal):
    return shoal.write_config({"output_dir": "run", "model": {"type": "external"}})


@pytest.mark.parametrize("change", ["edit", "delete"])
def test_a_restarted_first_server_has_the_config_of_the_start(shoal, change):
    train, run = shoal.start_endless("cluster.replicas=2", workers=1)
    config = shoal.folder / "job.yaml"
    lines = config.read_text()
    resolved = (run.path / "config.yaml").read_text()
    if change == "edit":
        config.write_text(lines.replace("0.003", "0.5"))
    else:
        config.unlink()
    first = run.pids("servers")[0]
    os.kill(first, signal.SIGKILL)
    train.wait_for_output("starting it again")
    train.wait_for_output("every shard has a copy left")
    run.wait_for_progress()
    assert (run.path / "config.yaml").read_text() == resolved

    # Messages still name the place in the file.
    (shoal.folder / "train.tsv").write_text("other\tlabel\nw1\tlow\nw2\thigh\n")
    line = lines[: lines.index('"text"')].count("\n") + 1
    assert f"job.yaml:{line}: data.text" in shoal.start("worker", "--join", run).wait(2)


@pytest.mark.parametrize(("role", "index"), [("server", 1), ("worker", 0)])
def test_a_process_is_restarted_although_its_log_cannot_be_written(shoal, role, index):
    train, run = shoal.start_endless(workers=1)
    log = run.path / f"logs/{role}-{index}.log"
    log.unlink()
    log.mkdir()
    os.kill(run.pids(f"{role}s")[index], signal.SIGKILL)
    train.wait_for_output("is gone")
    run.wait_for_progress(20)
    train.stop()


def test_a_first_server_that_cannot_write_its_address_is_waited_for(shoal):
    obstacle = shoal.run().path / "cluster.json"
    obstacle.mkdir(parents=True)
    train = shoal.start("train", shoal.text_job(), "cluster.server_timeout_s=1")
    train.wait_for_output("waiting for the first server to write")
    obstacle.rmdir()
    assert "done: 21 steps" in train.wait()


def test_a_frozen_worker_is_replaced(shoal):
    # `train` must look at the job during the second half of the worker's timeout.
    patience = ("cluster.worker_timeout_s=5", "cluster.stuck_timeout_s=5.5")
    train, run = shoal.start_endless(*patience, servers=1, workers=1)
    (frozen,) = run.wait_for_members("workers", 1)
    os.kill(frozen, signal.SIGSTOP)
    train.wait_for_output("killing worker-0")
    run.wait_for_progress()
    assert not is_alive(frozen)


def test_a_bug_in_every_worker_gives_one_traceback(shoal):
    script = ["--", sys.executable, "-c", "raise KeyError('the bug')"]
    output = shoal.start("train", script_job(shoal), "cluster.workers=3", *script).wait(1)
    assert output.count("Traceback") == output.count("KeyError: 'the bug'") == 1
    for index in range(3):
        assert "Traceback" in (shoal.run().path / f"logs/worker-{index}.log").read_text()


def test_a_script_can_print_although_its_log_is_full(shoal):
    (shoal.run().path / "logs").mkdir(parents=True)
    (shoal.run().path / "logs/worker-0.log").symlink_to("/dev/full")
    script = ["--", sys.executable, "-c", "print('first'); print('second')"]
    output = shoal.start("train", script_job(shoal), *script).wait(1)
    shown = [line for line in output.splitlines() if line.startswith("[worker-0]")]
    assert shown == ["[worker-0] first", "[worker-0] second"]


@pytest.mark.parametrize("end", ["exit 1", "wait"])
def test_the_children_of_a_failed_or_killed_script_end_with_it(shoal, end):
    # The child blocks on the pipe. `train` would not recognise one in the midst of an exec.
    os.mkfifo(shoal.folder / "pipe")
    script = ["--", "sh", "-c", f"(read line < pipe) & echo $! > child; echo started; {end}"]
    train = shoal.start("train", script_job(shoal), *script)
    train.wait_for_output("[worker-0] started")
    if end == "wait":
        train.stop()
    else:
        train.wait(1)
    child = int((shoal.folder / "child").read_text())
    survived = is_alive(child)
    if survived:
        os.kill(child, signal.SIGKILL)
    assert not survived
