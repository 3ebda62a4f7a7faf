"""How weights and gradients travel: it changes the traffic, and at most the rounding."""

import array
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.harness import ENDLESS, VOCABULARY, Shoal, read_weights, relative_change, wait_for

STEPS = 12
TRAFFIC = re.compile(r"pulled (\d+) bytes, pushed (\d+); (\d+) went through shared memory")


def traffic(run):
    """The bytes that the first worker pulled, pushed, and moved through shared memory."""
    return tuple(map(int, TRAFFIC.search((run.path / "logs/worker-0.log").read_text()).groups()))


def test_transport_and_connections_change_no_bit(shoal):
    job = [shoal.text_job(), f"train.max_steps={STEPS}", "cluster.servers=2"]
    shared = shoal.train(*job, name="shared")
    for connections in (1, 3):
        tcp = ["cluster.transport=tcp", f"cluster.connections={connections}"]
        run = shoal.train(*job, *tcp, name=f"tcp{connections}")
        assert run.weights() == shared.weights()
        assert traffic(run)[2] == 0
    pulled, pushed, through_memory = traffic(shared)
    assert through_memory > (pulled + pushed) / 2


def test_only_the_rows_in_use_travel_and_the_others_still_decay(shoal):
    config = shoal.text_job()
    spare = [f"unseen{index}" for index in range(20_000)]
    (shoal.folder / "vocab.txt").write_text("\n".join(VOCABULARY + spare) + "\n")
    job = [config, f"train.max_steps={STEPS}", "data.eval=", "optimizer.schedule=constant"]
    job += ["optimizer.warmup_ratio=0", "optimizer.weight_decay=0.5"]
    initial = shoal.train(*job, "optimizer.lr=0", name="initial").weights()
    run = shoal.train(*job)

    model_bytes = 4 * len(initial)
    pulled, pushed, _ = traffic(run)
    assert pulled < 0.05 * STEPS * model_bytes
    assert pushed - model_bytes < 0.05 * STEPS * model_bytes
    middle = slice(len(initial) // 2, len(initial) // 2 + 64)
    decayed = [weight * (1 - 0.003 * 0.5) ** STEPS for weight in initial[middle]]
    assert list(run.weights()[middle]) == pytest.approx(decayed, rel=1e-5)


def test_narrow_wires_cut_the_traffic_and_only_round(shoal):
    job = [shoal.text_job(), f"train.max_steps={STEPS}", "data.eval="]
    initial = shoal.train(*job, "optimizer.lr=0", name="initial").weights()
    full = shoal.train(*job, name="fp32")
    half = shoal.train(*job, "cluster.wire=bf16", name="bf16")

    assert traffic(half)[0] == traffic(full)[0] // 2
    # The losses differ by 2e-5, and by at most 1.3e-4 with five other seeds. The weights differ by
    # 1.6% of their change, which Adam makes of roundings of 0.4%. The next test is the exact one.
    assert half.losses() == pytest.approx(full.losses(), abs=3e-4)
    assert 0 < relative_change(half.weights(), full.weights(), initial) < 0.04

    settings = ["cluster.wire=int8", "cluster.servers=2", "train.eval_every_steps=5"]
    process = shoal.start("train", *job[:-1], *settings)
    process.wait()
    assert "results depend on how a step is cut" in process.output
    quarter = shoal.run()
    # Three evaluations and the first step pull floats, and the initial weights are pushed so.
    model_bytes = 4 * len(initial)
    pulled, pushed, _ = traffic(quarter)
    assert pulled - 4 * model_bytes < 0.3 * STEPS * model_bytes
    assert pushed - model_bytes < 0.3 * STEPS * model_bytes
    # The losses differ by 2.3e-4, and the weights by 17% of their change. In so small a model many
    # blocks mix large and small gradients, and Adam magnifies the noise in the small ones.
    assert quarter.losses() == pytest.approx(full.losses(), abs=1e-3)
    assert 0 < relative_change(quarter.weights(), full.weights(), initial) < 0.3


def to_bf16(values, *, truncate=False):
    """Returns the nearest bf16 numbers, ties to even, or those towards zero."""
    words = array.array("I", array.array("f", values).tobytes())
    if not truncate:
        words = (word + 0x7FFF + (word >> 16 & 1) for word in words)
    return array.array("f", array.array("I", (word & 0xFFFF0000 for word in words)).tobytes())


def test_bf16_rounds_each_weight_and_gradient_to_the_nearest_and_does_nothing_else(shoal):
    """One step of plain SGD, at a rate so large that the weights' change is the gradient."""
    rate = 2**29
    job = [shoal.text_job(), "train.max_steps=1", "data.eval=", "cluster.servers=2"]
    job += ["optimizer.type=sgd", "optimizer.schedule=constant", "optimizer.warmup_ratio=0"]
    job += ["optimizer.weight_decay=0", "optimizer.clip_norm=0"]
    export = shoal.train(*job, "optimizer.lr=0", name="initial").path / "model"
    initial = read_weights(export)

    def gradient_at(weights, wire, name):
        folder = shutil.copytree(export, shoal.folder / f"{name}-start")
        file = folder / "model.safetensors"
        file.write_bytes(file.read_bytes()[: -4 * len(weights)] + weights.tobytes())
        settings = [f"model.pretrained={folder}", f"optimizer.lr={rate}", f"cluster.wire={wire}"]
        ends = shoal.train(*job, *settings, name=name).weights()
        return [(start - end) / rate for start, end in zip(weights, ends, strict=True)]

    exact = gradient_at(to_bf16(initial), "fp32", "exact")

    def is_rounded(gradient):
        # One rounding to bf16's 8 bits, and one of a weight below 2 to fp32's 24.
        return gradient == pytest.approx(exact, rel=2**-8, abs=2**-23 / rate)

    assert is_rounded(gradient_at(initial, "bf16", "bf16"))

    # The limit is tight enough for these planted bugs to exceed it.
    assert not is_rounded(gradient_at(to_bf16(initial, truncate=True), "bf16", "truncated"))
    assert not is_rounded(list(to_bf16(exact, truncate=True)))
    assert not is_rounded([*exact[:-1], 0])


def test_a_servers_threads_change_no_bit(shoal: Shoal) -> None:
    # Only a model of several MiB is added on several threads.
    wide = ["model.config.hidden_size=256", "model.config.intermediate_size=6400"]
    job = [shoal.text_job(), *wide, "train.deterministic=true", "train.max_steps=4", "data.eval="]
    job += ["train.global_batch_size=4", "train.micro_batch_size=1"]

    def weights(threads: int) -> object:
        run = shoal.run(f"threads{threads}")
        server = shoal.start("server", *job, f"output_dir={run.path}", f"--threads={threads}")
        for _ in range(2):
            shoal.start("worker", "--join", run.path, "--threads=1")
        server.wait()
        return run.weights()

    assert weights(4) == weights(1)


def test_a_server_lets_go_of_a_killed_workers_memory(shoal):
    train, run = shoal.start_endless(servers=2, workers=2)
    server, victim = run.pids("servers")[1], run.pids("workers")[0]
    maps = Path(f"/proc/{victim}/maps").read_text()
    (label,) = re.findall(r" rw-s .*(memfd:shoal-\w+)", maps)

    def server_has_it():
        return label in Path(f"/proc/{server}/maps").read_text()

    wait_for(server_has_it, "the server to map the worker's gradient")
    os.kill(victim, signal.SIGKILL)
    wait_for(lambda: not server_has_it(), "the server to unmap it")
    run.wait_for_progress()
    train.stop()


def test_a_trace_holds_the_chosen_steps_of_every_process(shoal):
    shape = ["cluster.servers=2", "train.max_steps=9"]
    run = shoal.train(shoal.text_job(), *shape, "trace.first_step=4", "trace.steps=2")
    spans = [event for event in run.json("trace.json")["traceEvents"] if event["ph"] == "X"]

    assert {span["args"]["step"] for span in spans} == {4, 5}
    assert {"compute", "pulling", "pushing", "sum", "update"} <= {span["name"] for span in spans}
    assert len({span["pid"] for span in spans}) == 3
    assert sum(span["args"]["samples"] for span in spans if span["name"] == "compute") == 32


def test_a_trace_holds_no_steps_of_an_earlier_run_and_says_if_it_has_none(shoal):
    train, run = shoal.start_endless("trace.first_step=1", "trace.steps=2", servers=1, workers=1)
    assert "trace.json" in train.stop()
    later = ["trace.first_step=999999", "trace.steps=1"]
    resumed = shoal.start("train", run.path / "config.yaml", *later)
    run.wait_for_progress()
    assert "no trace: the job ran none of the steps from trace.first_step" in resumed.stop()


def test_weights_that_are_read_in_place_survive_freezes_and_kills(shoal):
    # Chunks are read in place only if they are whole pages, as a large model's are.
    wide = ["model.config.hidden_size=256", "model.config.intermediate_size=6400"]
    job = [shoal.text_job(), *wide, "train.deterministic=true", *ENDLESS, "data.eval="]
    job += ["optimizer.schedule=constant"]
    job += ["optimizer.lr=1e-4", "train.global_batch_size=4", "train.micro_batch_size=1"]
    shape = ["cluster.servers=2", "cluster.replicas=2", "cluster.workers=2"]
    train = shoal.start("train", *job, *shape, "checkpoint.every_steps=7")
    run = shoal.run()
    run.wait_for_step(4)
    worker = run.wait_for_members("workers", 2)[0]
    wait_for(
        lambda: Path(f"/proc/{worker}/maps").read_text().count("memfd:shoal-") > 20,
        "the worker to map each chunk",
    )
    os.kill(worker, signal.SIGSTOP)
    run.wait_for_progress(2)
    os.kill(worker, signal.SIGCONT)
    run.wait_for_progress(2)
    server = run.pids("servers")[1]
    os.kill(server, signal.SIGKILL)
    run.wait_for_members("servers", 2, without=[server])
    run.wait_for_progress(2)
    shoal.start("stop", run, "--finish").wait()
    train.wait()

    job += [f"train.max_steps={run.steps()[-1]}", "cluster.transport=tcp"]
    assert run.weights() == shoal.train(*job, name="calm").weights()
