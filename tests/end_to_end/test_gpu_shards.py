"""Jobs whose shards lie on emulated GPUs give the host's bits, whatever befalls their workers."""

import array
import math
import os
import re
import signal
from pathlib import Path

import pytest

from tests.harness import ENDLESS, Process, Run, Shoal, read_state, read_tensors, wait_for

PLUGIN = Path("tests/cuda_emulator/libshoal_cuda_emulated.so").absolute()
JOB = ["cluster.device=cuda", "model.config.num_hidden_layers=1", "train.global_batch_size=3"]
JOB += ["train.precision=fp32", "optimizer.schedule=constant", "--allow-change=train.max_steps"]
EXACT = ["train.deterministic=true", "train.micro_batch_size=1", "data.eval="]
ON_GPU = "cluster.shards_on=gpu"
ON_HOST = "cluster.shards_on=cpu"
OPTIMIZERS = {
    "adamw": ["optimizer.type=adamw"],
    "lamb": ["optimizer.type=lamb"],
    "sgd": ["optimizer.type=sgd", "optimizer.momentum=0.9", "optimizer.weight_decay=0.01"],
}


def emulated(gpus: int = 1, **settings: object) -> dict[str, str]:
    named = {f"SHOAL_EMULATED_{name.upper()}": str(value) for name, value in settings.items()}
    return {"SHOAL_CUDA_PLUGIN": str(PLUGIN), "SHOAL_EMULATED_GPUS": str(gpus), **named}


def start(shoal: Shoal, *settings: str, gpus: int = 1, **machine: object) -> Process:
    config = shoal.folder / "job.yaml"
    if not config.exists():
        shoal.text_job()
    return shoal.start("train", config, *JOB, *settings, environment=emulated(gpus, **machine))


def holders(output: str) -> list[int]:
    """Returns the pid of the worker that got each shard, term after term."""
    assert "lies in the host memory" not in output, output
    return [int(pid) for pid in re.findall(r"lies in the GPU memory of worker (\d+)", output)]


def result(run: Run) -> dict[str, object]:
    """Returns the losses, the export, and the weights and moments of the last checkpoint."""
    state = read_state(run.path / f"checkpoints/step-{run.steps()[-1]}")
    assert any(state["first_moment"])
    return {"losses": run.losses(), "export": run.weights().tobytes(), **state}


def result_on_host(shoal: Shoal, steps: int, *settings: str) -> dict[str, object]:
    train = start(shoal, *settings, ON_HOST, f"train.max_steps={steps}", "output_dir=host")
    assert holders(train.wait()) == []
    return result(shoal.run("host"))


def finish(shoal: Shoal, train: Process) -> str:
    shoal.run().wait_for_progress(2)
    shoal.start("stop", shoal.run(), "--finish").wait()
    return train.wait()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimizer_gives_the_bits_of_the_host(shoal: Shoal, optimizer: str) -> None:
    job = [*EXACT, *OPTIMIZERS[optimizer]]
    expected = result_on_host(shoal, 5, *job)
    for gpus in [1, 2, 3]:
        train = start(shoal, *job, ON_GPU, "train.max_steps=5", f"output_dir=on{gpus}", gpus=gpus)
        assert len(holders(train.wait())) == 1
        assert result(shoal.run(f"on{gpus}")) == expected, gpus


@pytest.mark.parametrize(("optimizer", "gpus"), [("adamw", 3), ("lamb", 2), ("sgd", 1)])
def test_the_bits_stay_through_a_kill_a_second_worker_and_a_change_of_store(
    shoal: Shoal, optimizer: str, gpus: int
) -> None:
    job = [*EXACT, *OPTIMIZERS[optimizer], "checkpoint.every_steps=3"]
    run = shoal.run()
    train = start(shoal, *job, *ENDLESS, ON_GPU, gpus=gpus)
    wait_for(run.checkpoints, "a checkpoint")
    os.kill(holders(train.output)[0], signal.SIGKILL)
    train.wait_for_output(" from the checkpoint of step")
    shoal.start("scale", run, "--workers=2").wait()
    wait_for(run.shared_a_step, "a step of two workers")
    assert len(set(holders(train.stop()))) == 2

    train = start(shoal, *job, *ENDLESS, ON_HOST, gpus=gpus)
    run.wait_for_progress(2)
    assert holders(train.stop()) == []

    output = finish(shoal, start(shoal, *job, *ENDLESS, ON_GPU, gpus=gpus))
    assert "resuming from the checkpoint" in output
    assert len(holders(output)) == 1
    assert result(run) == result_on_host(shoal, run.steps()[-1], *job)


