"""Networks with batch norm, on folders of pictures."""

import array
import json
import os
import signal

import pytest

from tests.harness import (
    ENDLESS,
    Run,
    png_bytes,
    read_tensors,
    read_weights,
    relative_change,
    wait_for,
)


def test_kills_joins_and_a_resume_change_no_bit_of_mobilenet(shoal):
    job = [
        shoal.picture_job(depths=None),
        "data.image_size=32",
        "train.deterministic=true",
        *ENDLESS,
    ]
    run = shoal.run()
    train = shoal.start(
        "train", *job, "cluster.servers=2", "cluster.workers=2", "checkpoint.every_steps=4"
    )
    killed = []
    for role in ("workers", "servers", "workers"):
        run.wait_for_progress(2)
        killed.append([pid for pid in run.pids(role) if pid not in killed][-1])
        os.kill(killed[-1], signal.SIGKILL)
        shoal.start("worker", "--join", run, "--threads=2").wait_for_output("joined")
    run.wait_for_progress(2)
    wait_for(run.shared_a_step, "a step of several workers")
    train.stop()

    job.append(f"train.max_steps={run.steps()[-1] + 2}")
    shoal.train(*job, "--allow-change=train.max_steps", "cluster.servers=3")
    calm = shoal.train(*job, name="calm")
    assert run.losses() == calm.losses()
    assert read_tensors(run.path / "model/model.safetensors") == read_tensors(
        calm.path / "model/model.safetensors"
    )


@pytest.mark.parametrize("kind", ["mobilenet_v2", "resnet50", "resnet101_v2"])
def test_workers_and_recomputing_change_only_rounding(shoal, kind):
    job = [shoal.picture_job(kind, [2]), "train.max_steps=2", "optimizer.lr=0.01"]
    alone = shoal.train(*job, name="alone")
    shared = shoal.train(
        *job, "cluster.workers=3", "cluster.servers=2", "train.recompute_activations=true"
    )
    initial = shoal.train(*job, "optimizer.lr=0", "model.freeze=*.running_*", name="initial")
    assert relative_change(shared.weights(), alone.weights(), initial.weights()) < 1e-3
    other = shoal.start("train", *job, "train.micro_batch_size=8").wait(2)
    assert "train.micro_batch_size" in other


# The last model must be right whatever the schedule, so training has to settle: the rate falls to
# 0, which also lets the running statistics catch up with the weights; no momentum adds its delay to
# the staleness; and no step is made of an epoch's last two pictures. Even with most steps as stale
# as they may be, each picture then gets its own class with a probability above 0.8.
SETTLING = (
    "train.max_steps=80",
    "train.eval_every_steps=40",
    "train.drop_last=true",
    "optimizer.schedule=linear",
    "optimizer.momentum=0",
    "optimizer.lr=0.1",
)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_it_learns_evaluates_and_predicts(shoal, mode):
    job = shoal.picture_job()
    covers = Run.had_a_stale_step if mode == "async" else Run.shared_a_step
    run = shoal.train_until(covers, job, *SETTLING, f"cluster.mode={mode}", "cluster.workers=2")
    scores = run.json("summary.json")["eval"]
    assert (scores["samples"], scores["accuracy"], scores["top5_accuracy"]) == (12, 1, 1)
    assert run.had_a_stale_step() == (mode == "async")

    # The export knows its own size and depths.
    shoal.start("eval", job, "data.image_size=").wait()
    assert run.json("eval.json")["loss"] == pytest.approx(scores["loss"], rel=1e-4)
    matrix = run.json("eval.json")["confusion_matrix"]
    assert matrix["classes"] == ["blue", "green", "red"]
    assert matrix["counts"] == [[4, 0, 0], [0, 4, 0], [0, 0, 4]]
    for source, count in [
        ("pictures/val", 12),
        ("pictures/val/red/*", 4),
        ("pictures/val/red/0.png", 1),
    ]:
        shoal.start("predict", job, "--input", source, "--output=out.jsonl").wait()
        lines = list(map(json.loads, (shoal.folder / "out.jsonl").read_text().splitlines()))
        assert [line["label"] for line in lines] == [line["id"].split("/")[-2] for line in lines]
        assert len(lines) == count


def test_fine_tuning_gets_a_new_head_and_leaves_what_is_frozen(shoal):
    job = [shoal.picture_job("resnet50", [1, 1]), "train.max_steps=2"]
    first = shoal.train(*job, name="first")
    for split in ("train", "val"):
        (shoal.folder / f"pictures/{split}/red").rename(shoal.folder / f"pictures/{split}/pink")
    settings = [f"model.pretrained={first}/model", "model.freeze=[conv1.*, bn1.*, layer1.*]"]
    assert "New tensors: fc.weight, fc.bias" in shoal.start("train", *job, *settings).wait()
    before, after = (
        read_tensors(run.path / "model/model.safetensors") for run in (first, shoal.run())
    )
    for name, values in before.items():
        assert (values == after[name]) == name.startswith(("conv1", "bn1", "layer1")), name
    shoal.start("export", shoal.run(), "--output=exported").wait()
    assert read_weights(shoal.folder / "exported") == shoal.run().weights()

    shallower = shoal.start(
        "train", *job, settings[0], "output_dir=other", "model.config.depths=[1]"
    )
    assert 'that the model lacks, such as "layer2.' in shallower.wait(2)


def test_a_broken_picture_is_named_or_skipped_and_counted(shoal):
    job = [shoal.picture_job(), "train.max_steps=1"]
    folder = shoal.folder / "pictures/train/red"
    (folder / "cut.png").write_bytes(png_bytes(9, bytes(range(243)))[:-30])
    (folder / "empty.JPG").touch()
    (folder / ".DS_Store").write_text("x")
    (folder / "notes.txt").write_text("x")
    assert "red/cut.png: cannot be read as a PNG" in shoal.start("train", *job).wait(2)
    output = shoal.start("train", *job, "data.skip_broken_images=true").wait()
    for part in (
        "Training data: 50 images",
        "empty.JPG: is empty",
        "2 broken images",
        "1 file, such as",
    ):
        assert part in output


def test_a_picture_that_changes_under_a_job_is_named(shoal):
    train = shoal.start("train", shoal.picture_job(), *ENDLESS)
    shoal.run().wait_for_progress(1)
    # Written in place, the file could be read while it is empty, which is another error.
    (shoal.folder / "new.png").write_bytes(png_bytes(1, b"abc"))
    (shoal.folder / "new.png").replace(shoal.folder / "pictures/train/red/0.png")
    train.wait_for_output("red/0.png: has changed since it was checked")


def test_pictures_stay_held_out_when_the_folder_changes(shoal):
    job = [shoal.picture_job(), "data.eval=", "data.eval_fraction=0.3", "train.max_steps=1"]
    trained = shoal.train(*job).json("summary.json")["eval"]
    (shoal.folder / "pictures/train/red/0.png").rename(shoal.folder / "pictures/train/red/z.png")
    shoal.start("eval", *job).wait()
    assert 5 < trained["samples"] < 25
    assert shoal.run().json("eval.json")["loss"] == pytest.approx(trained["loss"], rel=1e-5)


def test_a_single_value_leaves_the_running_statistics_alone(shoal):
    one = ["data.image_size=4", "train.global_batch_size=2", "train.micro_batch_size=1"]
    run = shoal.train(shoal.picture_job("resnet50", [1]), *one, "train.max_steps=3")
    tensors = read_tensors(run.path / "model/model.safetensors")
    assert set(array.array("f", tensors["layer1.0.bn3.running_var"])) == {1}
    assert 1 not in array.array("f", tensors["bn1.running_var"])
