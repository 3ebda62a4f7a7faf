"""Jobs with tables through kills, resumes, lost leases and a shortage of memory."""

import contextlib
import os
import random
import re
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from torch import nn

from tests.end_to_end.stored.comparing import assert_same_weights, move_here
from tests.harness import Shoal, read_tensors, wait_for
from tests.scripts.forked import FORK, ForkedWorkers
from tests.scripts.in_process import CONFIG, OwnJob, lose_a_server, package_module, plain_result

KILLS = 20
STEPS = 3 * KILLS + 10
CLICKS = 240
DETERMINISTIC = CONFIG | {
    "data": {"shuffle": True},
    "train": {
        "global_batch_size": 24,
        "micro_batch_size": 4,
        "max_steps": STEPS,
        "deterministic": True,
    },
    "optimizer": {"lr": 0.02},
    "checkpoint": {"every_steps": 7},
    "cluster": CONFIG["cluster"] | {"max_lease_failures": 100},
}


@pytest.fixture(scope="module")
def package(programs):
    return package_module(programs)


class Clicks:
    """A job's script. No worker computes a step beyond `allowed.value`."""

    def __init__(self, package, job):
        self.allowed = FORK.RawValue("q", STEPS)
        self._package, self._job = package, job

    def __call__(self):
        torch.manual_seed(0)
        parts = {
            "users": self._package.Embedding(None, 6, min_count=3, expire_after_steps=5),
            "tags": self._package.EmbeddingBag(None, 6, min_count=2, expire_after_steps=2),
            "goods": nn.Embedding(100, 6, sparse=True),
            "head": nn.Linear(6, 1),
        }
        model, targets = nn.ModuleDict(parts), torch.randn(CLICKS, 1)
        ids = (torch.rand(CLICKS, 6) ** 3 * 100).long()

        def loss(indices):
            own = ids[indices]
            rows = model.users(own[:, 0] * -(3**30)) + model.tags(own[:, 2:])
            scores = model.head(nn.functional.dropout(rows + model.goods(own[:, 1]), 0.1))
            return (scores - targets[indices]).square().sum()

        def evaluate(model):
            return {"loss": loss(list(range(CLICKS)))}

        with self._job.join(model, CLICKS, evaluate=evaluate) as job:
            for batch in job:
                wait_for(lambda: job.step <= self.allowed.value, "leave to go on")
                job.backward(loss(batch.indices), count=len(batch.indices))


def outcome(job):
    job.process.wait()
    assert job.run.steps() == list(range(1, STEPS + 1))
    return read_tensors(job.run.path / "model/model.safetensors"), job.run.losses()


@pytest.fixture(scope="module")
def calm_outcome(programs, package, tmp_path_factory):
    with Shoal(programs, tmp_path_factory.mktemp("calm")) as shoal:
        job = OwnJob(shoal, config=DETERMINISTIC)
        with ForkedWorkers(Clicks(package, job), 1) as workers:
            workers.wait()
        exported = job.exported()
        # Of some 90 ids that have come, many were never admitted or have expired.
        assert 0 < len(exported["users.ids"]) < 45
        assert 0 < len(exported["tags.ids"]) < 90
        return outcome(job)


