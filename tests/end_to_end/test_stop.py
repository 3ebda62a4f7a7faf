"""shoal stop."""

import os
import signal

import pytest

from tests.harness import ENDLESS, free_address, is_alive, wait_for


def test_a_stop_checkpoints_and_nothing_is_restarted(shoal):
    train, run = shoal.start_endless()
    pids = run.pids("servers") + run.pids("workers")
    output = shoal.start("stop", run).wait()
    assert run.checkpoints() == run.steps()[-1:]
    assert f"a checkpoint of step {run.steps()[-1]}\n" in output
    assert "error" not in train.wait(3)
    assert run.json("cluster.json")["state"] == "stopped"
    assert not any(map(is_alive, pids))
    assert not (run.path / "model").exists()

    assert "has stopped" in shoal.start("stop", run).wait()
    assert "resume it and then finish it" in shoal.start("stop", run, "--finish").wait(1)


def test_a_finish_evaluates_and_exports_the_last_step(shoal):
    train, run = shoal.start_endless()
    assert "the job is done" in shoal.start("stop", run, "--finish").wait()
    weights, last = run.weights(), run.steps()[-1]
    assert f"done: {last} steps" in train.wait()
    assert run.checkpoints()[-1] == last
    assert f'"step":{last},' in (run.path / "evaluations.jsonl").read_text().replace(" ", "")
    shoal.start("export", run, "--output", "copy/model").wait()
    assert shoal.run("copy").weights() == weights


@pytest.mark.parametrize(
    ("flags", "status", "words"), [([], 3, "with a checkpoint"), (["--finish"], 0, "is done")]
)
def test_an_address_and_a_key_are_enough(shoal, flags, status, words):
    train, run = shoal.start_endless(workers=1)
    target = [run.json("cluster.json")["address"], *flags]
    shoal.start("keygen", "other.key").wait()
    shoal.start("stop", *target, "--key-file=other.key").wait(2)
    run.wait_for_progress()
    assert words in shoal.start("stop", *target, f"--key-file={run}/job.key").wait()
    assert run.checkpoints()[-1] == run.steps()[-1]
    train.wait(status)


def test_a_finish_says_what_it_waits_for_and_outlasts_the_first_server(shoal):
    train, run = shoal.start_endless("cluster.replicas=2", workers=1)
    shoal.start("scale", run, "--workers", 0).wait()
    run.wait_for_members("workers", 0)

    def answer_to_an_impatient_request():
        output = shoal.start("stop", run, "--finish", "--wait", 1).wait(1)
        return "the job to take the request" not in output and output

    answer = wait_for(answer_to_an_impatient_request, "an answer within a second")
    assert "it waits for a worker to join; the request stands" in answer

    stop = shoal.start("stop", run, "--finish")
    stop.wait_for_output("a worker to join")
    first = run.pids("servers")[0]
    os.kill(first, signal.SIGKILL)
    run.wait_for_members("servers", 2, without=[first])
    shoal.start("scale", run, "--workers", 1).wait()
    stop.wait()
    train.wait()
    assert run.json("cluster.json")["state"] == "finished"


def test_a_first_server_that_idles_when_done_does_not_exit_to_be_restarted(shoal):
    server = shoal.start("server", shoal.text_job(), "--make-key", "--idle-when-done")
    server.wait_for_output("waiting for a worker")
    shoal.start("stop", shoal.run()).wait()
    server.wait_for_output("idling")
    os.kill(server.pid, signal.SIGTERM)
    server.wait()


def test_a_dead_runs_folder_does_not_stop_the_job_that_took_its_port(shoal):
    shoal.start("keygen", "key").wait()
    job = (shoal.text_job(), *ENDLESS, "--listen", free_address(), "--key-file", "key")
    dead = shoal.start("server", *job, "output_dir=dead")
    dead.wait_for_output("waiting for a worker")
    dead.popen.kill()
    dead.popen.wait()
    shoal.start("server", *job).wait_for_output("waiting for a worker")
    assert "no answer from the coordinator" in shoal.start("stop", "dead").wait(1)
    assert shoal.status(shoal.run())["phase"] != "ending"


def test_a_folder_without_a_run_is_refused(shoal):
    assert "not a run's folder" in shoal.start("stop", "nowhere").wait(2)
