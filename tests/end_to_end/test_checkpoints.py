"""Stopping, resuming and exporting."""

import hashlib
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from tests.harness import ENDLESS, is_alive, read_weights, wait_for

JOB = ("train.max_steps=30", "checkpoint.every_steps=10")


def forget_after(run, step):
    """Makes a finished run look as if it had been killed soon after the checkpoint of step."""
    for later in run.checkpoints():
        if later > step:
            shutil.rmtree(run.path / f"checkpoints/step-{later}")
    shutil.rmtree(run.path / "model")
    with (run.path / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 31, "lo')


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_resume_on_other_servers_goes_straight_to_its_step(shoal, mode):
    config = shoal.text_job()
    run = shoal.train(config, *JOB, f"cluster.mode={mode}")
    weights, metrics = run.weights(), run.metrics()
    evaluations = (run.path / "evaluations.jsonl").read_text().count("\n")
    forget_after(run, 10)

    output = shoal.start("train", config, *JOB, f"cluster.mode={mode}", "cluster.servers=3").wait()
    assert "resuming from the checkpoint of step 10" in output
    assert run.metrics()[:10] == metrics[:10]
    assert run.steps() == list(range(1, 31))
    assert (run.path / "evaluations.jsonl").read_text().count("\n") == evaluations
    assert run.json("summary.json")["samples"] == sum(line["samples"] for line in metrics)
    if mode == "sync":
        assert run.weights() == weights


def test_a_damaged_checkpoint_falls_back_loudly(shoal):
    config = shoal.text_job()
    run = shoal.train(config, *JOB)
    weights = run.weights()
    (run.path / "checkpoints/step-30/checkpoint.json").unlink()
    moments = run.path / "checkpoints/step-20/first_moment.safetensors"
    moments.write_bytes(moments.read_bytes()[:-4] + b"oops")

    assert "exported step 10" in shoal.start("export", run, "--output", "early").wait()
    output = shoal.start("train", config, *JOB).wait()
    assert "WARNING: the checkpoint of step 30 is damaged" in output
    assert "step-20/first_moment.safetensors: its checksum does not match" in output
    assert "resuming from the checkpoint of step 10" in output
    assert run.weights() == weights
    assert (run.path / "checkpoints/step-20.damaged").is_dir()


def test_a_killed_runs_lock_does_not_block_its_resume(shoal):
    train, run = shoal.start_endless("checkpoint.every_steps=20", "checkpoint.keep=2")
    wait_for(lambda: len(run.steps()) > 100, "several checkpoints")
    servers = run.pids("servers")
    os.killpg(train.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, servers)), "the servers to end")
    assert 1 <= len(run.checkpoints()) <= 3
    again = shoal.start("train", "job.yaml", *ENDLESS)
    again.wait_for_output("resuming from the checkpoint")
    run.wait_for_progress()
    again.stop()
    assert run.steps() == list(range(1, run.checkpoints()[-1] + 1))


