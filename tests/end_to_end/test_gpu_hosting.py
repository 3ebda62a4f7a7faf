"""A worker that is started by hand, and holds the shard on its emulated GPU, is one process."""

import json
import os
import signal
from pathlib import Path

from tests.harness import ENDLESS, Shoal, free_address

GPU = {"SHOAL_CUDA_PLUGIN": str(Path("tests/cuda_emulator/libshoal_cuda_emulated.so").absolute())}
DEMAND = ["cluster.device=auto", "cluster.shards_on=gpu"]
JOB = [*DEMAND, "model.config.num_hidden_layers=1", "train.global_batch_size=2"]
JOB += ["data.eval=", "optimizer.schedule=constant", "--allow-change=train.max_steps"]
ON_GPU = "lies in the GPU memory of worker"


def test_a_follower_saves_its_shard_on_a_signal_and_outlasts_a_stop(shoal: Shoal) -> None:
    run = shoal.run()
    job = ["server", shoal.text_job(), *JOB, "cluster.security=encrypted"]
    server = shoal.start(*job, *ENDLESS)
    worker = shoal.start("worker", "--join", run, "--follow", environment=GPU)
    run.wait_for_progress(2)
    os.kill(worker.pid, signal.SIGTERM)
    assert "shard: the job has let this server go" in worker.wait()
    assert run.checkpoints()[-1] == run.steps()[-1]

    worker = shoal.start("worker", "--join", run, "--follow", environment=GPU)
    run.wait_for_progress(2)
    assert f"{ON_GPU} {worker.pid}" in server.stop()
    worker.wait_for_output("the last one has stopped", "waiting for the coordinator")
    end = run.steps()[-1] + 2
    assert f"{ON_GPU} {worker.pid}" in shoal.start(*job, f"train.max_steps={end}").wait()
    worker.wait()
    assert run.steps() == list(range(1, end + 1))


def test_more_steps_copy_no_more_weights_and_the_trace_has_both_roles(shoal: Shoal) -> None:
    config = shoal.text_job()
    copied = []
    for steps in [2, 10]:
        address = free_address()
        job = [*JOB, "model.config.intermediate_size=512", f"train.max_steps={steps}"]
        job += [f"output_dir=run{steps}", "trace.first_step=2", "trace.steps=1"]
        server = shoal.start("server", config, *job, "--listen", address)
        counting = GPU | {"SHOAL_EMULATED_COUNTERS": str(shoal.folder)}
        worker = shoal.start("worker", "--join", address, environment=counting)
        assert "Shards: gpu, because" in server.wait()
        worker.wait()
        counters = json.loads((shoal.folder / f"{worker.pid}.json").read_text())
        copied.append(counters["bytes_to_devices"] + counters["bytes_to_host"])
    run = shoal.run("run10")
    assert 0 < copied[1] - copied[0] < len(run.weights().tobytes())
    spans = [event for event in run.json("trace.json")["traceEvents"] if event["ph"] == "X"]
    assert {"compute", "pulling", "pushing", "sum", "update"} <= {span["name"] for span in spans}
    assert len({span["pid"] for span in spans}) == 1


def test_a_first_worker_without_a_gpu_ends_a_job_that_demands_one(shoal: Shoal) -> None:
    server = shoal.start("server", shoal.text_job(), *JOB)
    worker = shoal.start("worker", "--join", shoal.run(), "--device=cpu")
    for process in [server, worker]:
        assert "cluster.shards_on is gpu, but this worker has no GPU" in process.wait(2)


def test_a_worker_that_fails_on_its_data_saves_its_shard_first(shoal: Shoal) -> None:
    run = shoal.run()
    job = [*DEMAND, "train.global_batch_size=2", "data.eval=", *ENDLESS]
    shoal.start("server", shoal.picture_job(depths=(1,)), *job)
    worker = shoal.start("worker", "--join", run, environment=GPU)
    run.wait_for_step(1)
    for image in shoal.folder.rglob("*.png"):
        image.unlink()
    assert "shard: the job has let this server go" in worker.wait(2)
    assert run.checkpoints() == run.steps()[-1:]


def test_auto_gives_no_shard_to_a_worker_that_may_be_one_of_many(shoal: Shoal) -> None:
    job = [*JOB, "cluster.shards_on=auto", "train.max_steps=1"]
    server = shoal.start("server", shoal.text_job(), *job)
    shoal.start("worker", "--join", shoal.run(), environment=GPU).wait()
    assert "Shards: cpu, because this worker was started by hand" in server.wait()
