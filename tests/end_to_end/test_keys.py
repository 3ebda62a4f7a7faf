"""Who may join a job, and where its key may be seen."""

import os
import signal
import socket
import stat
from pathlib import Path

import pytest

from tests.harness import DEADLINE_S, ENDLESS, free_address


@pytest.fixture(autouse=True)
def user_key(tmp_path, monkeypatch):
    """Gives the test's processes a home of their own, and returns where their key will be."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return tmp_path / "config/shoal/user.key"


def as_another_user(shoal, *arguments):
    return shoal.start(*arguments, environment={"XDG_CONFIG_HOME": str(shoal.folder / "other")})


def keygen(shoal, name):
    shoal.start("keygen", name).wait()
    return shoal.folder / name


@pytest.mark.parametrize("security", ["auto", "encrypted"])
def test_strangers_are_refused_and_both_sides_say_why(shoal, security):
    train, run = shoal.start_endless(f"cluster.security={security}", "cluster.transport=tcp")
    assert f"Security: {security.replace('auto', 'token')}, with the key in" in train.output
    address = run.json("cluster.json")["address"]
    wrong = keygen(shoal, "wrong.key")
    for command in (["worker", "--join"], ["server", "--join"], ["status"]):
        assert "it needs the job's key" in shoal.start(*command, address).wait(2)
        for target in (address, run):
            refused = shoal.start(*command, target, "--key-file", wrong)
            assert f"refused by {address}: this key is not that job's" in refused.wait(2)
    for cause in ("it has no key", "its key is not the job's"):
        train.wait_for_output(f"refused a connection to port {address.split(':')[1]}: {cause}")
    run.wait_for_progress()

    key = {"SHOAL_KEY_FILE": str(run.path / "job.key")}
    shoal.start("worker", "--join", address, environment=key)
    run.wait_for_members("workers", 3)


def test_a_tunnel_with_nothing_behind_it_is_not_taken_for_a_refusal(shoal):
    with socket.create_server(("127.0.0.1", 0)) as tunnel:
        tunnel.settimeout(DEADLINE_S)
        worker = shoal.start("worker", "--join", f"127.0.0.1:{tunnel.getsockname()[1]}")
        for _ in range(20):
            tunnel.accept()[0].close()
    assert worker.popen.poll() is None
    assert "refused" not in worker.output


def test_every_choice_trains_the_same_bits(shoal):
    job = [shoal.text_job(), "train.deterministic=true", "cluster.transport=tcp"]
    job += ["cluster.servers=2", "cluster.replicas=2", "cluster.workers=2"]
    plain, *others = (
        shoal.train(*job, f"cluster.security={name}", name=name)
        for name in ("none", "token", "encrypted")
    )
    assert not (plain.path / "job.key").exists()
    assert all(run.weights() == plain.weights() for run in others)


@pytest.mark.parametrize("given", [False, True])
def test_a_key_is_in_its_file_and_nowhere_else(shoal, given):
    flags = ["--key-file", keygen(shoal, "my.key")] if given else []
    train, run = shoal.start_endless(*flags, "trace.steps=2")
    path = flags[1] if given else run.path / "job.key"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    secret = path.read_bytes().strip().split(b":")[1]
    shoal.status(run)
    for pid in [train.pid, *run.pids("servers"), *run.pids("workers")]:
        for name in ("cmdline", "environ"):
            assert secret not in Path(f"/proc/{pid}/{name}").read_bytes()
    train.stop()
    files = [file for file in shoal.folder.rglob("*") if file.is_file()]
    assert [file for file in files if secret in file.read_bytes()] == [path]


def test_a_runs_key_lasts_until_others_could_have_read_it(shoal):
    config = shoal.text_job()
    path = shoal.train(config).path / "job.key"
    first = path.read_text()
    shoal.train(config)
    assert path.read_text() == first
    path.chmod(0o644)
    shoal.train(config)
    assert path.read_text() != first
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_server_started_by_hand_admits_its_user_alone(shoal, user_key):
    address, run = free_address(), shoal.run()
    first = shoal.start("server", shoal.text_job(), *ENDLESS, "--listen", address)
    first.wait_for_output("Security")
    assert f"Security: token, with the key in {user_key}" in first.output
    assert stat.S_IMODE(user_key.stat().st_mode) == 0o600
    for target in (address, run):
        shoal.start("worker", "--join", target)
    shoal.start("server", "--join", address)
    run.wait_for_members("workers", 2)
    run.wait_for_members("servers", 2)
    for target in (address, run):
        assert len(shoal.status(target)["workers"]) == 2
    assert "refused" not in first.output

    # The first of these has no key of its own, and the others have another.
    for command in (["status"], ["worker", "--join"], ["server", "--join"], ["status"]):
        assert "it needs the job's key" in as_another_user(shoal, *command, address).wait(2)


@pytest.mark.parametrize("security", ["auto", "encrypted", "none"])
def test_processes_that_start_first_find_out_whether_to_show_the_users_key(shoal, security):
    address = free_address()
    early = [shoal.start(role, "--join", address) for role in ("worker", "server")]
    for process in early:
        process.wait_for_output("waiting for")
    job = [shoal.text_job(), "cluster.servers=2", f"cluster.security={security}"]
    output = shoal.start("server", *job, "--listen", address).wait()
    assert f"Security: {security.replace('auto', 'token')}" in output
    for process in early:
        assert "the job is done" in process.wait()


def test_a_job_without_a_key_admits_a_user_who_has_one_but_no_given_key(shoal, user_key):
    user_key.parent.mkdir(parents=True)
    keygen(shoal, user_key)
    address = free_address()
    job = [shoal.text_job(), *ENDLESS, "cluster.security=none", "--listen", address]
    first = shoal.start("server", *job)
    first.wait_for_output("Security: none")
    shoal.start("worker", "--join", address)
    shoal.run().wait_for_progress()
    assert len(shoal.status(address)["workers"]) == 1
    assert "refused" not in first.output
    keyed = shoal.start("worker", "--join", address, "--key-file", user_key)
    assert "or the job has none" in keyed.wait(2)
    assert "stopped after step" in shoal.start("stop", address).wait()


def test_a_user_without_a_writable_home_gets_a_key_in_the_runs_folder(shoal, user_key):
    user_key.parents[1].touch()
    first = shoal.start("server", shoal.text_job())
    shoal.start("worker", "--join", shoal.run()).wait()
    assert "a key of your own cannot be made" in first.wait()
    assert shoal.run().json("cluster.json")["key_file"] == "job.key"


def test_a_key_that_is_open_to_every_user_is_refused(shoal, user_key):
    config, address = shoal.text_job(), free_address()
    user_key.parent.mkdir(parents=True)
    key = keygen(shoal, user_key)
    for mode in (0o644, 0o602):
        key.chmod(mode)
        for command in (
            ["train", config, "--key-file", key],
            ["server", config, "cluster.wait_timeout_s=1"],
            ["worker", "--join", address, "--wait=1", "--key-file", key],
            ["status", address, "--key-file", key],
        ):
            assert f"{key}: every user may read or change this key" in shoal.start(*command).wait(2)

    # Kubernetes mounts a secret as a link to a file that the pod's group may read.
    key.chmod(0o440)
    (shoal.folder / "mounted.key").symlink_to(key)
    shoal.train(config, "--key-file", "mounted.key")


def test_a_key_in_the_wrong_place_is_not_printed(shoal):
    key = keygen(shoal, "my.key").read_text().strip()
    digits = key.split(":")[1]
    for command in (
        ["train", "my.key"],
        ["train", shoal.text_job(), "data.train=my.key"],
        ["status", key],
        ["status", "run", "--key-file", key],
        ["status", "run", "--key-file", digits],
    ):
        assert digits[:16] not in shoal.start(*command).wait(2)


def test_a_coordinator_that_comes_back_with_a_new_key_gets_new_members(shoal):
    train, run = shoal.start_endless("cluster.replicas=2")
    (run.path / "job.key").chmod(0o640)
    before = run.pids("servers")
    os.kill(before[0], signal.SIGKILL)
    train.wait_for_output("which others could read")
    run.wait_for_members("servers", 2, without=before)
    run.wait_for_progress()


def test_bad_key_files_are_named_and_none_is_overwritten(shoal):
    path = keygen(shoal, "my.key")
    key = path.read_text()
    assert "my.key exists" in shoal.start("keygen", "my.key").wait(2)
    assert path.read_text() == key
    path.write_text(key[:40])
    for name, cause in (("my.key", "my.key: not a job key"), ("absent", "shared file system")):
        assert cause in shoal.start("train", shoal.text_job(), "--key-file", name).wait(2)
