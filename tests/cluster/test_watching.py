"""TensorBoard and Prometheus, reading what a job gives them."""

import contextlib
import json
import os
import shutil
import signal
import struct
import subprocess
import urllib.error

import pytest

from tests.cluster.hosts import need
from tests.harness import ENDLESS, fetch, free_address, wait_for


def as_float32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def assert_tensorboard_shows_the_files(shoal, run, fast):
    evaluations = map(json.loads, (run.path / "evaluations.jsonl").read_text().splitlines())
    expected = {}
    for section, lines in (("train", run.metrics()), ("eval", evaluations)):
        for line in lines:
            for name in line.keys() - {"step", "time"}:
                point = [line["step"], as_float32(line[name])]
                expected.setdefault(f"{section}/{name}", []).append(point)
    address = free_address()
    flags = [f"--logdir={run.path}/tensorboard", f"--load_fast={fast}", "--host=127.0.0.1"]
    flags += [f"--port={address.split(':')[1]}", "--samples_per_plugin=scalars=1000000"]
    shoal.spawn(["tensorboard", *flags])

    def shown():
        page = "data/plugin/scalars/scalars?run=.&tag="
        return {
            tag: [point[1:] for point in json.loads(fetch(address, page + tag))] for tag in expected
        }

    def has_read_all():
        with contextlib.suppress(urllib.error.URLError):
            return all(points[-1] == expected[tag][-1] for tag, points in shown().items())

    wait_for(has_read_all, "TensorBoard")
    assert {"train/loss", "train/lr", "train/grad_norm", "eval/accuracy"} <= expected.keys()
    assert shown() == expected


@pytest.mark.parametrize("fast", ["false", "true"])
def test_tensorboard_shows_each_step_once_across_a_kill_and_a_resume(shoal, fast):
    job = [shoal.text_job(), "optimizer.schedule=constant", "train.eval_every_steps=10"]
    run = shoal.train(*job, "train.max_steps=20")
    job.append("--allow-change=train.max_steps")
    killed = shoal.start("train", *job, ENDLESS[0])
    run.wait_for_step(60)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.popen.wait()
    # At another rate, so that the abandoned steps differ from those that stand.
    shoal.train(*job, "train.max_steps=45", "optimizer.lr=0.001", "--allow-change=optimizer.lr")
    assert run.steps() == list(range(1, 46))
    assert_tensorboard_shows_the_files(shoal, run, fast)


def test_a_run_without_events_gets_its_earlier_steps_too(shoal):
    job = [shoal.text_job(), "--allow-change=train.max_steps"]
    run = shoal.train(*job, "train.max_steps=10")
    shutil.rmtree(run.path / "tensorboard")
    shoal.train(*job, "train.max_steps=15")
    assert_tensorboard_shows_the_files(shoal, run, "false")


def test_promtool_accepts_every_page(shoal):
    need("promtool")
    _, run = shoal.start_endless("--metrics=0")
    run.wait_for_progress()
    cluster = run.json("cluster.json")
    for entry in cluster["servers"] + cluster["workers"]:
        for page in ("metrics", "healthz"):
            text = fetch(entry["metrics"], page)
            assert "\nshoal_" in text
            check = ["promtool", "check", "metrics"]
            done = subprocess.run(check, input=text, text=True, capture_output=True, timeout=60)
            assert done.returncode == 0, done.stdout + done.stderr
