"""Scripts that give their own settings: under `shoal run`, and with a job that they start."""

import enum
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.harness import Run, is_alive, wait_for

PACKAGE = str(Path("tools/python").absolute())
sys.path.insert(0, PACKAGE)

from shoal import Error, Refusal, Stopped  # noqa: E402
from shoal._launching import job_to_join, outlook, settings_text  # noqa: E402
from shoal._launching_folder import earlier_run, set_aside_earlier_run  # noqa: E402
from shoal._launching_script import digest_of_inputs  # noqa: E402

# While the file `hold` exists, the steps from the third on wait, and then do what `then` says.
SCRIPT = """\
import json, os, signal, sys, time
from pathlib import Path
import torch, shoal

def train(config):
    torch.manual_seed(0)
    model, x = torch.nn.Linear(3, 2), torch.randn(16, 3)
    x *= float(os.environ.get("SCALE", 1))
    steps = {"global_batch_size": 8, "micro_batch_size": 4, "max_steps": 6}
    cluster = {"device": "cpu", "stuck_timeout_s": 1000}
    config = {"train": steps, "optimizer": {"lr": 0.125}, "cluster": cluster, **config}
    with shoal.join(model, 16, config=config, load=lambda rows: x[rows], loaders=1) as job:
        for batch in job:
            if batch.step >= 3 and Path("hold").exists():
                Path(f"{os.getpid()}.held").touch()
                while Path("hold").exists() and not Path("then").exists():
                    time.sleep(0.01)
                if Path("then").exists():
                    exec(Path("then").read_text())
            job.backward(model(batch.data).square().sum(), count=len(batch.indices))
    result = {"main": job.is_main, "folder": str(job.output_dir), "pid": os.getpid()}
    print("result", json.dumps(result | {"weight": model.weight.flatten().tolist()}), flush=True)

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A test's runner may ignore it.
    for text in sys.argv[1:]:
        train(json.loads(text))
"""


def results(output):
    return [
        json.loads(line.split("result ")[1]) for line in output.split("\n") if "result {" in line
    ]


def processes_in(folder):
    """Returns the live processes whose working directory is `folder`."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            if link.readlink() == folder.resolve() and is_alive(int(link.parent.name)):
                found.append(int(link.parent.name))
        except OSError:
            continue
    return found


def command_for(*configs):
    return [sys.executable, "t.py", *map(json.dumps, configs)]


@pytest.fixture
def python(shoal):
    """Starts the script, with a job for each config, and checks that nothing outlives the test."""
    (shoal.folder / "t.py").write_text(SCRIPT)

    def start(*configs, **environment):
        return shoal.spawn(command_for(*configs), {"PYTHONPATH": PACKAGE, **environment})

    yield start
    (shoal.folder / "hold").unlink(missing_ok=True)
    wait_for(lambda: not processes_in(shoal.folder), "the jobs' processes to end")


def await_hold(shoal, script):
    def held():
        assert script.popen.poll() is None, script.output
        return (shoal.folder / f"{script.pid}.held").exists()

    wait_for(held, "the script's third step")


def test_each_job_of_a_sweep_gets_a_new_folder_every_time(shoal, python):
    sweep = [{}, {}, {"seed": 1}]
    output = python(*sweep).wait()
    assert not processes_in(shoal.folder)
    first = results(output)
    runs = [Run(Path(result["folder"])) for result in first]
    assert sorted(run.path for run in runs) == sorted((shoal.folder / "runs").glob("t-*"))
    assert output.count("step 6/6") == 3
    assert all(result["main"] for result in first)
    assert first[0]["weight"] == first[1]["weight"] != first[2]["weight"]
    metrics = [run.metrics() for run in runs]

    # Nothing that Shoal can see shows that these are other jobs.
    again = results(python(*sweep, SCALE="2").wait())
    assert [each["folder"] for each in again] == [each["folder"] + "-2" for each in first]
    assert again[0]["weight"] != first[0]["weight"]
    assert [run.metrics() for run in runs] == metrics

    # An edited script is another script, and code from -c can train too.
    (shoal.folder / "t.py").write_text(SCRIPT.replace("square()", "abs()"))
    code = """
import shoal, t
t.train({})
for config in [{"optimizer": {"rate": 1}}, {"cluster.workers": 2}]:
    try:
        t.train(config)
    except shoal.Refusal as refusal:
        print("refused:", refusal)
