"""The best model's files, and what a finished run keeps when it is started again."""

import shutil

JOB = (
    "train.max_steps=12",
    "train.eval_every_steps=4",
    "checkpoint.every_steps=6",
    "train.best_metric=loss",
    "train.deterministic=true",
    "optimizer.schedule=constant",
)


def worsening_job(shoal):
    """The evaluation's labels are the wrong way round, so the first evaluation is the best."""
    config = shoal.text_job()
    dev = shoal.folder / "dev.tsv"
    dev.write_text(dev.read_text().replace("low", "?").replace("high", "low").replace("?", "high"))
    return (config, *JOB, "optimizer.lr=0.01")


def test_a_damaged_or_missing_best_model_is_an_error(shoal):
    job = worsening_job(shoal)
    run = shoal.train(*job)
    weights, step = run.weights(), run.json("summary.json")["best_step"]
    assert step == 4
    # The run now looks as if it had been killed before its export.
    shutil.rmtree(run.path / "model")
    (run.path / "summary.json").unlink()

    best = run.path / "best/step-4/model.safetensors"
    whole = best.read_bytes()
    best.write_bytes(whole[:-4] + b"oops")
    assert "its checksum does not match" in shoal.start("train", *job).wait(2)
    best.write_bytes(whole)
    (run.path / "best").rename(shoal.folder / "copy")
    (run.path / "evaluations.jsonl").unlink()
    assert "best model, of step 4, is lost" in shoal.start("train", *job).wait(2)
    assert not (run.path / "model").exists()

    (shoal.folder / "copy").rename(run.path / "best")
    assert shoal.train(*job).weights() == weights
    assert "best/step-4" in shoal.start("export", run, "--output", "last").wait()


def test_a_finished_run_says_that_it_trains_nothing_and_keeps_its_record(shoal):
    job = worsening_job(shoal)
    run = shoal.train(*job)
    shutil.copytree(run.path / "model", shoal.folder / "other")
    names = ["config.yaml", ".job.json", "summary.json", "evaluations.jsonl"]
    files = [run.path / name for name in names] + sorted(run.path.glob("model/*"))
    before = [file.read_bytes() for file in files]

    pretrained = ["model.pretrained=./other", "model.vocab="]
    for changes in [pretrained, ["train.best_metric=accuracy"], ["data.eval=train.tsv"]]:
        allowed = [f"--allow-change={change.split('=')[0]}" for change in changes]
        output = shoal.start("train", *job, *changes, *allowed).wait()
        assert "nothing was trained" in output
        assert "another output_dir" in output
        assert "done: " not in output
        assert [file.read_bytes() for file in files] == before
    assert run.json("summary.json")["ended_by"] == "plan"
