"""A job and its folder: whose it is, and what happens when it goes away or has no room."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness import ENDLESS, is_alive, read_weights, wait_for

SHORT = ("train.max_steps=4", "train.deterministic=true")


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("how", ["deleted", "moved"])
def test_a_job_whose_folder_has_gone_leaves_the_next_job_there_alone(shoal, how):
    job = (shoal.text_job(), *ENDLESS, "checkpoint.every_steps=5")
    run, moved = shoal.run(), shoal.run("moved")
    old = shoal.start("server", *job)
    shoal.start("worker", "--join", run)
    wait_for(run.checkpoints, "a checkpoint")
    os.kill(old.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, old.pid, os.WSTOPPED)
    run.path.rename(moved.path)
    if how == "deleted":
        shutil.rmtree(moved.path)
    shoal.train(job[0], *SHORT, "seed=1")
    before = files_in(run.path)

    os.kill(old.pid, signal.SIGCONT)
    wait_for(lambda: old.popen.poll() is not None or run.checkpoints() != [4], "the old job's end")
    assert files_in(run.path) == before
    assert f"was {how}" in old.wait(1)
    if how == "moved":
        assert moved.checkpoints()[-1] == moved.steps()[-1]


def test_only_a_runs_own_checkpoints_are_taken(shoal):
    config = shoal.text_job()
    run = shoal.train(config, *SHORT)
    other = (config, *SHORT, "train.max_steps=3", "optimizer.lr=0.05")
    stranger = shoal.train(*other, name="stranger")
    shutil.rmtree(run.path / "checkpoints")
    shutil.copytree(stranger.path / "checkpoints", run.path / "checkpoints")
    assert "step-3 is of another run" in shoal.start("train", config, *SHORT).wait(2)

    shutil.copytree(stranger.path / "checkpoints", shoal.folder / "new/checkpoints")
    assert "checkpoint of step 3" in shoal.start("train", *other, "output_dir=new").wait()
    assert shoal.run("new").weights() == stranger.weights()


def test_a_second_coordinator_is_refused_where_flock_does_not_keep_it_out(shoal):
    job = (shoal.text_job(), *ENDLESS)
    run = shoal.run()
    first = shoal.start("server", *job)
    run.wait_for_members("servers", 1)
    # The next one locks another file, as it does in effect where flock is local to a machine.
    (run.path / ".lock").unlink()
    second = shoal.start("server", *job)
    wait_for(lambda: second.popen.poll() or "listening" in second.output, "a verdict")
    assert "in use by a running job" in second.output

    os.kill(first.pid, signal.SIGKILL)
    wait_for(lambda: not is_alive(first.pid), "the first one's end")
    third = shoal.start("server", *job)
    third.wait_for_output("listening")
    assert "waiting for up to" not in third.output


def test_what_a_failed_export_left_does_not_block_the_next_run(shoal):
    run = shoal.run()
    first = shoal.start("server", shoal.text_job(), *SHORT, "cluster.reconnect_timeout_s=4")
    run.wait_for_members("servers", 1)
    # The record of the job is smaller than this, and a model or a checkpoint is larger.
    resource.prlimit(first.pid, resource.RLIMIT_FSIZE, (40_000, 40_000))
    shoal.start("worker", "--join", run)
    first.wait_for_output("model.safetensors: cannot write")
    first.popen.terminate()
    first.wait(1)
    (run.path / "model/model.safetensors.partial-1").write_text("of a server that was killed")
    shoal.train("job.yaml", *SHORT)
    assert run.steps() == [1, 2, 3, 4]
    assert not list(run.path.glob("model/*.partial-*"))


def test_a_first_server_waits_for_room_to_start(shoal):
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("this user cannot mount a small file system")
    shoal.text_job()
    (shoal.folder / "disk").mkdir()
    commands = """
        mount -t tmpfs -o nr_inodes=3 none disk || exit
        (until [ -e room ]; do sleep 0.05; done; mount -o remount,nr_inodes=999 disk) &
        exec "$@"
    """
    prefix = ["unshare", "-rm", "sh", "-c", commands, "sh"]
    train = shoal.start("train", "job.yaml", *SHORT, "output_dir=disk/run", prefix=prefix)
    try:
        train.wait_for_output("No space left on device; waiting for room")
    finally:
        (shoal.folder / "room").touch()
    assert "done: 4 steps" in train.wait()


def test_export_takes_the_newer_checkpoint_if_the_job_removes_the_one_it_chose(shoal):
    run = shoal.train(shoal.text_job(), *SHORT, "checkpoint.every_steps=2")
    newer, older = (run.path / f"checkpoints/step-{step}" for step in (4, 2))
    newer.rename(run.path / "later")
    # The export cannot get through this sparse file before the folders change as a job's do.
    os.truncate(older / "checkpoint.json", 1 << 40)
    export = shoal.start("export", run, "--output", "exported")

    def reads_the_older():
        links = Path(f"/proc/{export.pid}/fd").iterdir()
        try:
            return any(link.readlink().match("step-2/checkpoint.json") for link in links)
        except FileNotFoundError:
            return False

    wait_for(reads_the_older, "the export to open the checkpoint")
    os.kill(export.pid, signal.SIGSTOP)
    (run.path / "later").rename(newer)
    os.truncate(older / "checkpoint.json", 0)
    shutil.rmtree(older)
    os.kill(export.pid, signal.SIGCONT)
    assert "damaged" not in export.wait()
    assert read_weights(shoal.folder / "exported") == run.weights()