@pytest.mark.parametrize("replicas", [1, 2])
def test_the_same_bits_come_through_20_kills_and_a_resume(shoal, package, calm_outcome, replicas):
    shape = ["cluster.servers=3", f"cluster.replicas={replicas}"]
    job, generator = OwnJob(shoal, *shape, config=DETERMINISTIC), random.Random(replicas)
    script, run = Clicks(package, job), job.run
    script.allowed.value = 0
    with ForkedWorkers(script, 2) as workers:
        for kill in range(KILLS):
            script.allowed.value = 3 * (kill + 1)
            # The kill comes somewhere in the two steps that follow this one.
            run.wait_for_step(3 * kill + 1)
            if kill % 2:
                workers.replace(generator.randrange(2))
                continue
            victim = run.wait_for_members("servers", 3)[kill // 2 % 3]
            os.kill(victim, signal.SIGKILL)
            run.wait_for_members("servers", 3, without=[victim])
        run.wait_for_step(3 * KILLS)
        job.process.stop()

    resumed = OwnJob(shoal, "cluster.servers=2", config=DETERMINISTIC, run=run)
    with ForkedWorkers(Clicks(package, resumed), 1) as workers:
        workers.wait()
    assert f"resuming from the checkpoint of step {3 * KILLS}" in resumed.process.output
    assert outcome(resumed) == calm_outcome


@pytest.mark.parametrize("replicas", [1, 2])
def test_the_same_bits_come_through_resizes_and_kills(shoal, package, calm_outcome, replicas):
    """A job goes from as few servers as it can have to 4 and to 2."""
    shape = [f"cluster.servers={replicas}", f"cluster.replicas={replicas}"]
    job = OwnJob(shoal, *shape, config=DETERMINISTIC)
    script, run = Clicks(package, job), job.run

    def train_to(step):
        script.allowed.value = step
        run.wait_for_step(step)

    def kill_server(index, servers):
        victim = run.wait_for_members("servers", servers)[index]
        os.kill(victim, signal.SIGKILL)
        run.wait_for_members("servers", servers, without=[victim])

    def resize(servers):
        """Takes at most 11 steps. A step that was replayed would get a line with another time."""
        applied, scale = run.metrics(), shoal.start("scale", run, "--servers", servers)
        workers.replace(0)
        # The job resizes only after an open step, so steps go on, each after twice the pause.
        for pause in (0.25 * 2**power for power in range(11)):
            is_done = scale.popen.poll() is not None
            train_to(len(applied) + 1)
            *earlier, latest = run.metrics()
            assert earlier == applied
            applied.append(latest)
            if is_done:
                break
            with contextlib.suppress(subprocess.TimeoutExpired):
                scale.popen.wait(pause)
        scale.wait()
        assert shoal.status(run)["shards"] == servers

    script.allowed.value = 0
    with ForkedWorkers(script, 2) as workers:
        train_to(9)
        resize(4)
        kill_server(3, servers=4)
        train_to(22)
        kill_server(0, servers=4)
        train_to(30)
        resize(2)
        kill_server(1, servers=2)
        kill_server(0, servers=2)
        train_to(45)
        assert shoal.status(run)["shards"] == len(run.wait_for_members("servers", 2)) == 2
        script.allowed.value = STEPS
        workers.wait()
    assert outcome(job) == calm_outcome


def test_nothing_of_a_lost_lease_counts(shoal):
    def make():
        torch.manual_seed(0)
        model = nn.ModuleDict({"table": nn.Embedding(800, 2, sparse=True)})
        model.register_buffer("seen", torch.tensor(0))

        def loss(indices, step):
            model.seen += len(indices)
            ids = torch.tensor(indices).view(-1, 1) * 100 + torch.arange(100)
            return model.table(ids).square().sum()

        return model, loss

    (model, loss), events = make(), []
    job = OwnJob(shoal, "cluster.servers=2")

    def evaluate(model):
        if "evaluating" not in events:
            events.append("evaluating")
            lose_a_server(job.run)
            joined.stop()
            model.table(torch.arange(800)).tolist()
            events.append("evaluated on wrong rows")
        return {}

    with job.join(model, evaluate=evaluate) as joined:
        for batch in joined:
            if batch.step == 2 and not events:
                events.append("lost")
                lose_a_server(job.run)
                joined.stop()
                joined.backward(loss(batch.indices, batch.step).mean() * torch.nan, count=-1)
            else:
                if events == ["lost"]:
                    events.append(f"went on with step {batch.step}")
                joined.backward(loss(batch.indices, batch.step), count=len(batch.indices))
    assert events == ["lost", "went on with step 1", "evaluating"]
    torch.testing.assert_close(job.exported(), plain_result(*make()), rtol=0, atol=1e-5)
    assert job.run.steps() == [1, 2, 3, 4, 5, 6]


def test_a_lookup_that_waits_for_a_server_serves_signals(shoal):
    def make():
        torch.manual_seed(0)
        table = nn.Embedding(8, 2, sparse=True)
        return table, lambda indices, step: table(torch.tensor(indices)).square().sum()

    (table, loss), job = make(), OwnJob(shoal, "cluster.server_timeout_s=3600")

    def stalling_loss(indices, step):
        if (step, indices[0]) == (2, 4):
            (server,) = job.run.wait_for_members("servers", 1)
            signal.signal(signal.SIGUSR2, lambda *_: os.kill(server, signal.SIGCONT))
            os.kill(server, signal.SIGSTOP)
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGUSR2]).start()
        return loss(indices, step)

    torch.testing.assert_close(job.train(table, stalling_loss), plain_result(*make()))


