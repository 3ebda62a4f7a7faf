"""The shipped sbatch files under a real Slurm."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.building import ROOT, emulated_gpus
from tests.cluster.slurm_cluster import slurm_cluster
from tests.harness import ENDLESS, wait_for
from tests.scripts.job import CONFIG, SCRIPT

# The nodes are one small machine.
SMALL = "--cpus-per-task=1"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm_cluster(tmp_path_factory.mktemp("slurm")) as slurm:
        yield slurm


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.cancel_all()


@pytest.fixture
def submit(shoal, slurm):
    def run(name, *arguments, options=(), environment=None):
        script = ROOT / f"tools/deploy/slurm/{name}.sbatch"
        variables = {"SHOAL": str(shoal.programs / "shoal"), **(environment or {})}
        command = ["sbatch", "--parsable", SMALL, *options, script, *arguments]
        return slurm(*command, folder=shoal.folder, environment=variables)

    return run


def hosts(run, role):
    return [entry["host"] for entry in run.json("cluster.json")[role]]


def variable(pid, name):
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)[name]


@pytest.mark.parametrize(("name", "gpus"), [("one-gpu", 1), ("one-node", 4)])
def test_one_node_trains(shoal, slurm, submit, name, gpus):
    settings = [
        "cluster.device=cuda",
        "train.max_steps=3",
        "train.global_batch_size=4",
        "data.eval=",
    ]
    job = submit(name, shoal.text_job(), *settings, environment=emulated_gpus(shoal.folder, gpus))
    slurm.wait_for(job, "COMPLETED")
    (device,) = shoal.run().json("summary.json")["hardware"]["devices"]
    assert device.count(" + ") == gpus - 1
    assert shoal.run().steps() == [1, 2, 3]


def gpu_counts(run):
    """The GPUs that each worker sees, in the order of the nodes."""
    workers = sorted(run.json("cluster.json")["workers"], key=lambda entry: entry["host"])
    return [len(variable(entry["pid"], "CUDA_VISIBLE_DEVICES").split(",")) for entry in workers]


def endless(shoal):
    """A shell's command for a job that runs until it is stopped."""
    return f"{shoal.programs}/shoal train {shoal.text_job()} {' '.join(ENDLESS)}"


@pytest.mark.parametrize("gpus", ["--gres=gpu:2", "--gpus-per-node=2"])
def test_each_node_gets_a_server_and_a_worker_with_its_gpus_and_cores(shoal, slurm, submit, gpus):
    options = ["--nodes=3", "--cpus-per-task=2", gpus]
    submit("many-nodes", shoal.text_job(), *ENDLESS, options=options)
    run = shoal.run()
    run.wait_for_members("workers", 3)
    run.wait_for_progress()
    assert sorted(hosts(run, "servers")) == sorted(hosts(run, "workers")) == ["n1", "n2", "n3"]
    assert gpu_counts(run) == [2, 2, 2]
    assert all("2 threads" in entry["hardware"] for entry in run.json("cluster.json")["workers"])


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ("--ntasks-per-node=4 --gpus-per-task=1", [4, 4]),
        ("--exclusive", [8, 8]),
        ("--gpus=3", [2, 1]),
    ],
)
def test_steps_get_their_nodes_gpus_however_they_were_asked_for(shoal, slurm, options, counts):
    options = ["--nodes=2", "--mem=1G", *options.split()]
    slurm("sbatch", *options, f"--wrap=exec {endless(shoal)}", folder=shoal.folder)
    shoal.run().wait_for_members("workers", 2)
    assert gpu_counts(shoal.run()) == counts


@pytest.mark.parametrize(
    "way",
    [
        "srun --mem=1G sbatch --nodes=2 --mem-per-cpu=1G --wrap",
        "salloc --nodes=2 --mem=1G srun --interactive --preserve-env sh -c",
    ],
)
def test_a_job_that_begins_within_a_step_uses_all_its_nodes(shoal, slurm, way):
    shoal.spawn([*slurm.prefix, *way.split(), endless(shoal)], slurm.environment)
    shoal.run().wait_for_members("workers", 2)
    assert len(set(hosts(shoal.run(), "workers"))) == 2