def test_no_step_is_lost_to_a_signal_a_scale_a_stop_or_the_first_servers_death(
    shoal: Shoal,
) -> None:
    run = shoal.run()
    train = start(shoal, *EXACT, *ENDLESS)
    run.wait_for_step(2)
    assert "Shards: gpu, because the job has one worker" in train.output
    (first,) = holders(train.output)
    status = shoal.status(run)
    assert [server["shard"] for server in status["servers"]] == [None]
    assert [(worker["pid"], worker["shard"]) for worker in status["workers"]] == [(first, 0)]
    assert "; shard 0 in GPU memory;" in shoal.start("status", run).wait()

    (server,) = run.pids("servers")
    os.kill(server, signal.SIGKILL)
    train.wait_for_output("every shard has a copy left")
    shoal.start("scale", run, "--workers=2").wait()
    (second,) = set(run.wait_for_members("workers", 2)) - {first}
    os.kill(first, signal.SIGTERM)
    wait_for(lambda: holders(train.output) == [first, first, second], "the shard to move")
    # Until `train` has collected the exit, it would count that worker as one of the next two.
    wait_for(lambda: not Path(f"/proc/{first}").exists(), "the first worker's exit")
    run.wait_for_progress(2)
    # The new worker is named worker-0, so it would be the one to stay but for the other's shard.
    shoal.start("scale", run, "--workers=2").wait()
    run.wait_for_members("workers", 2, without=[first])
    shoal.start("scale", run, "--workers=1").wait()
    assert run.wait_for_members("workers", 1) == [second]

    run.wait_for_progress(2)
    shoal.start("stop", run).wait()
    output = train.wait(3)
    assert "joined as a spare" not in output
    assert output.count("no step was lost") == 1
    assert "replaying" not in output
    assert run.checkpoints()[-1] == run.steps()[-1]

    # A terminal sends Ctrl-C to all processes at once.
    train = start(shoal, *EXACT, *ENDLESS)
    run.wait_for_progress(2)
    os.killpg(train.pid, signal.SIGINT)
    assert len(holders(train.wait(128 + signal.SIGINT))) == 1
    assert run.checkpoints()[-1] == run.steps()[-1]
    assert result_on_host(shoal, run.steps()[-1], *EXACT)["losses"] == run.losses()


def test_a_holder_outwaits_a_failing_checkpoint_and_a_stalled_coordinator(shoal: Shoal) -> None:
    run = shoal.run()
    train = start(shoal, *EXACT, *ENDLESS)
    run.wait_for_step(2)
    obstacle = run.path / "checkpoints"
    if obstacle.exists():
        obstacle.rmdir()
    obstacle.touch()
    shoal.start("scale", run, "--workers=0").wait()
    train.wait_for_output("; trying again, for up to")
    obstacle.unlink()
    shoal.start("scale", run, "--workers=1").wait()
    train.wait_for_output("no step was lost")
    run.wait_for_progress(2)

    (server,) = run.pids("servers")
    os.kill(server, signal.SIGSTOP)
    os.killpg(train.pid, signal.SIGTERM)
    log = run.path / "logs/worker-0.log"
    wait_for(lambda: "shard: waiting for the coordinator" in log.read_text(), "the shard's wait")
    os.kill(server, signal.SIGCONT)
    assert "replaying" not in train.wait(128 + signal.SIGTERM)
    assert run.checkpoints()[-1] == run.steps()[-1]


def test_two_replicas_on_two_workers_survive_a_kill_without_a_replay(shoal: Shoal) -> None:
    run = shoal.run()
    cluster = ["cluster.servers=2", "cluster.replicas=2", "cluster.workers=2"]
    train = start(shoal, *EXACT, *ENDLESS, ON_GPU, *cluster, gpus=2)
    run.wait_for_step(2)
    victim, survivor = holders(train.output)
    os.kill(victim, signal.SIGKILL)
    train.wait_for_output("every shard has a copy left")
    assert len(run.pids("servers")) == 2
    output = finish(shoal, train)
    assert "was lost" not in output
    assert holders(output)[3:] == [survivor]
    assert result(run) == result_on_host(shoal, run.steps()[-1], *EXACT)


