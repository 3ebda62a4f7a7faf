"""Keys that shape a job work from the config to the export, or are refused."""

import array
import math

import pytest

from tests.harness import read_tensors


def test_the_floor_the_clamp_and_drop_last_reach_the_servers(shoal):
    run = shoal.train(
        shoal.text_job(train_rows=35),
        "train.epochs=2",
        "train.drop_last=true",
        "optimizer.schedule=cosine",
        "optimizer.lr_end=0.001",
        "optimizer.groups=[{match: classifier.weight, clamp: [0, 0.015625]}]",
        "cluster.servers=2",
    )
    rates = [0.001 + 0.002 * (1 + math.cos(math.pi * step / 4)) / 2 for step in range(4)]
    assert [line["lr"] for line in run.metrics()] == pytest.approx(rates)
    assert run.json("summary.json")["samples"] == 64
    tensors = read_tensors(run.path / "model/model.safetensors")
    clamped = array.array("f", tensors["classifier.weight"])
    assert (min(clamped), max(clamped)) == (0, 0.015625)
    assert min(array.array("f", tensors["bert.pooler.dense.weight"])) < 0


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("optimizer.lr_end=1e-5", "optimizer.lr_end has no effect with optimizer.schedule linear"),
        ("data.threshold=0.3", "data.threshold has no effect with task classification"),
        ("optimizer.groups=[{match: '*'}, {match: 'classifier.*', lr_scale: 9}]", "put it before"),
    ],
)
def test_a_key_without_effect_is_refused(shoal, override, cause):
    assert cause in shoal.start("train", shoal.text_job(), "train.max_steps=1", override).wait(2)


def test_a_metric_of_unknown_direction_is_refused(shoal):
    job = {
        "output_dir": "run",
        "model": {"type": "external"},
        "train": {"best_metric": "perplexity"},
        "cluster": {"workers": 0, "wait_timeout_s": 1},
    }
    assert "set train.best_is" in shoal.start("train", shoal.write_config(job)).wait(2)