def test_a_heterogeneous_job_is_refused(shoal, slurm):
    parts = ["--mem=1G", ":", "--mem=1G", "--nodes=2"]
    command = ["salloc", *parts, shoal.programs / "shoal", "train", shoal.text_job()]
    assert "is heterogeneous" in shoal.spawn([*slurm.prefix, *command], slurm.environment).wait(2)


@pytest.mark.parametrize("options", [[], ["--full", "--signal=TERM"]])
def test_scancel_leaves_a_checkpoint_of_the_last_step(shoal, slurm, submit, options):
    job = submit("many-nodes", shoal.text_job(), *ENDLESS, options=["--nodes=2"])
    run = shoal.run()
    run.wait_for_progress()
    slurm("scancel", *options, job)
    wait_for(lambda: run.json("cluster.json")["state"] != "running", "the job's end")
    assert run.checkpoints() == run.steps()[-1:]


def test_the_last_task_of_an_array_requeues_only_itself(shoal, slurm):
    command = f"exec {endless(shoal)} --requeue output_dir=run$SLURM_ARRAY_TASK_ID"
    options = ["--parsable", "--array=1-2", "--mem=1G", "--requeue", f"--wrap={command}"]
    array = slurm("sbatch", *options, folder=shoal.folder)
    for task in ("run1", "run2"):
        shoal.run(task).wait_for_progress()
    slurm("scancel", "--batch", "--signal=USR1", f"{array}_2")
    slurm.wait_for(f"{array}_2", "PENDING")
    assert slurm.field(f"{array}_1", "Restarts") == "0"


def test_a_script_trains_on_three_nodes_with_kills_as_plain_pytorch_does(shoal, slurm, submit):
    pytorch = subprocess.check_output([ROOT / "tools/environment", "pytorch"], text=True).strip()
    python = f"{pytorch}/bin/python"
    script = [python, SCRIPT, "gpt2", "--together=3", "--die-at", "5", "10", "15"]
    options = ["--nodes=3", "--gpus-per-node=0"]
    job = submit("many-nodes", shoal.write_config(CONFIG), "--", *script, options=options)
    slurm.wait_for(job, "COMPLETED")
    run = shoal.run()
    log = (run.path / "logs/server-0.log").read_text()
    assert set(re.findall(r"worker \d+ on (\w+) joined", log)) == {"n1", "n2", "n3"}
    assert len(list(run.path.glob("notes/*.death"))) == 3
    assert len(list(run.path.glob("notes/*.main"))) == 1
    shoal.spawn(
        ["env", "-C", ROOT, python, "-B", "-m", "tests.scripts.peer", run.path, "gpt2"]
    ).wait()


def test_array_workers_run_a_script(shoal, slurm, submit):
    pytorch = subprocess.check_output([ROOT / "tools/environment", "pytorch"], text=True).strip()
    script = ["--", f"{pytorch}/bin/python", SCRIPT, "medley", "--together=2"]
    array = submit("workers", shoal.run(), *script, options=["--array=1-2"])
    job = submit("one-gpu", shoal.write_config(CONFIG), "cluster.workers=0", "cluster.servers=1")
    for each in (job, f"{array}_1", f"{array}_2"):
        slurm.wait_for(each, "COMPLETED")
    assert shoal.run().steps() == list(range(1, 22))
    assert len(list(shoal.run().path.glob("notes/*.main"))) == 1


