"""What `train` asks of Slurm, with stand-ins for srun and scontrol that run everything here."""

import os
import signal
import socket
from pathlib import Path

import pytest

from tests.harness import ENDLESS, wait_for

# Like the real one, it kills its step on SIGTERM and when it dies itself.
SRUN = """#!/bin/bash
echo "$* $(env | grep ^SLURM_ | xargs)" >> srun.txt
while [[ $1 == --* ]]; do shift; done
setpriv --pdeathsig KILL setsid "$@" &
trap 'kill -KILL $!' TERM
wait $!
"""
SCONTROL = """#!/bin/bash
echo "$*" >> scontrol.txt
[[ $1 == --details ]] && printf '%b' "$NODE_LINES"
[[ $2 == hostnames ]] && printf 'n1\\nn2\\n'
exit 0
"""
TWO_NODES = {
    "SLURM_JOB_ID": "7",
    "SLURM_JOB_CPUS_PER_NODE": "1(x2)",
    "SLURM_NNODES": "2",
    "SLURMD_NODENAME": "n1",
    "NODE_LINES": "  Nodes=n[1-2] CPU_IDs=0 Mem=1 GRES=\\n",
}
ONE_NODE = {**TWO_NODES, "SLURM_JOB_CPUS_PER_NODE": "1", "SLURM_NNODES": "1"}
STEP = {"SLURM_STEP_NUM_NODES": "1", "SLURM_STEP_ID": "0"}
BRIEF = ("train.max_steps=2", "data.eval=")


@pytest.fixture
def train(shoal):
    (shoal.folder / "bin").mkdir()
    for name, text in [("srun", SRUN), ("scontrol", SCONTROL)]:
        (shoal.folder / "bin" / name).write_text(text)
        (shoal.folder / "bin" / name).chmod(0o755)
    path = {"PATH": f"{shoal.folder}/bin:{os.environ['PATH']}"}
    config = shoal.text_job()

    def start(variables, *words):
        here = ("--listen", "127.0.0.1:0")
        return shoal.start("train", config, *here, *words, environment=path | variables)

    return start


def calls(shoal, program):
    path = shoal.folder / f"{program}.txt"
    return path.read_text().splitlines() if path.exists() else []


def step(shoal, name):
    (words,) = [line.split() for line in calls(shoal, "srun") if f"=shoal-{name} " in line]
    return words


@pytest.mark.parametrize(
    "variables",
    [
        TWO_NODES | STEP,
        TWO_NODES | STEP | {"SLURM_STEP_ID": "4294967290", "SLURM_NNODES": "1"},
        TWO_NODES | {"SLURM_HET_SIZE": "2", "SLURM_JOB_ID_HET_GROUP_0": "5"},
    ],
    ids=["submitted from a step", "the shell of salloc", "submitted from a heterogeneous job"],
)
def test_inherited_variables_do_not_keep_a_job_on_one_node(shoal, train, variables):
    train(variables, *BRIEF).wait()
    assert "--relative=1" in step(shoal, "worker-1")


def test_a_step_of_one_node_stays_there_and_says_so(shoal, train):
    output = train(TWO_NODES | STEP | {"SLURM_NNODES": "1"}, *BRIEF).wait()
    assert "one of the 2 nodes" in output
    assert not calls(shoal, "srun")


def test_salloc_within_another_job_computes_on_its_own_node(shoal, train):
    other = {"SLURM_JOB_NODELIST": "n5", "NODE_LINES": "  Nodes=n5 GRES=\\n"}
    train(ONE_NODE | STEP | other, *BRIEF).wait()
    assert "--jobid=7" in step(shoal, "worker-0")


@pytest.mark.parametrize("job", [ONE_NODE, {"SLURM_JOB_ID": "7"}], ids=["sbatch", "salloc"])
def test_a_heterogeneous_job_is_refused(train, job):
    parts = {"SLURM_HET_SIZE": "2", "SLURM_JOB_ID_HET_GROUP_0": "7"}
    assert "is heterogeneous" in train(job | parts, *BRIEF).wait(2)


