"""What a job computes and leaves, whatever the cluster."""

import random
import struct
from collections import Counter

import pytest

from tests.harness import Run, is_alive, relative_change


def test_a_run_learns_and_leaves_its_files(shoal):
    config = shoal.text_job(train_rows=701)
    run = shoal.train_until(Run.shared_a_step, config, "cluster.servers=2", "cluster.workers=2")
    output = shoal.processes[-1].output

    assert "132 steps, set by train.epochs" in output
    assert "step 132/132" in output
    metrics = run.metrics()
    assert [line["step"] for line in metrics] == list(range(1, 133))
    assert [line["samples"] for line in metrics] == ([16] * 43 + [13]) * 3
    assert {"loss", "lr", "grad_norm", "workers", "staleness", "time"} <= set(metrics[0])
    assert {line["staleness"] for line in metrics} == {0}

    summary = run.json("summary.json")
    assert (summary["steps"], summary["samples"]) == (132, 2103)
    assert summary["samples_per_second"] == pytest.approx(2103 / summary["seconds"])
    assert summary["eval"]["samples"] == 37
    assert summary["eval"]["accuracy"] > 0.8
    assert len((run.path / "evaluations.jsonl").read_text().splitlines()) == 3

    assert run.json("cluster.json")["state"] == "finished"
    pids = run.pids("servers") + run.pids("workers")
    assert len(set(pids)) == 4
    assert not any(map(is_alive, pids))
    logs = {path.name for path in (run.path / "logs").iterdir()}
    assert logs == {"server-0.log", "server-1.log", "worker-0.log", "worker-1.log"}


def test_with_dropout_the_cluster_changes_nothing(shoal):
    config = shoal.text_job()
    initial = shoal.train(config, "optimizer.lr=0", "train.max_steps=1", name="initial").weights()
    alone = shoal.train(config, "train.max_steps=30", name="alone")
    job = (config, "train.max_steps=30")
    shared = shoal.train_until(Run.shared_a_step, *job, "cluster.servers=3", "cluster.workers=3")
    finely_cut = shoal.train(*job, "cluster.servers=2", "train.micro_batch_size=3", name="cut")
    for run in (shared, finely_cut):
        assert run.losses() == pytest.approx(alone.losses(), abs=1e-4)
        assert relative_change(run.weights(), alone.weights(), initial) < 1e-3

    still = shoal.train(config, "train.max_steps=30", "model.dropout=0", name="still")
    assert relative_change(still.weights(), alone.weights(), initial) > 1e-2


def test_the_resolved_config_runs_the_same_job(shoal):
    first = shoal.train(shoal.text_job(), "train.max_steps=3", "seed=5")
    assert shoal.train(first.path / "config.yaml", name="again").weights() == first.weights()


def test_the_convnet_learns_from_idx_files(shoal):
    generator = random.Random(1)
    labels = [generator.randrange(2) for _ in range(200)]
    # The label says which half of the image is bright.
    pixels = bytes(
        generator.randrange(100) + 150 * (row // 8 == label)
        for label in labels
        for row in range(16)
        for _ in range(16)
    )
    images = shoal.folder / "train-images-idx3-ubyte"
    images.write_bytes(struct.pack(">4I", 0x803, 200, 16, 16) + pixels)
    labels_file = shoal.folder / "train-labels-idx1-ubyte"
    labels_file.write_bytes(struct.pack(">2I", 0x801, 200) + bytes(labels))
    config = {
        "model": {"type": "convnet"},
        "data": {"train": str(images), "eval": str(images)},
        "optimizer": {"lr": 0.003},
        "cluster": {"servers": 2, "workers": 2, "device": "cpu"},
    }
    assert shoal.train(shoal.write_config(config)).json("summary.json")["eval"]["accuracy"] == 1


def test_a_run_of_steps_that_are_not_finite_stops_the_job(shoal):
    config = shoal.text_job()
    broken = shoal.train(config, "train.max_steps=1", name="broken").path / "model"
    weights = broken / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-8] + struct.pack("<2f", -3e38, 3e38))  # The biases.

    overrides = [f"model.pretrained={broken}", "model.vocab=", "train.max_skipped_steps=4"]
    output = shoal.start("train", config, *overrides).wait(1)
    assert "step 1 skipped: not finite" in output
    assert "error: the loss or gradient was not finite in 4 steps in a row" in output
    assert shoal.run().metrics() == []
    assert not (shoal.run().path / "model").exists()
    assert len(shoal.train(config, "train.max_steps=2").metrics()) == 2


def test_async_steps_stay_within_their_staleness_and_zero_is_sync(shoal):
    config = shoal.text_job(train_rows=701)
    run = shoal.train_until(
        Run.had_a_stale_step,
        config,
        "cluster.mode=async",
        "cluster.max_staleness=2",
        "cluster.scale_lr_by_staleness=true",
        "optimizer.schedule=constant",
        "cluster.workers=4",
        "cluster.servers=2",
    )
    assert run.steps() == list(range(1, 133))
    stalenesses = [line["staleness"] for line in run.metrics()]
    assert max(stalenesses) <= 2
    assert [line["lr"] for line in run.metrics()] == [0.003 / (1 + s) for s in stalenesses]
    summary = run.json("summary.json")
    assert summary["staleness_histogram"] == Counter(map(str, stalenesses))
    assert summary["samples"] == 2103
    assert summary["eval"]["accuracy"] > 0.8

    sync = shoal.train(config, "train.max_steps=20", name="sync")
    fresh = ["cluster.mode=async", "cluster.max_staleness=0"]
    assert (
        shoal.train(config, "train.max_steps=20", *fresh, name="zero").weights() == sync.weights()
    )
