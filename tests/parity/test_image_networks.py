"""MobileNetV2 and the ResNets against torchvision and timm, on the CPU and on emulated GPUs.

Rounding can flip a ReLU or a maximum, which moves a gradient by far more than itself, in PyTorch
too. So each job keeps clear of such flips, its run in PyTorch asserts that it does, and every run
is judged on its own.
"""

import collections
import re

import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file, save_file

from tests.parity.image_job import CLASSES, DEPTHS, SHALLOW, ImageJob, state_of
from tests.parity.outcome import Difference, Outcome

BLOCK = re.compile(r"features\.\d+|layer\d\.\d+|stages\.\d\.blocks\.\d+|")
PEERS = {
    "mobilenet_v2": torchvision.models.mobilenet_v2,
    "resnet50": torchvision.models.resnet50,
    "resnet101": torchvision.models.resnet101,
    "resnet101_v2": lambda **head: timm.create_model("resnetv2_101", **head),
}


@pytest.fixture(params=["cpu", "emulated"])
def train(request, shoal):
    def on_the_cpu(job, *overrides, name):
        return Outcome.of(shoal.train(shoal.write_config(job.config), *overrides, name=name))

    return on_the_cpu if request.param == "cpu" else request.getfixturevalue("train_on_gpus")


def errors_by_part(outcome, expected, initial):
    """The errors of each block's filters, norms and statistics, relative to how far they moved."""
    squares = collections.defaultdict(lambda: torch.zeros(2, dtype=torch.float64))
    for name, end in expected.weights.items():
        kind = "statistics" if "running" in name else "vectors" if end.ndim == 1 else "filters"
        pair = [outcome.weights[name] - end, initial[name] - end]
        block = BLOCK.match(name)[0] or name.split(".")[0]
        squares[f"{block} {kind}"] += torch.stack([part.square().sum() for part in pair])
    return {
        part: (error / moved).sqrt().item() for part, (error, moved) in squares.items() if moved
    }


def errors_of(train, job):
    job.clear_of_kinks()
    outcome, expected = train(job, name="run"), job.train_in_pytorch()
    errors = errors_by_part(outcome, expected, state_of(job.model))
    for name in ("loss", "grad_norm"):
        errors[name] = abs(outcome.steps[0][name] / expected.steps[0][name] - 1)
    return errors


def worst(errors):
    part = max(errors, key=errors.get)
    return f"{errors[part]:.1e} in {part}, of {len(errors)} parts"


@pytest.mark.parametrize("kind", SHALLOW)
def test_each_block_in_training_mode(shoal, train, kind, record_property):
    errors = errors_of(train, ImageJob(shoal.folder / "job", kind, SHALLOW[kind], side=19))
    record_property("worst", worst(errors))
    assert sum("statistics" in part for part in errors) >= 4
    assert max(errors.values()) <= 1e-4


def in_evaluation_mode(job):
    job.config["model"]["freeze"] = ["*.running_*"]
    return job


@pytest.mark.parametrize("kind", DEPTHS)
def test_the_whole_network_in_evaluation_mode(shoal, kind, record_property):
    def train(job, name):
        return Outcome.of(shoal.train(shoal.write_config(job.config), name=name))

    job = in_evaluation_mode(ImageJob(shoal.folder / "job", kind, side=40, rows=2))
    errors = errors_of(train, job)
    record_property("worst", worst(errors))
    assert not any("statistics" in part for part in errors)
    assert max(errors.values()) <= 1e-4
    exported = load_file(shoal.folder / "run/model/model.safetensors")
    PEERS[kind](num_classes=CLASSES).load_state_dict(exported, strict=True)


@pytest.mark.parametrize("kind", SHALLOW)
def test_every_stage_in_evaluation_mode_on_a_gpu(shoal, train_on_gpus, kind, record_property):
    depths = DEPTHS[kind] if kind == "mobilenet_v2" else [2, 1, 1, 1]
    job = in_evaluation_mode(ImageJob(shoal.folder / "job", kind, depths, side=20, rows=2))
    errors = errors_of(lambda job, name: train_on_gpus(job, name=name, gpus=1), job)
    record_property("worst", worst(errors))
    assert max(errors.values()) <= 1e-4


@pytest.mark.parametrize("kind", SHALLOW)
def test_micro_batches_on_several_workers(shoal, train, kind, record_property):
    """Steps of 11, 2 and 11 images, in micro-batches of 4, with all that SGD has."""
    steps = {"global_batch_size": 11, "micro_batch_size": 4, "max_steps": 3, "label_smoothing": 0.1}
    if kind == "resnet50":
        steps["class_weights"] = {"a": 3, "c": 0.25, "d": 0}
    job = ImageJob(shoal.folder / "job", kind, SHALLOW[kind][:1], seed=2, side=12, rows=13, **steps)
    job.config["optimizer"] |= {
        "lr": 0.02,
        "momentum": 0.9,
        "nesterov": True,
        "weight_decay": 0.1,
        "clip_norm": 1,
    }
    cluster = ["cluster.servers=2", "cluster.workers=2", "cluster.gpus_per_worker=2"]
    outcome = train(job.clear_of_kinks(), *cluster, name="run")
    expected = job.train_in_pytorch()
    assert expected.column("grad_norm").max() > job.config["optimizer"]["clip_norm"]
    difference = Difference.between(outcome, expected, state_of(job.model))
    record_property("difference", str(difference))
    difference.assert_small()
    assert difference.weight_change <= 1e-5
    # The statistics move the most, and could hide the filters. Vectors move too little for fp32.
    errors = errors_by_part(outcome, expected, state_of(job.model))
    assert max(error for part, error in errors.items() if "vectors" not in part) <= 1e-4


def test_timms_mobilenet_is_loaded_by_its_own_names(shoal):
    job = ImageJob(shoal.folder / "job", "mobilenet_v2")
    job.model = timm.create_model("mobilenetv2_100", num_classes=CLASSES)
    job.imitate_training(32)
    save_file(job.model.state_dict(), job.weights_file)
    run = shoal.train(shoal.write_config(in_evaluation_mode(job).config))
    (expected,) = job.train_in_pytorch().steps
    assert run.metrics()[0]["loss"] == pytest.approx(expected["loss"], rel=1e-4)


@pytest.mark.parametrize("kind", PEERS)
def test_random_weights_are_drawn_as_the_peers_are(shoal, kind):
    job = ImageJob(shoal.folder / "job", kind, [1], side=8)
    settings = [
        "model.pretrained=",
        "model.config.depths=",
        "model.freeze=*.running_*",
        "optimizer.lr=0",
    ]
    ours = Outcome.of(shoal.train(shoal.write_config(job.config), *settings)).weights
    for name, theirs in state_of(PEERS[kind](num_classes=CLASSES)).items():
        if theirs.ndim == 1 and name != "fc.bias":
            assert torch.equal(ours[name], theirs), name
        elif theirs.ndim > 1 and theirs.any():  # timm starts a block's last convolution at zero.
            assert ours[name].std() == pytest.approx(theirs.std(), rel=0.25), name