def test_each_step_asks_for_the_gpus_of_its_node_and_for_no_binding(shoal, train):
    lines = "  Nodes=n1 GRES=gpu:4(IDX:0-3)\\n  Nodes=n2 GRES=gpu:a100:2(IDX:0,3)\\n"
    per_task = {"SLURM_GPUS_PER_TASK": "1", "SLURM_TRES_BIND": "gres/gpu:per_task:1"}
    train(TWO_NODES | per_task | {"NODE_LINES": lines}, *BRIEF).wait()
    for name, gpus in [("worker-0", 4), ("worker-1", 2)]:
        words = step(shoal, name)
        assert f"--gpus={gpus}" in words
        assert not [word for word in words if word.split("=")[0] in per_task]


def test_a_signal_to_the_process_group_leaves_the_servers_for_the_checkpoint(shoal, train):
    job, run = train(TWO_NODES, *ENDLESS, "cluster.servers=2"), shoal.run()
    run.wait_for_progress()
    os.killpg(job.pid, signal.SIGTERM)
    job.wait(128 + signal.SIGTERM)
    assert run.checkpoints() == run.steps()[-1:]


@pytest.mark.parametrize(("array", "requeued"), [("7", "7_3"), ("5", "7")])
def test_a_requeue_names_only_its_own_task(shoal, train, array, requeued):
    task = {"SLURM_ARRAY_JOB_ID": array, "SLURM_ARRAY_TASK_ID": "3"}
    job = train(ONE_NODE | task, *ENDLESS, "--requeue")
    shoal.run().wait_for_progress()
    os.kill(job.pid, signal.SIGUSR1)
    job.wait(128 + signal.SIGUSR1)
    assert calls(shoal, "scontrol") == [f"requeue {requeued}"]


def test_a_job_that_shoal_stop_ends_is_not_requeued(shoal, train):
    job = train(ONE_NODE, *ENDLESS, "--requeue")
    shoal.run().wait_for_progress()
    shoal.start("stop", shoal.run()).wait()
    job.wait(3)
    assert not calls(shoal, "scontrol")


@pytest.mark.parametrize("restarts", [0, 8])
def test_the_time_limit_requeues_a_download_but_not_for_ever(shoal, train, restarts):
    shoal.run().path.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(60)
        variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
            "HF_HOME": str(shoal.folder / "hub"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
            "SLURM_RESTART_COUNT": str(restarts),
        }
        job = train(ONE_NODE | variables, "model.pretrained=some/model", "--requeue")
        with hub.accept()[0]:
            os.kill(job.pid, signal.SIGUSR1)
            job.wait(1 if restarts else 128 + signal.SIGUSR1)
    assert calls(shoal, "scontrol") == ([] if restarts else ["requeue 7"])


def test_a_requeued_job_does_not_start_anew_without_its_folder(shoal, train):
    requeued = ONE_NODE | {"SLURM_RESTART_COUNT": "1"}
    assert "would start from the beginning" in train(requeued, *BRIEF).wait(2)
    assert not shoal.run().path.exists()
    # A later command of a batch script has no folder yet.
    train(requeued | {"SLURM_SUBMIT_DIR": str(shoal.folder)}, *BRIEF).wait()


def test_a_requeued_job_ignores_edits_for_the_next_experiment(shoal, train):
    job, run = train(ONE_NODE, *ENDLESS), shoal.run()
    run.wait_for_progress()
    job.stop()
    resolved = (run.path / "config.yaml").read_text()
    config = shoal.folder / "job.yaml"
    config.write_text(config.read_text().replace("0.003", "0.5"))
    job = train(ONE_NODE | {"SLURM_RESTART_COUNT": "1"}, *ENDLESS)
    job.wait_for_output("differs in optimizer.lr")
    job.wait_for_output("resuming from the checkpoint")
    run.wait_for_progress()
    assert (run.path / "config.yaml").read_text() == resolved


def own_address():
    """One of this machine's that is not loopback."""
    lines = Path("/proc/net/fib_trie").read_text().splitlines()
    own = [lines[i - 1].split()[-1] for i, line in enumerate(lines) if "/32 host" in line]
    return next((address for address in own if not address.startswith("127.")), None)


def test_other_nodes_serve_metrics_only_on_the_network_that_was_given(shoal, train):
    if not (host := own_address()):
        pytest.skip("this machine has only loopback addresses")
    train(TWO_NODES, *ENDLESS, "--metrics", f"{host}:0")
    run = shoal.run()
    wait_for(lambda: len(run.pids("workers")) == 2, "both workers")
    hosts = [entry["metrics"].split(":")[0] for entry in run.json("cluster.json")["workers"]]
    assert hosts == [host, host]