def test_copies_go_to_different_nodes_and_lost_processes_come_back(shoal, slurm, submit):
    settings = [*ENDLESS, "cluster.servers=4", "cluster.replicas=2", "cluster.server_timeout_s=5"]
    submit("many-nodes", shoal.text_job(), *settings, options=["--nodes=2"])
    run = shoal.run()
    workers = run.wait_for_members("workers", 2)
    run.wait_for_progress()
    status = json.loads(slurm(shoal.programs / "shoal", "status", run, "--json"))
    ring = [
        server["host"] for server in sorted(status["servers"], key=lambda entry: entry["shard"])
    ]
    assert ring in (["n1", "n2"] * 2, ["n2", "n1"] * 2)

    frozen = run.pids("servers")[1]
    os.kill(frozen, signal.SIGSTOP)
    os.kill(workers[0], signal.SIGKILL)
    run.wait_for_members("servers", 4, without=[frozen])
    run.wait_for_members("workers", 2, without=workers[:1])
    run.wait_for_progress()
    slurm(shoal.programs / "shoal", "scale", run, "--workers=1")
    run.wait_for_members("workers", 1)
    assert " left\n" in (run.path / "logs/server-0.log").read_text()


def test_each_workers_node_has_a_shard_and_servers_come_and_go(shoal, slurm, submit):
    options = ["--nodes=2", "--exclude=n3", "--mem=1G", f"--wrap=exec {endless(shoal)}"]
    slurm("sbatch", *options, folder=shoal.folder)
    run = shoal.run()
    run.wait_for_progress()

    def hosts_of_shards():
        status = json.loads(slurm(shoal.programs / "shoal", "status", run, "--json"))
        holders = [server["host"] for server in status["servers"] if server["shard"] is not None]
        return status["wanted_shards"] == status["shards"] == len(holders) and sorted(holders)

    assert hosts_of_shards() == ["n1", "n2"]
    array = submit("servers", run, options=["--array=1", "--nodelist=n3"])
    wait_for(lambda: hosts_of_shards() == ["n1", "n2", "n3"], "the array's shard")
    slurm("scancel", array)
    wait_for(lambda: hosts_of_shards() == ["n1", "n2"], "the array's shard to be handed over")

    slurm(shoal.programs / "shoal", "scale", run, "--servers=4")
    assert hosts_of_shards() == ["n1", "n1", "n2", "n2"]
    slurm(shoal.programs / "shoal", "scale", run, "--servers=1")
    run.wait_for_members("servers", 1)
    wait_for(lambda: "shoal-server" not in slurm("squeue", "--steps", "--format=%j"), "the steps")
    run.wait_for_progress()
    assert "was lost" not in (run.path / "logs/server-0.log").read_text()


