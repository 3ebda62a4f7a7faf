"""What a script's loop may give to a job, and how it ends one early."""

import json
import random
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.harness import is_alive, wait_for
from tests.scripts.in_process import OwnJob, package_module, plain_result

X = torch.randn(9, 3, generator=torch.Generator().manual_seed(0))


def subject():
    torch.manual_seed(0)
    model = nn.Linear(3, 1)
    return model, lambda indices, step: model(X[indices]).square().sum()


def test_a_mean_loss_ends_the_job(shoal):
    model = nn.Linear(3, 1)
    assert "is a mean" in OwnJob(shoal).refusal(model, lambda rows, step: model(X[rows]).mean())


def test_means_are_told_from_sums(programs):
    package, means = package_module(programs), package_module(programs, "shoal._means")
    y, labels = torch.randn(4, 3, requires_grad=True), torch.zeros(4, dtype=torch.long)
    mean, total = (functional.cross_entropy(y, labels, reduction=r) for r in ("mean", "sum"))

    def is_refused(loss, count=4):
        try:
            means.MeanCheck().check(loss, count)
        except package.Error:
            return True
        return False

    refused = [
        mean,
        -y.mean(),
        mean.mean(),
        y.sum(1).mean(),
        y.mean(0).mean(0),
        functional.mse_loss(y, y.detach() + 1).double().view(1),
        mean + 0.1 * y.mean(),
        (mean + y.mean()) / 2,
        total / 4,
        (y[:, 0] * torch.ones(4)).sum() / torch.ones(4).sum(),
    ]
    accepted = [
        total,
        mean * 4,
        4 * mean * 0.01,
        mean * torch.tensor(4),
        mean * 4 + y.mean(),
        total + y.mean(),
        total / 2,
        total.mean(),
        total / 4 * 4,
        y.mean(1).sum(),
        y.sum(0).mean(),
        torch.stack([total, y.sum()]).mean(),
        (y @ y.T).sum() / 4,
    ]
    assert [is_refused(loss) for loss in refused] == [True] * len(refused)
    assert [is_refused(loss) for loss in accepted] == [False] * len(accepted)
    assert not is_refused(mean, count=1)


@pytest.mark.parametrize("hide", [lambda loss: loss, torch.nan_to_num], ids=["loss", "gradient"])
def test_a_batch_with_no_targets_adds_nothing(shoal, hide):
    (model, loss), own = subject(), OwnJob(shoal)
    with own.join(model) as job:
        for batch in job:
            if batch.position == 0:
                job.backward(hide((model(X) * 0).sum() / 0 * 0), count=0)
            else:
                job.backward(loss(batch.indices, batch.step), count=2)
    peer, peer_loss = subject()
    expected = plain_result(peer, lambda rows, step: peer_loss(rows, step) * (rows[0] % 4))
    torch.testing.assert_close(own.exported(), expected)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda job, loss: None, "got no job.backward"),
        (lambda job, loss: [job.backward(loss(), 1), job.backward(loss(), 1)], "once for each"),
        (lambda job, loss: [loss().backward(), job.backward(loss(), 1)], "not loss.backward"),
        (lambda job, loss: job.backward(loss().expand(2), 1), "one number"),
        (lambda job, loss: job.backward(loss(), 1.5), "1.5"),
    ],
)
def test_mistakes_in_the_loop_are_named(shoal, mistake, words):
    (model, loss), own = subject(), OwnJob(shoal)

    def train():
        with own.join(model) as job:
            for _ in job:
                mistake(job, lambda: loss([0], 1))

    with pytest.raises(own.package.Error, match=words):
        train()
    assert words in own.process.wait(2)


def test_a_last_batch_of_one_sample_names_drop_last(shoal):
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2))

    def loss(indices, step):
        return model(X[indices]).square().sum()

    assert "train.drop_last" in OwnJob(shoal).refusal(model, loss, samples=9)
    model[1].reset_running_stats()
    exported = OwnJob(shoal, "train.drop_last=true").train(model, loss, samples=9)
    assert exported["1.num_batches_tracked"] == 6


