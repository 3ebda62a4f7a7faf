"""shoal scale --servers, and servers that join or leave for good."""

import os
import signal

from tests.harness import ENDLESS, is_alive, wait_for


def await_shards(shoal, run, count):
    def settled():
        status = shoal.status(run)
        return (status["shards"], status["wanted_shards"], status["resizing"])

    wait_for(lambda: settled() == (count, count, False), f"{count} shards")


def test_train_follows_the_wanted_number_and_a_guest_comes_and_goes(shoal):
    train, run = shoal.start_endless("cluster.replicas=2", workers=1)
    for words, cause in [
        ([], "give --workers N, --servers N or both"),
        (["--servers=0"], "from 1 to 512"),
        (["--servers=513"], "from 1 to 512"),
        (["--servers=1", "--wait=0"], "cluster.replicas"),
        (["--servers=1"], "cluster.replicas"),
    ]:
        assert cause in shoal.start("scale", run, *words).wait(2)
    assert "not a run's folder" in shoal.start("scale", "nowhere", "--servers=2").wait(2)
    shoal.start("keygen", "other.key").wait()
    address = run.json("cluster.json")["address"]
    shoal.start("scale", address, "--servers=4", "--key-file=other.key").wait(2)

    grown = shoal.start("scale", address, "--servers=3", f"--key-file={run}/job.key").wait()
    assert "the job is on 3 servers" in grown
    assert "shards: 3 present, 3 wanted\n" in shoal.start("status", run).wait()
    own = run.wait_for_members("servers", 3)

    guest = shoal.start("server", "--join", run, "--add-shard")
    await_shards(shoal, run, 4)
    os.kill(guest.pid, signal.SIGTERM)
    guest.wait()
    await_shards(shoal, run, 3)
    assert run.wait_for_members("servers", 3) == own

    shoal.start("scale", run, "--servers=2").wait()
    wait_for(lambda: sum(map(is_alive, own)) == 2, "a released server to exit")
    os.kill(own[0], signal.SIGKILL)
    run.wait_for_members("servers", 2, without=own[:1])
    run.wait_for_progress()
    await_shards(shoal, run, 2)
    train.stop()
    assert run.steps() == list(range(1, run.checkpoints()[-1] + 1))
    assert "has stopped" in shoal.start("scale", run, "--servers=3").wait(1)


def test_a_job_that_was_started_by_hand_waits_for_its_servers(shoal):
    job, run = (shoal.text_job(), *ENDLESS), shoal.run()
    assert "need --join" in shoal.start("server", *job, "--add-shard").wait(2)
    first = shoal.start("server", *job, "--make-key")
    shoal.start("worker", "--join", run)
    run.wait_for_progress()

    assert "was started by hand" in shoal.start("scale", run, "--workers=2").wait(1)
    assert "scaling to 2 servers" in shoal.start("scale", run, "--servers=2", "--wait=0").wait()
    assert shoal.status(run)["wanted_shards"] == 2
    scale = shoal.start("scale", run, "--servers=2")
    scale.wait_for_output("waiting for 1 more server to join")
    other = shoal.start("server", "--join", run, "--follow")
    scale.wait()
    shoal.start("scale", run, "--servers=1").wait()
    assert "no longer needs this server" in other.wait()
    run.wait_for_progress()
    shoal.start("stop", run, "--wait=0").wait()
    first.wait(3)
