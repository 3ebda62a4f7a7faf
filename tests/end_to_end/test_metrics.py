"""/metrics, /healthz and the log of who comes and goes."""

import os
import signal
import socket

import pytest

from tests.harness import fetch, scrape, wait_for


def test_every_process_serves_its_figures_on_loopback(shoal):
    _, run = shoal.start_endless("--metrics=0", "cluster.transport=tcp")
    cluster = run.json("cluster.json")
    first, second, *workers = (
        entry["metrics"] for entry in cluster["servers"] + cluster["workers"]
    )
    for address in (first, second, *workers):
        assert address.startswith("127.0.0.1:")
        assert "shoal_loop_silence_seconds" in fetch(address, "healthz")
        wait_for(lambda address=address: scrape(address).get("shoal_step", 0) > 0, "a step")
        assert scrape(address)["shoal_sent_bytes_total"] > 0
        assert scrape(address)["shoal_bad_messages_total"] == 0
    assert scrape(second)['shoal_phase_seconds_total{phase="update"}'] > 0
    assert scrape(workers[0])['shoal_phase_seconds_total{phase="compute"}'] > 0

    shoal.start("scale", run, "--workers", 0).wait()
    wait_for(lambda: scrape(first)["shoal_workers"] == 0, "the pause")

    def agreeing_figures():
        """A step whose workers have left may still be applied between the two readings."""
        values, lines = scrape(first), run.metrics()
        samples = sum(line["samples"] for line in lines)
        agree = (values["shoal_step"], values["shoal_samples_total"]) == (len(lines), samples)
        return agree and (values, lines)

    values, lines = wait_for(agreeing_figures, "the step and the samples of metrics.jsonl")
    assert values["shoal_loss"] == pytest.approx(lines[-1]["loss"], rel=1e-12)
    assert (values["shoal_servers"], values["shoal_staleness"]) == (2, 0)
    assert values["shoal_samples_per_second"] > 0


def test_nothing_is_served_unless_asked_and_a_busy_port_is_named(shoal):
    run = shoal.train(shoal.text_job())
    assert "metrics" not in run.json("cluster.json")["servers"][0]
    with socket.create_server(("127.0.0.1", 0)) as busy:
        worker = shoal.start("worker", "--join", run, "--metrics", busy.getsockname()[1])
        assert "--metrics: cannot listen on 127.0.0.1:" in worker.wait(1)
    assert "expected PORT or HOST:PORT" in shoal.start("train", "job.yaml", "--metrics=x").wait(2)


@pytest.mark.parametrize(
    ("number", "timeout", "departure"),
    [(signal.SIGTERM, 3600, "left"), (signal.SIGSTOP, 2, "was silent for 2 s")],
)
def test_each_join_departure_and_checkpoint_is_logged(shoal, number, timeout, departure):
    train, run = shoal.start_endless(f"cluster.worker_timeout_s={timeout}")
    server, worker = run.pids("servers")[1], run.wait_for_members("workers", 2)[0]
    os.kill(worker, number)
    run.wait_for_members("workers", 1, without=[worker])
    train.stop()
    host = socket.gethostname()
    log = (run.path / "logs/server-0.log").read_text()
    for line in (
        f"server {server} on {host} joined",
        f"worker {worker} on {host} joined",
        f"worker {worker} on {host} {departure}",
        f"saved the checkpoint of step {run.steps()[-1]}",
    ):
        assert line in log