@pytest.mark.parametrize(("place", "last_step"), [("batch", 3), ("evaluate", 4)])
def test_stop_ends_the_job_as_if_it_were_done(shoal, place, last_step):
    (model, loss), own = subject(), OwnJob(shoal)

    def evaluate(model):
        if place == "evaluate" and job.step == 4:
            job.stop()
        return {"loss": job.step}

    with own.join(model, evaluate=evaluate) as job:
        with pytest.raises(own.package.Error, match="call it in a batch or in evaluate"):
            job.stop()
        for batch in job:
            if place == "batch" and (batch.step, batch.position) == (3, 0):
                job.stop()
            job.backward(loss(batch.indices, batch.step), count=2)
    whole = OwnJob(shoal, f"train.max_steps={last_step}").train(*subject())
    torch.testing.assert_close(own.exported(), whole, rtol=0, atol=0)
    torch.testing.assert_close(dict(model.state_dict()), whole, rtol=0, atol=0)
    assert (job.step, job.is_main) == (last_step, True)
    assert own.run.json("summary.json")["eval"]["loss"] == last_step


@pytest.mark.parametrize("way", ["break", "exit"])
def test_leaving_the_loop_ends_the_job_with_a_checkpoint(shoal, way):
    (model, loss), own = subject(), OwnJob(shoal)

    def train():
        with own.join(model) as job:
            for batch in job:
                if batch.step == 3 and way == "exit":
                    sys.exit(0)
                if batch.step == 3:
                    break
                job.backward(loss(batch.indices, batch.step), count=2)
        sys.exit(0)

    with pytest.raises(SystemExit):
        train()
    assert "job.stop()" in own.process.wait(1)
    assert own.run.checkpoints() == [2]


def test_the_model_holds_the_best_weights_and_buffers_after_the_loop(shoal):
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Linear(2, 1))
    scores = iter([3, 1, 2])
    own = OwnJob(shoal, "train.best_metric=perplexity", "train.best_is=lower")
    exported = own.train(
        model,
        lambda rows, step: model(X[rows]).square().sum(),
        evaluate=lambda model: {"perplexity": next(scores)},
    )
    assert exported["1.num_batches_tracked"] == 4
    torch.testing.assert_close(dict(model.state_dict()), exported, rtol=0, atol=0)


def test_a_run_resumes_only_with_its_data_id(shoal):
    (model, loss), own = subject(), OwnJob(shoal)
    with own.join(model, data_id="first") as job:
        for batch in job:
            if batch.step == 2:
                break
            job.backward(loss(batch.indices, batch.step), count=2)
    own.process.wait(1)
    own.process = shoal.start("train", shoal.folder / "job.yaml", f"output_dir={own.run}")
    with pytest.raises(own.package.Error, match=r"--allow-change data\.train"):
        own.train(*subject(), data_id="second")
    own.process.wait(2)


class Crops:
    """Owns its generators, as the transforms of Albumentations do."""

    def __init__(self):
        self.parts = [{"numpy": np.random.default_rng(0), "python": random.Random(0)}]

    def __call__(self):
        return self.parts[0]["numpy"].random(), self.parts[0]["python"].random(), draw_globally()


OLD_NUMPY, TORCH = np.random.RandomState(0), torch.Generator()


def draw_globally():
    return OLD_NUMPY.rand(), torch.rand((), generator=TORCH).item()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_generators_that_load_owns_follow_the_batch(shoal):
    def draws(loaders):
        (model, loss), crops, seen = subject(), Crops(), []

        def load(indices, seed):
            first, second, rest = crops()
            return first, second, *rest, seed

        with OwnJob(shoal).join(model, load=load, loaders=loaders) as job:
            for batch in job:
                seen += batch.data
                job.backward(loss(batch.indices, batch.step), count=2)
        return seen

    seen = draws(2)
    assert len(set(seen)) == 12 * 5
    assert draws(0) == seen