"""
    output = shoal.spawn([sys.executable, "-c", code], {"PYTHONPATH": PACKAGE}).wait()
    (edited,) = results(output)
    assert edited["weight"] != first[0]["weight"]
    assert "refused: the script's config: unknown key" in output
    assert "refused: the script's config: cluster.workers is 2, but no further worker" in output


def test_an_unfinished_run_in_a_default_folder_resumes_only_for_its_requeued_job(shoal, python):
    (shoal.folder / "hold").touch()
    (shoal.folder / "then").write_text("1 / 0")
    assert "ZeroDivisionError" in python({}, SLURM_JOB_ID="7").wait(1)
    (shoal.folder / "hold").unlink()
    (folder,) = (shoal.folder / "runs").iterdir()

    refusal = python({}, SCALE="2").wait(2)
    assert f"shoal run output_dir={folder} -- python" in refusal
    assert "error: output_dir is not set" in refusal
    assert "Traceback" not in refusal
    assert Run(folder).checkpoints() == [2]

    output = python({}, SLURM_JOB_ID="7", SLURM_RESTART_COUNT="1").wait()
    assert "resuming from the checkpoint of step 2" in output
    assert list((shoal.folder / "runs").iterdir()) == [folder]
    assert Run(folder).steps() == [1, 2, 3, 4, 5, 6]


def test_every_way_of_ending_the_script_checkpoints_and_the_same_command_resumes(shoal, python):
    run, config = shoal.run(), {"output_dir": "run", "cluster.servers": 2}
    (shoal.folder / "hold").touch()

    script = python(config)
    await_hold(shoal, script)
    servers = run.wait_for_members("servers", 2)
    assert earlier_run(run.path) == "running"
    with pytest.raises(Refusal, match="a job is running"):
        set_aside_earlier_run(run.path)
    os.killpg(script.pid, signal.SIGKILL)
    wait_for(lambda: not processes_in(shoal.folder), "the job to end")
    assert not any(map(is_alive, servers))
    assert (run.checkpoints(), earlier_run(run.path)) == ([2], "stopped")

    for number, status in [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 128 + signal.SIGTERM)]:
        script = python(config)
        await_hold(shoal, script)
        os.killpg(script.pid, number)
        assert not results(script.wait(status))
        assert not any(map(is_alive, run.pids("servers")))

    (shoal.folder / "then").write_text("1 / 0")
    assert "ZeroDivisionError" in python(config).wait(1)
    assert (run.checkpoints(), earlier_run(run.path)) == ([2], "stopped")
    (shoal.folder / "then").unlink()

    script = python(config, {"output_dir": "whole"}, config | {"seed": 1})
    await_hold(shoal, script)
    os.kill(run.wait_for_members("servers", 2)[1], signal.SIGKILL)
    (shoal.folder / "hold").unlink()
    output = script.wait(2)
    resumed, whole = results(output)
    assert resumed["weight"] == whole["weight"]
    assert run.steps() == [1, 2, 3, 4, 5, 6]
    assert "holds another job, whose seed is 0 rather than 1" in output
    assert "`shoal run --allow-change seed -- python train.py`" in output

    (run.path / "notes.txt").touch()
    earlier = Run(set_aside_earlier_run(run.path))
    assert earlier.steps() == [1, 2, 3, 4, 5, 6]
    assert {path.name for path in run.path.glob("[!.]*")} == {"notes.txt", "earlier-1"}
    assert earlier_run(run.path) is None


def test_others_join_a_scripts_own_job_unless_their_settings_differ(shoal, python):
    run, config = shoal.run(), {"output_dir": "run", "cluster.workers": 2}
    (shoal.folder / "hold").touch()
    owner = python(config)
    run.wait_for_members("workers", 2)
    twin = python(config)
    guest = python({"output_dir": "elsewhere"}, SHOAL_JOIN=str(run))
    stranger = python({"seed": 5}, SHOAL_JOIN=str(run))
    assert "seed is 5 in the script's config, but 0 in the job" in stranger.wait(2)
    assert f"SHOAL_JOIN={run} {sys.executable} t.py" in twin.wait(2)
    wait_for(lambda: guest.pid in run.pids("workers"), "the guest")
    (shoal.folder / "hold").unlink()

    # The worker that the job has started itself does not run the code after the loop.
    (own,) = results(owner.wait())
    (other,) = results(guest.wait())
    assert (own["pid"], own["main"], other["main"]) == (owner.pid, True, False)
    assert own["weight"] == other["weight"]


def test_run_takes_the_scripts_settings_under_its_own(shoal, python):
    run = shoal.run()
    script = command_for({"output_dir": "unused", "seed": 3, "train.epochs": 1})
    overrides = ["output_dir=run", "optimizer.lr=0.25", "train.epochs="]
    (shoal.folder / "hold").touch()
    job = shoal.start("run", *overrides, "--", *script)
    (worker,) = run.wait_for_members("workers", 1)
    wait_for((shoal.folder / f"{worker}.held").exists, "the third step")
    os.kill(worker, signal.SIGKILL)
    (shoal.folder / "hold").unlink()
    (result,) = results(job.wait())
    assert result["main"]
    assert run.steps() == [1, 2, 3, 4, 5, 6]
    resolved = (run.path / "config.yaml").read_text().split("\n")
    assert {"seed: 3", "  lr: 0.25"} <= set(resolved)
    assert not (shoal.folder / "unused").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--", "sh", "-c", "exit 7"], 7, "exited with status 7 before it had given its settings"),
        (["--", "true"], 1, "exited with status 0 before it had given its settings"),
        (["cluster.wait_timeout_s=1", "--", "sleep", "1000"], 1, "for the script to call"),
        (["lr=1", "--", "true"], 2, "the nearest is optimizer.lr"),
        (["python", "t.py"], 2, "expected KEY=VALUE"),
        ([], 2, "give the script's command"),
    ],
)
def test_run_says_why_it_got_no_settings(shoal, words, status, message):
    assert message in shoal.start("run", *words).wait(status)
    assert not processes_in(shoal.folder)


def test_no_job_is_started_without_settings_or_under_torchrun(monkeypatch):
    with pytest.raises(Error, match="no job to join"), job_to_join(None, ""):
        pass
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(Refusal, match=r"shoal run cluster\.workers=2"), job_to_join(None, "{}"):
        pass


def test_a_script_answers_run_with_a_folder_as_it_sees_it(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOAL_JOIN", "/runs")
    monkeypatch.setenv("SHOAL_SETTINGS_FILE", "answer")
    monkeypatch.setattr("shoal._launching._earlier_jobs", 0)
    for config in [{"output_dir": "first"}, {"output_dir": "second"}]:
        with pytest.raises(Stopped), job_to_join("/runs", settings_text(config)):
            pass
    settings = json.loads(json.loads(Path("answer").read_text())["settings"])
    assert settings == {"output_dir": str(Path.cwd() / "first")}
    with pytest.raises(Refusal, match="takes no address"), job_to_join("/other", "{}"):
        pass


def test_the_default_folder_follows_the_weights_only_where_they_can_be_the_same_again():
    weights = torch.arange(6000.0).reshape(3, -1).t()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        digest = digest_of_inputs([weights], 16)
        assert digest_of_inputs([weights.contiguous()], 16) == digest
        assert digest_of_inputs([weights + 1], 16) != digest != digest_of_inputs([weights], 17)
        torch.manual_seed(2**63)  # A script that sets no seed has one of this size.
        assert digest_of_inputs([weights], 16) == digest_of_inputs([weights + 1], 16)
        assert digest_of_inputs([weights], 16) != digest_of_inputs([weights.t()], 16)


def test_the_outlook_knows_the_jobs_folder(monkeypatch):
    assert vars(outlook("a")) == {
        "begins_job": True,
        "output_dir": Path.cwd() / "a",
        "overrides": {},
    }
    monkeypatch.setenv("SHOAL_JOIN", "host:1")
    assert (outlook("a").begins_job, outlook("a").output_dir) == (False, None)
    monkeypatch.setenv("SHOAL_JOIN", "/b")
    monkeypatch.setenv("SHOAL_OVERRIDES", '["output_dir=../b", "seed=1"]')
    assert (outlook("a").begins_job, outlook("a").output_dir) == (False, Path("/b"))
    monkeypatch.setenv("SHOAL_SETTINGS_FILE", "answer")
    assert (outlook("a").begins_job, outlook("a").output_dir) == (True, Path("/b"))
    assert outlook("a").overrides["seed"] == "1"


def test_settings_take_pythons_and_numpys_values():
    kind = enum.Enum("Kind", {"COSINE": "cosine"})
    optimizer = {
        "lr": np.float32(0.5),
        "betas": (torch.tensor(0.25), 0.75),
        "schedule": kind.COSINE,
        "no_decay": {"b", "a"},
        "groups": [{"clamp": np.array([0, np.inf])}],
        "eps": None,
    }
    text = settings_text({"output_dir": Path("🐟"), "seed": np.int64(3), "optimizer": optimizer})
    assert "🐟" in text
    assert json.loads(text)["seed"] == 3
    assert json.loads(text)["optimizer"] == {
        "lr": 0.5,
        "betas": [0.25, 0.75],
        "schedule": "cosine",
        "no_decay": ["a", "b"],
        "groups": [{"clamp": [0, "inf"]}],
    }
    assert (settings_text(None), settings_text({})) == ("", "{}")
    with pytest.raises(Refusal, match=r"the script's config: optimizer\.type: .* not type"):
        settings_text({"optimizer": {"type": torch.optim.SGD}})
    with pytest.raises(Refusal, match=r"optimizer\.lr: is given twice"):
        settings_text({"optimizer": optimizer, "optimizer.lr": 1})
    optimizer["groups"] = optimizer
    with pytest.raises(Refusal, match="holds itself"):
        settings_text(optimizer)
