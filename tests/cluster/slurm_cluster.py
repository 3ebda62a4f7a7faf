"""Sets up a Slurm cluster of three nodes in a network namespace, and tears it down. Needs root."""

import contextlib
import os
import signal
import subprocess

import pytest

from tests.cluster.hosts import Host, need
from tests.harness import DEADLINE_S, Process, wait_for

# The nodes claim what the shipped sbatch files ask for. Their GPUs are files.
CONFIG = """\
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={0}/munge
CredType=cred/munge
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool/%n
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=1,bf_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=n[1-3] NodeHostname=localhost Port=[17001-17003] CPUs=64 RealMemory=262144 Gres=gpu:8
PartitionName=test Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, host, environment):
        self.prefix = host.prefix
        self.environment = environment

    def __call__(self, *command, folder=None, environment=None):
        done = subprocess.run(
            [*self.prefix, *map(str, command)],
            env={**os.environ, **self.environment, **(environment or {})},
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=DEADLINE_S,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def field(self, job, name):
        words = self("scontrol", "show", "job", job).split()
        return next(word.split("=", 1)[1] for word in words if word.startswith(f"{name}="))

    def wait_for(self, job, state):
        def reached():
            now = self.field(job, "JobState")
            assert now == state or now not in ("FAILED", "TIMEOUT", "CANCELLED", "COMPLETED"), now
            return now == state

        wait_for(reached, f"job {job} to be {state}")

    def cancel_all(self):
        self("scancel", "--partition=test")
        wait_for(lambda: not self("squeue", "--noheader"), "an empty queue")


@contextlib.contextmanager
def slurm_cluster(folder):
    need("slurmctld", "slurmd", "sbatch", "munged", "ip")
    if os.geteuid() != 0:
        pytest.skip("Slurm's daemons need root")
    (folder / "slurm.conf").write_text(CONFIG.format(folder))
    for number in range(8):
        (folder / f"gpu{number}").symlink_to(f"/dev/tty{number + 10}")
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-7] Flags=nvidia_gpu_env\n")
    for name in ("state", "spool"):
        (folder / name).mkdir()
    environment = {"SLURM_CONF": str(folder / "slurm.conf")}
    with contextlib.ExitStack() as stack:
        # The daemons listen on every address, so they get a network of their own.
        host = Host(stack, ["unshare", "-n"], as_root=True)
        host.run("ip address add 127.0.0.2/8 dev lo", f"mungekey --keyfile={folder}/munge.key")

        def start(name, *command):
            daemon = Process([*host.prefix, *command], folder / f"{name}.log", environment)
            stack.callback(daemon.popen.wait, DEADLINE_S)
            stack.callback(os.kill, daemon.pid, signal.SIGTERM)

        files = {
            "socket": "munge",
            "key-file": "munge.key",
            "pid-file": "munge.pid",
            "seed-file": "seed",
        }
        start(
            "munged", "munged", "-F", "--force", *(f"--{k}={folder}/{v}" for k, v in files.items())
        )
        wait_for((folder / "munge").exists, "munged")
        start("slurmctld", "slurmctld", "-D", "-c")
        for node in ("n1", "n2", "n3"):
            start(node, "slurmd", "-D", "-N", node)
        slurm = Slurm(host, environment)
        wait_for(lambda: slurm("sinfo", "--noheader", "--format=%t %D") == "idle 3", "three nodes")
        stack.callback(slurm.cancel_all)
        yield slurm