@pytest.mark.parametrize("how", ["time limit", "scontrol requeue"])
def test_array_workers_join_survive_scancel_and_follow_a_requeue(shoal, slurm, submit, how):
    config = json.loads(shoal.text_job().read_text())
    config["train"] |= {"deterministic": True, "max_steps": 10**6, "eval_every_steps": 10**6}
    config["optimizer"]["schedule"] = "constant"  # So that its end can be set later.
    settings = [shoal.write_config(config), "--allow-change=train.max_steps"]
    run = shoal.run()
    array = submit("workers", run, options=["--array=1-3", "--nodelist=n3"])
    job = submit("many-nodes", *settings, options=["--nodes=2", "--exclude=n3"])
    run.wait_for_members("workers", 5)
    slurm("scancel", f"{array}_2")
    run.wait_for_members("workers", 4)
    run.wait_for_progress()
    followers = {
        entry["pid"] for entry in run.json("cluster.json")["workers"] if entry["host"] == "n3"
    }
    assert (hosts(run, "servers")[0], len(followers)) == ("n1", 2)

    def requeued():
        slurm.wait_for(job, "PENDING")
        assert run.checkpoints()[-1] == run.steps()[-1]
        return run.steps()[-1]

    def release():
        # Slurm refuses to start a job again within the second in which it ended.
        again = ["ExcNodeList=n1", "TimeLimit=60", "StartTime=now+3"]
        slurm("scontrol", "update", f"JobId={job}", *again)

    if how == "time limit":
        slurm("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    else:
        slurm("scontrol", "requeue", job)
    stopped_at = requeued()
    release()
    run.wait_for_progress()
    assert hosts(run, "servers")[0] == "n2"
    wait_for(lambda: followers <= set(run.pids("workers")), "the array's workers")

    slurm("scontrol", "requeue", job)
    config["train"]["max_steps"] = requeued() + 50
    shoal.write_config(config)
    release()
    for each in (job, f"{array}_1", f"{array}_3"):
        slurm.wait_for(each, "COMPLETED")
    calm = shoal.train(settings[0], name="calm")
    output = (shoal.folder / f"slurm-{job}.out").read_text()
    assert f"resuming from the checkpoint of step {stopped_at}" in output
    assert run.steps() == calm.steps()
    assert run.weights() == calm.weights()


def test_bench_sweeps_gpus_across_nodes(shoal, slurm):
    bench = [shoal.programs / "shoal", "bench", shoal.text_job(), "train.global_batch_size=8"]
    bench += ["--gpus=1,2,4,8", "--steps=2", "--warm-up=1", "--repeats=1", "--output=bench"]
    options = [
        "--wait",
        "--nodes=2",
        "--gres=gpu:2",
        "--mem=1G",
        f"--wrap={' '.join(map(str, bench))}",
    ]
    slurm("sbatch", *options, folder=shoal.folder, environment=emulated_gpus(shoal.folder, 2))
    places = [hosts(shoal.run(f"bench/points/{point}/run"), "workers") for point in (1, 2, 3)]
    assert list(map(sorted, places)) == [["n1"], ["n1"], ["n1", "n2"]]
    assert "needs 8 GPUs; the 2 nodes have 4" in (shoal.folder / "bench/bench.txt").read_text()
    assert list(shoal.folder.glob("bench/speed*.svg"))


def test_the_study_draws_three_curves(shoal, slurm, submit):
    small = [
        "data.image_size=32",
        "train.global_batch_size=4",
        "train.micro_batch_size=4",
        "cluster.device=cpu",
    ]
    brief = ["--steps=2", "--warm-up=1", "--repeats=1", "--output=study"]
    variables = {"SCALE": "--sweep=cluster.workers=1,2"}
    slurm.wait_for(submit("study", *small, *brief, environment=variables), "COMPLETED")
    points = json.loads((shoal.folder / "study/bench.json").read_text())["points"]
    assert [point["state"] for point in points] == ["measured"] * 6
    plot = (shoal.folder / "study/speed_up.svg").read_text()
    for number, name in [(2, "convnet"), (4, "mobilenet_v2"), (6, "resnet101_v2")]:
        assert sorted(hosts(shoal.run(f"study/points/{number}/run"), "workers")) == ["n1", "n2"]
        assert f"config={name}" in plot


def test_a_node_that_cannot_see_the_folder_says_so_at_once(shoal, slurm, submit):
    # This srun gives its steps an empty file system in the folder's place.
    (shoal.folder / "run").mkdir()
    hide = shoal.folder / "bin/srun"
    hide.parent.mkdir()
    hide.write_text(
        "#!/bin/bash\nfor i in $(seq $#); do [[ ${!i} == /*/shoal-* ]] && break; done\n"
        f'exec /usr/bin/srun "${{@:1:i-1}}" unshare -m sh -c \'mount -t tmpfs none {shoal.run()}; '
        'exec "$@"\' sh "${@:i}"\n'
    )
    hide.chmod(0o755)
    path = {"PATH": f"{hide.parent}:{os.environ['PATH']}"}
    job = submit("many-nodes", shoal.text_job(), options=["--nodes=2"], environment=path)
    slurm.wait_for(job, "FAILED")
    assert "must be on a shared file system" in (shoal.folder / f"slurm-{job}.out").read_text()
