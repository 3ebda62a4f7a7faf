"""`shoal bench`, and the trace that it reads. Nothing here depends on how fast anything is."""

import json
import os
import re
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.harness import TINY_BERT, Run, is_alive

READY = Path("configs/bench").absolute()
BRIEF = ["--warm-up=2", "--steps=3", "--repeats=1", "--output=out"]
TINY = [f"model.config.{name}={value}" for name, value in TINY_BERT.items()]
ENDLESS = "--warm-up=1000000"


def points(shoal):
    return json.loads((shoal.folder / "out/bench.json").read_text())["points"]


def tokens_a_sample(point):
    return point["tokens_per_second"]["median"] / point["samples_per_second"]["median"]


def test_a_traced_job_leaves_the_spans_of_its_steps(shoal):
    cluster = ["cluster.servers=2", "cluster.workers=2"]
    run = shoal.train(shoal.text_job(), *cluster, "trace.first_step=2", "trace.steps=3")
    events = run.json("trace.json")["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert {span["args"]["step"] for span in spans} == {2, 3, 4}
    kinds = {(span["cat"], span["name"]) for span in spans}
    assert kinds >= {("worker", name) for name in ["compute", "data", "pulling", "pushing", "push"]}
    assert kinds >= {("server", "sum"), ("server", "update")}
    named = {event["pid"] for event in events if event["name"] == "process_name"}
    assert named >= {span["pid"] for span in spans}
    assert len({span["pid"] for span in spans if span["name"] == "update"}) == 2
    for step in [2, 3, 4]:
        leases = [s["args"] for s in spans if s["name"] == "compute" and s["args"]["step"] == step]
        # A lease that another worker finished first may end early, or before it has any counts.
        computed = [c for c in leases if c.get("flops", 0) > c.get("tokens", 0) > c["samples"]]
        assert sum(lease["samples"] for lease in computed) >= 16


def test_a_sweep_reports_every_point_in_every_form(shoal):
    sweep = ["--sweep=cluster.workers=1,2", "--sweep=data.max_length=16,64", "--scaling=weak"]
    output = shoal.start("bench", shoal.text_job(96), *sweep, *BRIEF, "--repeats=2").wait()
    order = re.findall(r"repeat (\d) of 2, point (\d) ", output)
    assert ["".join(run) for run in order] == ["11", "12", "21", "22"]
    one, two, too_long, _ = points(shoal)
    assert two["values"] == {"data.max_length": 16, "cluster.workers": 2}
    assert [one["global_batch_size"], two["global_batch_size"]] == [16, 32]
    assert two["efficiency"]["median"] == pytest.approx(two["speed_up"]["median"] / 2)
    for point in [one, two]:
        assert len(point["runs"]) == 2
        assert sum(point["step_parts"].values()) == pytest.approx(point["step_seconds"]["median"])
        assert point["step_parts"]["compute"] > 0
        assert point["peak_memory_bytes"]["min"] > 0
        for run in point["runs"]:
            samples = run["samples_per_second"] * run["step_seconds"]
            assert samples == pytest.approx(point["global_batch_size"])
    assert too_long["state"] == "failed"
    assert "max_position_embeddings" in too_long["reason"]

    out = shoal.folder / "out"
    assert (out / "bench.txt").read_text() in output
    for name in ["rate", "speed_up", "efficiency", "step_time"]:
        text = "".join(ElementTree.parse(out / f"{name}.svg").getroot().itertext())
        assert one["devices"][0] in text
    assert not list(out.rglob("*.safetensors"))
    assert not shoal.run().path.exists()
    assert (out / "points/1/run/evaluations.jsonl").read_text() == ""


def test_synthetic_samples_fill_their_length_in_every_task(shoal):
    tasks = (
        "classification,multi_label,regression,token_classification,question_answering,pretraining"
    )
    sweep = [f"--sweep=task={tasks}", "data.max_length=12", "train.global_batch_size=3"]
    shoal.start("bench", shoal.text_job(), "--synthetic", *sweep, *BRIEF).wait()
    assert [point.get("reason") for point in points(shoal)] == [None] * 6
    assert list(map(tokens_a_sample, points(shoal))) == pytest.approx([12] * 6)


@pytest.mark.parametrize(
    ("name", "overrides", "tokens"),
    [
        ("bert-base", [*TINY, "data.max_length=9"], 9),
        (
            "bert-small",
            [*TINY, "data.max_length=9", "task=pretraining", "data.next_sentence=true"],
            9,
        ),
        ("bert-base", ["model.type=convnet", "task=image_classification"], 1),
    ],
)
def test_the_ready_configs_need_no_files(shoal, name, overrides, tokens):
    small = ["train.global_batch_size=3", "cluster.device=cpu"]
    shoal.start("bench", READY / f"{name}.yaml", "--synthetic", *overrides, *small, *BRIEF).wait()
    assert tokens_a_sample(points(shoal)[0]) == pytest.approx(tokens)


def test_bad_input_is_refused_before_anything_runs(shoal):
    job = shoal.text_job()
    assert "cluster.mode" in shoal.start("bench", job, "--sweep=cluster.mod=sync", *BRIEF).wait(2)
    assert "-4" in shoal.start("bench", job, "--sweep=train.global_batch_size=4,-4", *BRIEF).wait(2)
    assert not (shoal.folder / "out").exists()
    (shoal.folder / "out").mkdir()
    (shoal.folder / "out/bench.json").write_text("mine")
    assert "not an empty folder" in shoal.start("bench", job, *BRIEF).wait(2)
    assert [path.read_text() for path in (shoal.folder / "out").iterdir()] == ["mine"]


def test_a_run_past_its_deadline_is_a_row(shoal):
    shoal.start("bench", shoal.text_job(), *BRIEF, ENDLESS, "--timeout=1").wait(1)
    assert "--timeout" in points(shoal)[0]["reason"]


def processes_of(shoal, point):
    """Waits for the point's job to train; returns its `shoal train`, server and worker."""
    run = Run(shoal.folder / f"out/points/{point}/run")
    run.wait_for_step(1)
    members = run.wait_for_members("servers", 1) + run.wait_for_members("workers", 1)
    train = int(Path(f"/proc/{members[0]}/stat").read_text().rsplit(")", 1)[1].split()[1])
    return [train, *members]


def test_a_killed_job_is_a_row_and_a_signal_leaves_no_process(shoal):
    bench = shoal.start("bench", shoal.text_job(), "--sweep=seed=1,2", *BRIEF, ENDLESS)
    first = processes_of(shoal, 1)
    os.kill(first[0], signal.SIGKILL)
    second = processes_of(shoal, 2)
    bench.stop()
    assert not any(map(is_alive, first + second))
    assert [point["state"] for point in points(shoal)] == ["failed", "not run"]
    assert "signal 9" in points(shoal)[0]["reason"]


def test_ctrl_c_keeps_the_finished_runs(shoal):
    bench = shoal.start("bench", shoal.text_job(), *BRIEF, "--repeats=1000")
    bench.wait_for_output("repeat 2 of")
    os.killpg(bench.pid, signal.SIGINT)
    assert "samples/s  " in bench.wait(128 + signal.SIGINT)
    (point,) = points(shoal)
    assert point["state"] == "measured"
    assert len(point["runs"]) >= 2
    assert (shoal.folder / "out/points/1/run/trace.json").exists()


def test_a_size_that_does_not_fit_is_a_row_that_says_so(shoal):
    huge = ["data.max_length=512", "model.config.max_position_embeddings=512"]
    huge += ["model.config.intermediate_size=65536", "train.micro_batch_size=4096"]
    sweep = ["--synthetic", "train.global_batch_size=4096", "cluster.max_lease_failures=1"]
    shoal.start("bench", shoal.text_job(), *huge, *sweep, *BRIEF).wait(1)
    assert points(shoal)[0]["reason"].startswith("a worker failed: no memory for a micro-batch")