def test_a_frozen_holder_is_given_up_with_its_worker(shoal: Shoal) -> None:
    run = shoal.run()
    timeouts = ["cluster.worker_timeout_s=3", "cluster.server_timeout_s=3600"]
    train = start(shoal, *EXACT, *ENDLESS, *timeouts)
    run.wait_for_step(2)
    holder = holders(train.output)[0]
    os.kill(holder, signal.SIGSTOP)
    wait_for(lambda: re.search(f"server in worker {holder} .* silent for 3 s", train.output), "it")
    os.kill(holder, signal.SIGCONT)
    output = finish(shoal, train)
    assert set(holders(output)) == {holder}
    assert "was lost" not in output


def test_a_step_that_kills_every_holder_ends_the_job(shoal: Shoal) -> None:
    job = [*EXACT, *ENDLESS, "cluster.max_lease_failures=2"]
    output = start(shoal, *job, fault="crash", crash_at=1500).wait(1)
    assert re.search(r"illegal memory access.*; \d workers died on .*step \d+", output), output
    assert len(set(holders(output))) >= 2


def test_evaluations_the_best_model_and_scoring_do_not_depend_on_the_store(shoal: Shoal) -> None:
    job = ["train.deterministic=true", "train.micro_batch_size=3", "train.max_steps=6"]
    job += ["train.eval_every_steps=2", "train.best_metric=loss"]
    expected = result_on_host(shoal, 6, *job)
    run = shoal.run()
    assert len(holders(start(shoal, *job, ON_GPU, gpus=2).wait())) == 1
    assert result(run) == expected
    assert run.json("summary.json")["eval"] == shoal.run("host").json("summary.json")["eval"]

    on_cpu = [run.path / "config.yaml", "cluster.device=cpu"]
    shoal.start("eval", *on_cpu).wait()
    assert run.json("eval.json")["loss"] == pytest.approx(
        run.json("summary.json")["eval"]["loss"], abs=1e-5
    )
    assert "set cluster.shards_on to auto" in shoal.start("train", *on_cpu).wait(2)
    longer = ["train.max_steps=7", "--allow-change=train.max_steps"]
    shoal.start("train", *on_cpu, "cluster.shards_on=auto", *longer).wait()
    assert run.steps() == list(range(1, 8))


def test_async_steps_are_applied_in_order_and_only_on_request_on_the_gpu(shoal: Shoal) -> None:
    job = ["cluster.mode=async", "cluster.max_staleness=2", "data.eval=", "train.max_steps=12"]
    # The weights barely move, so the moments depend on the steps' order but not on their staleness.
    job += ["optimizer.lr=1e-12"]
    output = start(shoal, *job, "output_dir=auto").wait()
    assert "Shards: cpu, because the job is async" in output
    assert holders(output) == []
    assert len(holders(start(shoal, *job, ON_GPU, "cluster.workers=2", gpus=2).wait())) == 1
    run = shoal.run()
    assert run.steps() == list(range(1, 13))
    assert max(line["staleness"] for line in run.metrics()) <= 2
    moments = "checkpoints/step-12/first_moment.safetensors"
    found, expected = (
        array.array("f", b"".join(read_tensors(each.path / moments).values()))
        for each in [run, shoal.run("auto")]
    )
    assert math.dist(found, expected) < 1e-4 * math.hypot(*expected)


def test_auto_falls_back_on_the_host_without_room_and_gpu_refuses(shoal: Shoal) -> None:
    # cuBLASLt's workspace takes 32 MiB.
    job = ["model.config.intermediate_size=8192", "data.eval=", "train.max_steps=1"]
    output = start(shoal, *job, mib=44).wait()
    assert "Shards: cpu, because the state" in output
    assert "shard 0 lies in the host memory of server" in output
    output = start(shoal, *job, ON_GPU, "output_dir=refused", mib=44).wait(2)
    assert "cluster.shards_on is gpu, but the state needs" in output
