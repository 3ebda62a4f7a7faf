"""What a worker does for a script in a container: it answers probes, and counts its cores."""

import contextlib
import os
import signal
import socket

import pytest

from tests.harness import ENDLESS, fetch, free_address, scrape


def is_healthy(address):
    with contextlib.suppress(OSError):
        return "shoal_loop_silence_seconds" in fetch(address, "healthz")
    return False


def test_probes_are_answered_before_during_and_after_a_slow_scripts_part(shoal):
    # A built-in worker stands in for shoal.join, since it takes the port in the same way.
    script = (
        'echo "loading"; while [ ! -e go ]; do sleep 0.02; done;'
        ' exec "$0" --join "$SHOAL_JOIN" --metrics "$SHOAL_METRICS"'
    )
    address, run = free_address(), shoal.run()
    flags = ["--join", run, "--metrics", address, "--idle-when-done"]
    worker = shoal.start(
        "worker", *flags, "--", "sh", "-c", script, shoal.programs / "shoal-worker"
    )
    worker.wait_for_output("waiting for a running job")
    assert is_healthy(address)

    job = ["train", shoal.text_job(), "cluster.workers=0", "optimizer.schedule=constant"]
    train = shoal.start(*job, *ENDLESS)
    worker.wait_for_output("loading")
    assert is_healthy(address)
    (shoal.folder / "go").touch()
    run.wait_for_progress()
    assert scrape(address)["shoal_samples_total"] > 0

    train.stop()
    end = run.steps()[-1] + 2
    shoal.start(*job, f"train.max_steps={end}", "--allow-change=train.max_steps").wait()
    worker.wait_for_output("idling until a signal")
    assert is_healthy(address)


def test_a_script_that_does_not_follow_is_answered_for_and_keeps_its_exit_status(shoal):
    address = free_address()
    script = 'trap "exit 7" TERM; echo "loading"; while :; do sleep 0.02; done'
    flags = ["--join", shoal.run(), "--metrics", address]
    worker = shoal.start("worker", *flags, "--", "sh", "-c", script)
    worker.wait_for_output("loading")
    assert is_healthy(address)
    os.kill(worker.pid, signal.SIGTERM)
    worker.wait(7)


def test_a_script_gets_as_many_threads_as_it_may_use_cores(shoal, monkeypatch):
    if os.cpu_count() == 1:
        pytest.skip("needs two cores, to be denied one")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    command = ["worker", "--join", shoal.run(), "--", "sh", "-c", 'echo "$OMP_NUM_THREADS"']
    limit = {"SLURM_CPUS_ON_NODE": "1"}
    assert shoal.start(*command, environment=limit).wait() == "1\n"
    assert shoal.start(*command, environment=limit | {"OMP_NUM_THREADS": "3"}).wait() == "3\n"


def test_metrics_on_the_ipv6_wildcard_are_served_to_both_families(shoal):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    worker = shoal.start("worker", "--join", shoal.run(), "--metrics=[::]:0")
    worker.wait_for_output("/metrics and /healthz")
    port = worker.output.split("/metrics")[0].rsplit(":", 1)[1]
    assert is_healthy(f"[::1]:{port}")
    assert is_healthy(f"127.0.0.1:{port}")
