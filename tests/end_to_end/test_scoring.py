"""shoal eval and shoal predict, and the choice of the best model."""

import contextlib
import csv
import json
import os
import shutil
import signal

import pytest

from tests.harness import ENDLESS, wait_for, write_texts

THREE = ("cluster.workers=3", "cluster.servers=2")


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def job(shoal):
    config = shoal.text_job()
    shoal.train(config, "train.max_steps=12", "train.deterministic=true")
    return config


def test_eval_repeats_the_summary_and_predictions_agree_with_it(shoal, job):
    run = shoal.run()
    shoal.start(
        "eval", job, "train.micro_batch_size=4", "model.config.num_attention_heads=4"
    ).wait()
    assert run.eval_metrics() == run.json("summary.json")["eval"]

    rows = [line.split("\t") for line in (shoal.folder / "dev.tsv").read_text().splitlines()[1:]]
    lines = [f"row {number},{text}\n" for number, (text, _) in enumerate(rows)]
    (shoal.folder / "new.csv").write_text("key,sentence\n" + "".join(lines))
    shoal.start("predict", job, "--input=new.csv", "--output=out/new.jsonl", "data.id=key").wait()
    predictions = read_lines(shoal.folder / "out/new.jsonl")
    assert [line["id"] for line in predictions] == [f"row {i}" for i in range(len(rows))]
    right = sum(line["label"] == row[1] for line, row in zip(predictions, rows, strict=True))
    assert right / len(rows) == run.json("eval.json")["accuracy"]