def start_script(shoal, text, *overrides):
    (shoal.folder / "train.py").write_text(text)
    return OwnJob(shoal, "cluster.workers=1", *overrides, "--", sys.executable, "train.py")


def test_a_forked_child_is_no_worker_and_a_refusal_has_status_2(shoal):
    text = """
import os, torch, shoal
model = torch.nn.Linear(1, 1)
with shoal.join(model, 8) as job:
    for batch in job:
        loss = model(torch.ones(1)).sum()
        if batch.step == 2 and batch.position == 0:
            child = os.fork()
            if child:
                print("the child's status is", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        job.backward(loss, count=2)
"""
    own = start_script(shoal, text)
    output = own.process.wait()
    assert "a forked process cannot call job.backward" in output
    assert "the child's status is 2" in output
    assert own.run.steps() == [1, 2, 3, 4, 5, 6]


def test_a_newcomer_needs_the_same_data_and_its_check_leaves_no_trace(shoal):
    text = """
import time, torch, shoal
torch.manual_seed(0)
model = torch.nn.Linear(3, 1)
with shoal.join(model, 8) as job:
    for batch in job:
        time.sleep(0.02)
        job.backward(model(torch.ones(2, 3) * batch.indices[0] / 8).square().sum(), count=2)
"""
    own = start_script(shoal, text, "train.epochs=100000", "optimizer.lr=1e-4")
    own.run.wait_for_step(1)
    model = nn.Linear(3, 1)

    def train(offset):
        with own.join(model) as job:
            for batch in job:
                job.stop()
                rows = torch.ones(2, 3) * (batch.indices[0] + offset) / 8
                loss = model(rows).square().sum()
                job.backward(loss if batch.needs_gradient else loss.detach(), count=2)
                steps.append(batch.step)
                needs.append(batch.needs_gradient)

    steps, needs = [], []
    with pytest.raises(own.package.Error, match="its data or its script is not the job's"):
        train(offset=1)
    own.run.wait_for_progress(2)
    assert not any(needs)
    steps = []
    train(offset=0)
    own.process.wait()
    assert needs[-1]
    assert own.run.steps()[-1] > steps[0]


def test_a_job_whose_own_workers_have_different_data_is_refused(shoal):
    text = """
import os, torch, shoal
torch.manual_seed(0)
model = torch.nn.Linear(3, 1)
rows = torch.randn(8, 3, generator=torch.Generator().manual_seed(os.getpid()))
with shoal.join(model, 8) as job:
    for batch in job:
        job.backward(model(rows[batch.indices]).square().sum(), count=len(batch.indices))
"""
    own = start_script(shoal, text, "cluster.workers=2", "train.epochs=100000", "optimizer.lr=1e-6")
    assert "its data or its script is not the job's" in own.process.wait(2)
    assert not (own.run.path / "model").exists()


def test_a_stuck_worker_takes_its_loaders_with_it(shoal):
    text = """
import json, multiprocessing, time, torch, shoal
from pathlib import Path
with shoal.join(torch.nn.Linear(1, 1), 8, load=len) as job:
    pids = [child.pid for child in multiprocessing.active_children()]
    Path("loaders.json").write_text(json.dumps(pids))
    for batch in job:
        time.sleep(3600)
"""
    (shoal.folder / "train.py").write_text(text)
    own = OwnJob(shoal, "cluster.stuck_timeout_s=1")
    shoal.start("worker", "--join", own.run, "--", sys.executable, "train.py").wait(1)
    loaders = json.loads((shoal.folder / "loaders.json").read_text())
    assert len(loaders) == 2
    wait_for(lambda: not any(map(is_alive, loaders)), "the loaders' end")