def test_a_worker_that_cannot_see_the_export_gets_only_the_small_tables(shoal, package):
    model = nn.ModuleDict(
        {
            "sparse": nn.Embedding(300_000, 2, sparse=True),
            "small": package.Embedding(8, 2),
            "any": package.Embedding(None, 2),
        }
    )
    ids = torch.arange(8)
    # This path leads to the run's folder only from the servers' working folder.
    own = OwnJob(shoal, "output_dir=/proc/self/cwd/run0", "cluster.servers=2")
    cluster = own.run.path / "cluster.json"
    address = wait_for(lambda: cluster.exists() and own.run.json("cluster.json"), "the job")[
        "address"
    ]
    with package.join(model, 8, address=address, key_file=own.run.path / "job.key") as job:
        for batch in job:
            loss = sum(table(ids[batch.indices]).square().sum() for table in model.values())
            job.backward(loss, count=len(batch.indices))
    exported = own.exported()
    assert job.run_folder is None
    assert torch.equal(model["sparse"].weight, exported["sparse.weight"])
    assert torch.equal(model["small"](ids), exported["small.weight"])
    with pytest.raises(package.Refusal, match="cannot see the job's output_dir"):
        model["any"](ids)
    model.load_state_dict(exported)
    assert torch.equal(model["any"](ids), exported["any.weight"])


def test_status_shows_rows_bytes_and_shares(shoal, package):
    model = nn.ModuleDict({"goods": package.Embedding(None, 16, min_count=2)})
    job = OwnJob(shoal, "cluster.servers=2", "train.max_steps=2")

    def usage():
        status = shoal.status(job.run)
        counts = [(table["name"], table["rows"], table["candidates"]) for table in status["tables"]]
        return status if counts == [("goods.weight", 300, 2)] else None

    def loss(indices, step):
        if (step, indices[0]) == (2, 4):
            status = wait_for(usage, "the rows of step 1")
            shares = [server["tables"] for server in status["servers"]]
            assert sum(share["rows"] for share in shares) == 300
            assert all(share["bytes"] >= 64 * share["rows"] > 0 for share in shares)
            text = shoal.start("status", job.run).wait()
            assert "table goods.weight: 300 rows and 2 candidates" in text
        return model["goods"](torch.tensor([*range(300), 1000 + indices[0]])).sum()

    job.train(model, loss)


def test_a_server_short_of_memory_saves_the_job_and_says_its_need(shoal, package, monkeypatch):
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")  # Each arena would take 64 MB of address space.
    new_ids, width = 1000, 512  # For each sample, so a step adds 8 MB.
    settings = ["train.epochs=1", "optimizer.lr=4"]

    def train(job, each_batch):
        table = package.Embedding(None, width, init_std=0)
        with job.join(table, samples=2000) as joined:
            for batch in joined:
                each_batch(joined)
                ids = torch.tensor(batch.indices).view(-1, 1) * new_ids + torch.arange(new_ids)
                joined.backward(table(ids).sum(), count=len(ids))

    def limit_memory(joined):
        if joined.step == 2:
            (server,) = job.run.wait_for_members("servers", 1)
            (used,) = re.findall(r"VmSize:\s*(\d+)", Path(f"/proc/{server}/status").read_text())
            hard_limit = resource.prlimit(server, resource.RLIMIT_AS)[1]
            resource.prlimit(server, resource.RLIMIT_AS, (int(used) * 1024 + 2**28, hard_limit))
            time.sleep(0.3)  # A server trusts its last reading of free memory for 0.25 s.

    job = OwnJob(shoal, *settings)
    with pytest.raises(package.Error, match="running out of memory"):
        train(job, limit_memory)
    output, saved = job.process.wait(1), job.run.steps()[-1]
    assert "The job's tables need about" in output
    assert f"resumes from the checkpoint of step {saved}" in output

    resumed = OwnJob(shoal, *settings, "cluster.servers=2", run=job.run)
    train(resumed, lambda joined: joined.stop())
    exported = resumed.exported()
    assert torch.equal(exported["ids"], torch.arange(4 * new_ids * (saved + 1)))
    assert exported["weight"].aminmax() == (-1, -1)


def test_a_sparse_embedding_of_release_0_2_0_resumes_with_its_rows_and_moments(shoal):
    """That release stored such an embedding as any tensor, so the run's first layer can be one."""
    expected = move_here("stopped-script", shoal.folder)
    as_embedding = """
class Layer(torch.nn.Embedding):
    def forward(self, inputs):
        return torch.nn.functional.linear(inputs, super().forward(torch.arange(12)))

model[0] = Layer(12, 4, sparse=True)

with shoal.join("""
    script = shoal.folder / "train.py"
    script.write_text(script.read_text().replace("\nwith shoal.join(", as_embedding))
    assert "sparse=True" in script.read_text()
    output = shoal.start("train", "job.yaml", "--", sys.executable, "train.py").wait()
    assert "resuming from the checkpoint of step 32" in output
    checkpoints = shoal.run().path / "checkpoints"
    assert_same_weights(
        checkpoints / "step-60/weights.safetensors",
        expected / "last.safetensors",
        earlier=checkpoints / "step-32/weights.safetensors",
    )