def bytes_moved(pid, counter):
    """`counter` is rchar or wchar, which count a process's bytes of files but not of sockets."""
    lines = Path(f"/proc/{pid}/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)[counter])


def test_servers_move_their_own_parts_and_a_kill_at_any_moment_leaves_whole_checkpoints(shoal):
    generator = random.Random(1)
    job = (
        *("model.config.hidden_size=128", "model.config.intermediate_size=512"),
        *("checkpoint.every_steps=1", "checkpoint.keep=2"),
    )
    train, run = shoal.start_endless(*job, servers=4, workers=1)
    run.wait_for_progress(10)
    first, *others = run.pids("servers")
    # The first is read first, so the others have had at least as many checkpoints to write.
    written = [bytes_moved(pid, "wchar") for pid in (first, *others)]
    assert written[0] < 1.25 * max(written[1:])
    assert "its part" not in train.output

    resource.prlimit(others[0], resource.RLIMIT_FSIZE, (200_000, 200_000))
    train.wait_for_output("could not write its part")
    saved = run.checkpoints()[-1]
    wait_for(lambda: run.checkpoints()[-1] > saved + 1, "checkpoints through the first server")

    for servers in (3, 4):
        pids = run.pids("servers")
        time.sleep(generator.uniform(0, 0.05))
        os.killpg(train.pid, signal.SIGKILL)
        wait_for(lambda pids=pids: not any(map(is_alive, pids)), "the servers to end")
        for step in run.checkpoints():
            shoal.start("export", run, "--output", f"{servers}-{step}", "--step", step).wait()
        parts = run.path.glob(f"checkpoints/step-{step}/state-*.bin")
        share = sum(part.stat().st_size for part in parts) / servers

        train, _ = shoal.start_endless(*job, servers=servers, workers=1)
        assert f"resuming from the checkpoint of step {step}" in train.output
        read = [bytes_moved(pid, "rchar") for pid in run.pids("servers")]
        assert min(read) > 0.8 * share
        assert read[0] < 1.75 * share
    assert "damaged" not in train.stop()


def test_a_full_disk_is_reported_and_destroys_nothing(shoal):
    train, run = shoal.start_endless("checkpoint.every_steps=50", "checkpoint.keep=1")
    wait_for(run.checkpoints, "a checkpoint")
    coordinator = run.pids("servers")[0]
    # No file of the first server can grow beyond this; its output stays below it.
    resource.prlimit(coordinator, resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))
    train.wait_for_output("failed, and the earlier ones are kept")
    train.wait_for_output("metrics.jsonl: cannot write")
    (kept,) = run.checkpoints()
    assert f"exported step {kept}" in shoal.start("export", run, "--output", "kept").wait()

    resource.prlimit(coordinator, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_for(lambda: max(run.checkpoints(), default=0) > kept, "the next checkpoint")
    train.stop()
    assert run.steps() == list(range(1, run.checkpoints()[-1] + 1))


def test_a_stop_without_a_checkpoint_is_a_failure(shoal):
    train, run = shoal.start_endless("cluster.reconnect_timeout_s=6")
    resource.prlimit(run.pids("servers")[0], resource.RLIMIT_FSIZE, (50_000, 50_000))
    os.kill(train.pid, signal.SIGTERM)
    assert "but the last checkpoint is of step 0" in train.wait(1)


def test_changes_that_alter_the_result_need_leave(shoal):
    config = shoal.text_job()
    run = shoal.train(config, *JOB)
    weights, metrics = run.weights(), run.metrics()
    assert shoal.train(config, *JOB, "train.micro_batch_size=5").metrics() == metrics

    longer = ("train", config, "train.max_steps=40", "optimizer.lr=0.001")
    refusal = shoal.start(*longer, "--allow-change", "train.max_steps").wait(2)
    assert "optimizer.lr is 0.003 rather than 0.001" in refusal
    assert "train.max_steps" not in refusal
    data = shoal.folder / "train.tsv"
    data.write_text(data.read_text() + "w1\tlow\n")
    assert "its samples have changed" in shoal.start("train", config, *JOB).wait(2)
    assert "have changed" in shoal.start("train", config, *JOB, "--allow-change=data.eval").wait(2)
    assert run.weights() == weights

    keys = ("train.max_steps", "optimizer.lr", "data.train")
    shoal.start(*longer, *(f"--allow-change={key}" for key in keys)).wait()
    assert run.metrics()[:30] == metrics
    assert run.steps()[-1] == 40


def test_a_finished_model_outlasts_mistaken_reruns(shoal):
    config = shoal.text_job()
    run = shoal.train(config, *JOB)
    files = [
        run.path / name for name in ("model/model.safetensors", "metrics.jsonl", "config.yaml")
    ]
    before = [file.read_bytes() for file in files]

    shorter = ("train.max_steps=10", "--allow-change=train.max_steps")
    assert "past the 10 steps" in shoal.start("train", config, *shorter).wait(2)
    data = shoal.folder / "train.tsv"
    rows = data.read_text()
    data.write_text(rows.replace("high", "upper"))
    renamed = ("data.eval=", "--allow-change=data.train")
    assert "its classes are not those" in shoal.start("train", config, *JOB, *renamed).wait(2)
    data.write_text(rows)
    assert shoal.status(run)["state"] == "finished"

    shutil.rmtree(run.path / "checkpoints")
    assert "done already" in shoal.start("train", config, *JOB).wait()
    assert "no checkpoint to go on from" in shoal.start("train", config, *shorter).wait(2)
    assert [file.read_bytes() for file in files] == before


def test_export_gives_the_model_of_any_kept_step(shoal):
    config = shoal.text_job()
    run = shoal.train(config, *JOB, "optimizer.schedule=constant", "cluster.servers=2")
    shoal.start("export", run, "--output", "last").wait()
    for file in (run.path / "model").iterdir():
        assert (shoal.folder / "last" / file.name).read_bytes() == file.read_bytes()
    shoal.start("export", run, "--output", "early", "--step", 20).wait()
    short = shoal.train(config, "train.max_steps=20", "optimizer.schedule=constant", name="short")
    assert read_weights(shoal.folder / "early") == short.weights()

    assert "it has 30, 20, 10" in shoal.start("export", run, "--output", "x", "--step", 5).wait(2)
    assert "already has a" in shoal.start("export", run, "--output", "last").wait(2)


def test_a_stored_checkpoint_of_format_1_exports_and_resumes(shoal):
    run = shoal.run()
    shutil.copytree(Path(__file__).parent / "stored/format-1", run.path / "checkpoints/step-5")
    shoal.start("export", run, "--output", "stored").wait()
    values = read_weights(shoal.folder / "stored").tobytes()
    assert hashlib.sha256(values).hexdigest()[:16] == "25832cd0acfc3562"

    sizes = ("hidden_size=4", "intermediate_size=4", "num_hidden_layers=1")
    job = (shoal.text_job(), *(f"model.config.{size}" for size in sizes), "train.max_steps=7")
    moved = (f"--allow-change={key}" for key in ("data.train", "model.vocab", "train.max_steps"))
    assert "resuming from the checkpoint of step 5" in shoal.start("train", *job, *moved).wait()
    assert run.steps() == [6, 7]
