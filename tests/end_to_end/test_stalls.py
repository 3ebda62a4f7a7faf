"""A job that makes no real progress says so."""

import os
import signal

from tests.harness import ENDLESS, WORDS


def test_the_coordinator_names_the_server_that_does_not_answer(shoal):
    run = shoal.run()
    first = shoal.start("server", shoal.text_job(), *ENDLESS, "cluster.servers=2", "--make-key")
    second = shoal.start("server", "--join", run)
    shoal.start("worker", "--join", run, "--threads=1")
    run.wait_for_progress()
    os.kill(second.pid, signal.SIGSTOP)
    first.wait_for_output(f"waiting for server {second.pid} on ")
    os.kill(second.pid, signal.SIGCONT)
    run.wait_for_progress()


def test_a_job_that_skips_many_steps_fails_though_none_are_in_a_row(shoal):
    config = shoal.text_job()
    # The square of this label is not finite in fp32. It is in every fourth step.
    labels = ["1e30", *["0.5"] * 7]
    rows = [f"{word}\t{label}" for word, label in zip(WORDS, labels, strict=False)]
    (shoal.folder / "train.tsv").write_text("\n".join(["sentence\tlabel", *rows]) + "\n")
    job = [config, "task=regression", "data.eval=", "data.shuffle=false"]
    job += ["train.global_batch_size=2", "train.max_steps=40"]
    output = shoal.start("train", *job).wait(1)
    assert "not finite in 3 steps up to step 10" in output
    assert "train.max_skipped_fraction (0.05) of the job's 40 steps" in output
    assert not (shoal.run().path / "model").exists()
    assert shoal.run().checkpoints() == [10]

    summary = shoal.train(*job, "train.max_skipped_fraction=0.25").json("summary.json")
    assert (summary["steps"], summary["skipped_steps"]) == (30, 10)
