"""Every task in every precision against the CPU, with each pair of task, precision and 1 to 3 GPUs.

worker/backend/cuda/README.md#tolerances derives the tolerances.
"""

import math

import pytest
import torch

from tests.parity.image_job import ImageJob
from tests.parity.jobs import BertJob, ConvnetJob
from tests.parity.outcome import LOSS_TOLERANCE, Outcome
from tests.parity.task_jobs import JOBS

ROUNDINGS_TO_LOSS = 14 * 2 + 8
TOLERANCES = {
    "fp32": LOSS_TOLERANCE,
    "tf32": math.sqrt(ROUNDINGS_TO_LOSS) * 2**-10,
    "bf16": math.sqrt(ROUNDINGS_TO_LOSS) * 2**-8,
    "fp16": math.sqrt(ROUNDINGS_TO_LOSS) * 2**-11,
}
TASKS = ["classification", *JOBS, "convnet"]


def loss_error(outcome, reference):
    losses = reference.column("loss")
    return ((outcome.column("loss") - losses).abs() / losses.clamp(min=1)).max().item()


@pytest.mark.parametrize("task", TASKS)
def test_gpus_follow_the_cpu(shoal, make_job, train_on_gpus, record_property, task):
    # The same few rows in each step, so that the loss falls by far more than any tolerance.
    size = {"rows": 5, "batch": 5}
    if task == "convnet":
        job = ConvnetJob(shoal.folder, seed=0, side=20, **size)
        settings = []
    else:
        size |= {"steps": 10 if task == "classification" else 5, "lr": 5e-3}
        job = BertJob(shoal.folder, **size) if task == "classification" else make_job(task, **size)
        # One head of 32, which the 16-bit precisions give to the fused kernels.
        settings = ["model.dropout=0.1", "model.config.num_attention_heads=1"]
    config = shoal.write_config(job.config)
    cpu = Outcome.of(shoal.train(config, *settings))
    idle = Outcome.of(shoal.train(config, *settings, "optimizer.lr=1e-12", name="idle"))
    assert loss_error(idle, cpu) > 3 * max(TOLERANCES.values())

    for index, (precision, tolerance) in enumerate(TOLERANCES.items()):
        gpus = 1 + (index + TASKS.index(task)) % 3
        outcome = train_on_gpus(
            job, *settings, f"train.precision={precision}", name=precision, gpus=gpus
        )
        assert shoal.run(precision).json("summary.json")["precision"] == precision
        assert outcome.column("step").tolist() == cpu.column("step").tolist()
        loss = loss_error(outcome, cpu)
        norm = abs(outcome.steps[0]["grad_norm"] / cpu.steps[0]["grad_norm"] - 1)
        record_property(f"{precision} on {gpus}", f"loss {loss:.1e}, first grad_norm {norm:.1e}")
        assert loss <= tolerance, precision
        # The estimate does not cover a ReLU or a maximum that flips. The emulator's models_test
        # holds the convnet's whole gradient to it, on inputs where none can.
        if task != "convnet" or precision == "fp32":
            assert norm <= math.sqrt(2) * tolerance, precision


# At most ten convolutions, each of which rounds its weight, its output and that of its norm.
NETWORKS = {"mobilenet_v2": [1, 2], "resnet50": [2], "resnet101_v2": [2]}


@pytest.mark.parametrize("kind", NETWORKS)
def test_networks_with_batch_norm_follow_the_cpu(shoal, train_on_gpus, record_property, kind):
    job = ImageJob(
        shoal.folder, kind, NETWORKS[kind], side=16, rows=8, micro_batch_size=4, max_steps=3
    )
    job.config["optimizer"]["lr"] = 0.02
    settings = ["model.dropout=0.1", "train.label_smoothing=0.1"]
    cpu = Outcome.of(shoal.train(shoal.write_config(job.config), *settings))
    assert cpu.steps[0]["loss"] - cpu.steps[-1]["loss"] > 3 * max(TOLERANCES.values())

    def statistics(outcome):
        return torch.cat([value for name, value in outcome.weights.items() if "running" in name])

    for index, (precision, tolerance) in enumerate(TOLERANCES.items()):
        gpus = 1 + (index + list(NETWORKS).index(kind)) % 3
        options = [f"train.precision={precision}", f"train.deterministic={index % 2 == 1}"]
        outcome = train_on_gpus(job, *settings, *options, name=precision, gpus=gpus)
        loss = loss_error(outcome, cpu)
        drift = (statistics(outcome) - statistics(cpu)).norm() / statistics(cpu).norm()
        record_property(f"{precision} on {gpus}", f"loss {loss:.1e}, statistics {drift:.1e}")
        assert max(loss, drift) <= tolerance, precision