def read_table(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def test_a_moved_run_predicts_into_tables_and_trains_on_from_elsewhere(shoal):
    config = shoal.text_job()
    for name in ("train.tsv", "dev.tsv"):
        data = shoal.folder / name
        data.write_text(data.read_text().replace("low", "=bas, é"), encoding="utf-8")
    (shoal.folder / "classes.txt").write_text("=bas, é\nhigh\n", encoding="utf-8")
    first = shoal.train(config, "train.max_steps=4", "data.labels=classes.txt")
    run = shoal.run("moved")
    first.path.rename(run.path)
    config.unlink()
    inside = ["env", f"--chdir={run}"]

    longer = ("train.max_steps=8", "--allow-change=train.max_steps")
    output = shoal.start("train", ".", *longer, prefix=inside).wait()
    assert "the learning rate will jump from 0.00075 to 0.0015 at step 5" in output
    assert run.steps() == list(range(1, 9))
    assert "Plan: " in shoal.start("prepare", "moved/").wait()
    shoal.start("eval", "moved/config.yaml").wait()
    assert run.eval_metrics() == pytest.approx(run.json("summary.json")["eval"], rel=1e-5)

    shoal.start("eval", run, "output_dir=scores", "model.type=roberta").wait()
    assert shoal.run("scores").json("eval.json") == run.json("eval.json")
    onto_metrics = ("--input=dev.tsv", "--output=moved/metrics.jsonl", "output_dir=scores")
    assert "among the job's" in shoal.start("predict", run, *onto_metrics).wait(2)

    texts = ['w1 "w2",\nw3', "=1+1", "w40 日本語"]
    with (shoal.folder / "new.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["sentence", "other"], *([text, "x"] for text in texts)])
    for name in ("train.tsv", "dev.tsv", "vocab.txt", "classes.txt"):
        (shoal.folder / name).unlink()
    stored = (run.path / "config.yaml").read_text()
    assert "device: cpu" in stored
    (run.path / "config.yaml").write_text(stored.replace("device: cpu", "device: cuda"))
    (run.path / "p.CSV").write_text("earlier predictions")
    for name in ("p.jsonl", "p.CSV", "p.tsv"):
        files = ("--input=../new.csv", f"--output={name}")
        shoal.start("predict", run, *files, "data.id=sentence", prefix=inside).wait()
    table = read_table(run.path / "p.CSV")
    assert table == read_table(run.path / "p.tsv", "\t")
    assert [line.pop("id") for line in table] == [texts[0], "'=1+1", texts[2]]
    assert [line.pop("row") for line in table] == ["1", "2", "3"]
    for line, expected in zip(table, read_lines(run.path / "p.jsonl"), strict=True):
        assert line.pop("label") == expected["label"].replace("=", "'=")
        scores = {f"score_{name}": score for name, score in expected["scores"].items()}
        assert {name: float(cell) for name, cell in line.items()} == scores
    assert not first.path.exists()


def score_with_a_kill(shoal, role, command, *arguments):
    """Kills the last process of a role once the first rows are done and some worker has more.

    A command that ends before it has lost that process is run again.
    """
    folder = shoal.run(f"run/{command}")

    def killed_one():
        workers = shoal.status(folder)["workers"] if len(folder.pids("workers")) == 3 else []
        busy = [w["pid"] for w in workers if w["lease"] and w["lease"]["begin"] > 0]
        if busy:
            with contextlib.suppress(ProcessLookupError):
                os.kill((busy if role == "workers" else folder.pids(role))[-1], signal.SIGKILL)
        return bool(busy)

    def lost_one():
        shutil.rmtree(folder.path, ignore_errors=True)
        process = shoal.start(command, *arguments, *THREE)
        wait_for(lambda: process.popen.poll() is not None or killed_one(), "an evaluation lease")
        return "is gone" in process.wait()

    wait_for(lost_one, "a kill before the command's end")


@pytest.mark.parametrize("role", ["workers", "servers"])
def test_three_workers_and_a_kill_give_the_output_of_one(shoal, job, role):
    write_texts(shoal.folder / "many.tsv", 100_001, seed=3)
    (shoal.folder / "many.jsonl.partial-1f").write_text("of a process that was killed")
    commands = {
        "eval": (["data.eval=many.tsv"], "run/eval.json"),
        "predict": (["--input=many.tsv", "--output=many.jsonl"], "many.jsonl"),
    }
    for command, (arguments, result) in commands.items():
        score_with_a_kill(shoal, role, command, job, *arguments)
        disturbed = (shoal.folder / result).read_bytes()
        (shoal.folder / result).unlink()
        shoal.start(command, job, *arguments).wait()
        assert (shoal.folder / result).read_bytes() == disturbed
    assert shoal.run().json("eval.json")["samples"] == disturbed.count(b"\n") == 100_001
    assert not list(shoal.folder.glob("*.partial-*"))


def test_what_cannot_be_scored_is_refused(shoal, job):
    def refusal(*arguments):
        return shoal.start(*arguments).wait(2)

    assert "no model in" in refusal("eval", job, "output_dir=other")
    assert "not been trained for this task" in refusal(
        "eval", job, "task=pretraining", "data.text=", "data.format=text", "data.cache_dir=cache"
    )
    (shoal.folder / "old.jsonl").write_text("{}")
    (shoal.folder / "in").mkdir()
    for output in ("./dev.tsv", "train.tsv", "job.yaml", "run/metrics.jsonl", "in/out.jsonl"):
        assert "among the job's" in refusal("predict", job, "--input=in", f"--output={output}")
    assert "among the job's" in refusal("predict", "run", "--input=d*.tsv", "--output=train.tsv")
    (shoal.folder / "in/a.csv").write_text("sentence\nw1\n")
    assert "among the job's" in refusal("predict", "run", "--input=in/*.csv", "--output=in/a.csv")
    assert "without a config.yaml" in refusal("eval", "in")
    assert "is a run or a checkpoint" in refusal("eval", job, "--model=run")
    assert "not a regular file" in refusal("predict", job, "--input=dev.tsv", "--output=run")
    assert "absent.tsv" in refusal("predict", job, "--input=absent.tsv", "--output=old.jsonl")
    assert (shoal.folder / "old.jsonl").read_text() == "{}"


def test_the_best_model_is_exported_also_after_a_resume(shoal):
    # The evaluation's labels are the wrong way round, so learning makes the model worse.
    config = shoal.text_job()
    dev = shoal.folder / "dev.tsv"
    dev.write_text(dev.read_text().replace("low", "?").replace("high", "low").replace("?", "high"))
    job = (config, "train.eval_every_steps=4", "optimizer.schedule=constant")
    job += ("train.deterministic=true", "train.best_metric=loss")
    shoal.train(*job, "train.max_steps=20", "cluster.servers=2")
    run = shoal.train(*job, "train.max_steps=40", "--allow-change=train.max_steps")

    evaluations = read_lines(run.path / "evaluations.jsonl")
    best = min(evaluations, key=lambda line: line["loss"])
    summary = run.json("summary.json")
    assert len(evaluations) == 10
    assert summary["best_step"] == best["step"] < 20
    assert summary["eval"]["loss"] == best["loss"]
    assert [path.name for path in run.path.glob("best/*")] == [f"step-{best['step']}"]
    short = shoal.train(*job, f"train.max_steps={best['step']}", "train.best_metric=", name="short")
    assert run.weights() == short.weights()


def test_a_best_model_by_another_threshold_does_not_stand(shoal):
    job = (shoal.text_job(), "task=multi_label", "train.best_metric=recall")
    shoal.train(*job, "train.max_steps=1", "data.threshold=0.01")
    longer = ("train.max_steps=2", "--allow-change=train.max_steps", "data.threshold=0.99")
    assert "--allow-change data.eval" in shoal.start("train", *job, *longer).wait(2)
    run = shoal.train(*job, *longer, "--allow-change=data.eval")
    assert run.json("summary.json")["eval"]["recall"] == 0


def test_eval_fraction_holds_out_the_same_rows_for_train_and_eval(shoal):
    job = (shoal.text_job(train_rows=100), "data.eval=", "data.eval_fraction=0.2")
    run = shoal.train(*job, "train.epochs=1")
    summary = run.json("summary.json")
    assert (summary["samples"], summary["eval"]["samples"]) == (80, 20)
    assert "other rows would be held out" in shoal.start("eval", *job, "seed=5").wait(2)
    shoal.start("eval", run.path / "config.yaml").wait()
    assert run.eval_metrics() == pytest.approx(summary["eval"], rel=1e-5)


def test_an_unfinished_run_gives_its_newest_checkpoint(shoal, job):
    # The second run starts from the first one's export, which therefore could be scored too.
    job = (job, f"model.pretrained={shoal.run()}/model", "output_dir=second")
    run = shoal.run("second")
    train = shoal.start("train", *job, *ENDLESS)
    run.wait_for_progress()
    assert "no checkpoint yet" in shoal.start("eval", *job).wait(2)
    train.stop()

    def predictions(*arguments):
        output = shoal.start("predict", *job, "--input=dev.tsv", "--output=p.jsonl", *arguments)
        return output.wait(), (shoal.folder / "p.jsonl").read_text()

    output, chosen = predictions()
    assert "its newest checkpoint" in output
    step = run.checkpoints()[-1]
    assert f"step {step}" in output
    assert "exported" not in output
    shutil.copytree(run.path / f"checkpoints/step-{step}", shoal.folder / "lone")
    other_step = shoal.start("export", "lone", "--output=newest", f"--step={step + 1}")
    assert f"is the checkpoint of step {step}," in other_step.wait(2)
    assert f"exported step {step}" in shoal.start("export", "lone", "--output=newest").wait()
    assert chosen == predictions("--model=newest")[1]
    assert not list(run.path.glob("predict/model*"))


def test_an_export_gives_way_to_the_checkpoints_of_a_longer_run(shoal, job):
    run = shoal.run()
    first = run.json("summary.json")["eval"]
    longer = (*ENDLESS, "train.deterministic=true", "--allow-change=train.max_steps")
    train = shoal.start("train", job, *longer, "checkpoint.every_steps=20")
    wait_for(lambda: max(run.checkpoints()) > 12, "a newer checkpoint")
    assert "its newest checkpoint" in shoal.start("eval", job).wait()
    train.stop()
    assert run.json("eval.json")["loss"] != pytest.approx(first["loss"], rel=1e-3)


def test_an_unfinished_run_gives_its_best_model(shoal):
    # The evaluation's labels are the wrong way round, so the best model is an early one.
    job = (shoal.text_job(), "train.best_metric=loss")
    dev = shoal.folder / "dev.tsv"
    dev.write_text(dev.read_text().replace("low", "?").replace("high", "low").replace("?", "high"))
    run = shoal.run()
    train = shoal.start("train", *job, "train.max_steps=1000000", "train.eval_every_steps=4")
    run.wait_for_step(40)
    train.stop()
    best = min(read_lines(run.path / "evaluations.jsonl"), key=lambda line: line["loss"])
    assert f"best model by loss, of step {best['step']}\n" in shoal.start("eval", *job).wait()
    assert run.json("eval.json")["loss"] == pytest.approx(best["loss"], rel=1e-5)

    folder = run.path / f"best/step-{best['step']}"
    with (folder / "model.safetensors").open("r+b") as weights:
        weights.seek(-4, os.SEEK_END)
        weights.write(bytes(4))
    assert "lost or damaged" in shoal.start("eval", *job).wait(2)
    shutil.rmtree(folder)
    assert "lost or damaged" in shoal.start("eval", *job).wait(2)
