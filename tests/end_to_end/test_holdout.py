"""data.eval_fraction never scores a row that the model was trained on."""

import json
import random
import shutil

import pytest

from tests.harness import WORDS

HOLD_OUT = ("data.eval=", "data.eval_fraction=0.2")
OTHER_SPLIT = "other rows would be held out"


def random_rows(seed, count=100):
    generator = random.Random(seed)
    texts = (" ".join(generator.choices(WORDS, k=8)) for _ in range(count))
    return [f"{text}\t{generator.choice(['low', 'high'])}\n" for text in texts]


def write_rows(shoal, rows, name="train.tsv"):
    (shoal.folder / name).write_text("sentence\tlabel\n" + "".join(rows))


def remove_records(run):
    """Leaves a run's folder as a release that wrote no trained_on.json would have."""
    (run.path / "model/trained_on.json").unlink(missing_ok=True)
    shutil.rmtree(run.path / "checkpoints")
    job = run.json(".job.json")
    job["export_files"].pop("trained_on.json", None)
    (run.path / ".job.json").write_text(json.dumps(job))


@pytest.fixture
def job(shoal):
    config = shoal.text_job()
    write_rows(shoal, random_rows(1))
    return (config, *HOLD_OUT, "train.max_steps=2")


def test_sorted_rows_are_refused_however_the_model_is_named(shoal, job):
    run = shoal.train(*job, "train.best_metric=loss")
    shoal.start("export", run, "--output=exported").wait()
    shutil.copytree(run.path / "model", shoal.folder / "copy")
    (shoal.folder / "link").symlink_to(run.path / "model")
    write_rows(shoal, sorted(random_rows(1)))
    for naming in (
        (),
        ("--model=run/best/step-2",),
        ("--model=exported", "output_dir=other"),
        ("--model=link",),
        ("model.pretrained=copy", "output_dir=other"),
    ):
        assert OTHER_SPLIT in shoal.start("eval", *job, *naming).wait(2)
    assert not list(shoal.folder.glob("*/eval.json"))
    second = shoal.start("train", *job, "model.pretrained=copy", "output_dir=second")
    assert OTHER_SPLIT in second.wait(2)
    longer = ("train.best_metric=loss", "train.max_steps=4", "--allow-change=train.max_steps")
    assert "output_dir" in shoal.start("train", *job, *longer, "--allow-change=data.train").wait(2)


def test_a_resume_with_other_data_remembers_the_first(shoal, job):
    whole = (job[0], "train.max_steps=2")
    shoal.train(*whole)
    write_rows(shoal, random_rows(2))
    changes = ("--allow-change=train.max_steps", "--allow-change=data.train")
    shoal.train(*whole, "train.max_steps=4", *changes)
    write_rows(shoal, random_rows(1))
    assert "in a run that held none out" in shoal.start("eval", *job).wait(2)


def test_a_corpus_is_not_resumed_with_another_seed(shoal, job):
    corpus = (*job, "task=pretraining", "data.text=", "data.format=text", "data.cache_dir=cache")
    shoal.train(*corpus)
    changes = ("train.max_steps=4", "--allow-change=train.max_steps", "--allow-change=seed")
    assert "data.eval" in shoal.start("train", *corpus, *changes, "seed=1").wait(2)


def test_repeats_of_training_rows_are_not_scored(shoal, job):
    write_rows(shoal, random_rows(1, 40) * 2 + random_rows(2, 20))
    trained = shoal.train(*job).json("summary.json")["eval"]
    assert 0 < trained["samples"] < 20
    assert "Left out of the evaluation" in shoal.start("eval", *job).wait()
    assert shoal.run().eval_metrics() == pytest.approx(trained, rel=1e-5)


def test_a_run_without_records_is_known_by_its_fingerprints(shoal, job):
    run = shoal.train(*job)
    remove_records(run)
    shutil.copytree(run.path / "model", shoal.folder / "copy")
    write_rows(shoal, random_rows(1), "moved.tsv")
    shoal.start("eval", *job, "data.train=moved.tsv", "--model=copy").wait()
    assert run.eval_metrics() == pytest.approx(run.json("summary.json")["eval"], rel=1e-5)
    assert OTHER_SPLIT in shoal.start("eval", *job, "seed=1").wait(2)
    write_rows(shoal, random_rows(2), "other.tsv")
    tuning = (*job, "data.train=other.tsv")
    second = shoal.train(*tuning, "model.pretrained=run/model", name="second")
    assert second.json("summary.json")["eval"]["samples"] == 20
    assert OTHER_SPLIT in shoal.start("eval", *job, "--model=second/model", "seed=1").wait(2)
    assert "not in its run's folder" in shoal.start(
        "train", *tuning, "model.pretrained=copy", "output_dir=third"
    ).wait(2)
    write_rows(shoal, sorted(random_rows(1)))
    assert "its data has changed" in shoal.start("eval", *job).wait(2)
