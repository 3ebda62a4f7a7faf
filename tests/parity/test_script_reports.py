"""What a script tells its job beside the loss: logged means, evaluations by rows, and orders."""

import json
import random
import threading

import pytest
import torch
from torch import nn

from tests.scripts.in_process import SAMPLES, OwnJob, package_module


@pytest.fixture
def package(programs):
    return package_module(programs)


def linear():
    torch.manual_seed(0)
    model, inputs = nn.Linear(3, 1), torch.randn(SAMPLES, 3)
    return model, lambda indices, step: model(inputs[indices]).square().sum()


def lines(own, name):
    return [json.loads(line) for line in (own.run.path / name).read_text().splitlines()]


def test_logged_means_are_those_of_the_step(shoal):
    own, (model, loss) = OwnJob(shoal), linear()
    with own.join(model) as job:
        for batch in job:
            even = [index for index in batch.indices if index % 2 == 0 and index > 2]
            job.log(index=(sum(batch.indices), len(batch.indices)), self=(1e-9, 1))
            job.log(even=(torch.tensor(even).sum() if even else float("nan"), len(even)))
            job.backward(loss(batch.indices, batch.step), count=len(batch.indices))
            job.log(self=(3e-9, torch.tensor(3)))
    own.exported()
    found = [(line["index"], line.get("even")) for line in lines(own, "metrics.jsonl")]
    assert found == [(1.5, None), (5.5, 5.0)] * 3
    assert lines(own, "metrics.jsonl")[0]["self"] == pytest.approx(1e-9, rel=1e-12, abs=0)
    assert job.run_folder == own.run.path


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"accuracy": 0.5}, "'accuracy', which must be a sum and a whole count"),
        ({"accuracy": (1, 2.5)}, "'accuracy', which must be a sum and a whole count"),
        ({"accuracy": (1, -1)}, "must be from 0"),
        ({"accuracy": (1, 2**30)}, "a count above 2**24 for each sample"),
        ({"loss": (1, 1)}, '"loss", which metrics.jsonl has already'),
        ({f"m{index}": (1, 1) for index in range(101)}, "101 names; the limit is 100"),
    ],
)
def test_what_cannot_be_logged_is_refused(shoal, package, values, message):
    own, (model, loss) = OwnJob(shoal), linear()

    def train():
        with own.join(model) as job:
            for batch in job:
                job.log(**values)
                job.backward(loss(batch.indices, batch.step), count=len(batch.indices))

    with pytest.raises(package.Refusal) as refusal:
        train()
    assert message in str(refusal.value)
    assert message in own.process.wait(2)


def test_workers_share_an_evaluation_by_rows(shoal):
    own = OwnJob(
        shoal, "train.best_metric=loss", "train.eval_every_steps=6", "cluster.check_data=false"
    )
    rows, values = 2001, torch.randn(2001, 3, generator=torch.Generator().manual_seed(1))
    both_evaluate, seen = threading.Barrier(2, timeout=120), [[], []]
    both_joined = threading.Barrier(2, timeout=120)

    def work(number, model, loss):
        def evaluate(model, indices):
            assert not model.training
            assert not torch.is_grad_enabled()
            if not seen[number]:
                both_evaluate.wait()
            seen[number] += indices
            return {
                "loss": (model(values[indices]).square().sum(), len(indices)),
                "row": (sum(indices), len(indices)),
            }

        with own.join(model, evaluate=evaluate, eval_samples=rows) as job:
            both_joined.wait()
            for batch in job:
                job.backward(loss(batch.indices, batch.step), count=len(batch.indices))

    other = threading.Thread(target=work, args=(1, *linear()))
    model, loss = linear()
    other.start()
    work(0, model, loss)
    other.join()
    own.exported()
    (result,) = lines(own, "evaluations.jsonl")
    assert result["row"] == 1000
    assert result["loss"] == pytest.approx(model(values).square().mean().item(), rel=1e-5)
    assert all(seen)
    assert set(seen[0] + seen[1]) == set(range(rows))


def test_order_lengths_decay_and_files_are_the_scripts(shoal, programs, monkeypatch):
    client, reported = package_module(programs, "shoal._native").Client, []
    call = client.call

    def noting(self, method, **request):
        reported.extend(request.get("coming_lengths", []))
        return call(self, method, **request)

    monkeypatch.setattr(client, "call", noting)
    orders = [random.Random(epoch).sample(range(SAMPLES), SAMPLES) for epoch in range(3)]
    own, (model, _) = OwnJob(shoal, "optimizer.weight_decay=0.5", "data.shuffle=true"), linear()
    start, seen = {name: value.clone() for name, value in model.state_dict().items()}, []
    options = {
        "order": orders.__getitem__,
        "lengths": [10 * index for index in range(SAMPLES)],
        "load": list,
        "no_decay": [model.weight],
        "export_files": {"notes.txt": "größe", "raw": b"\xff"},
    }
    with own.join(model, **options) as job:
        assert (job.global_batch_size, job.micro_batch_size) == (4, 2)
        for batch in job:
            assert batch.data == batch.indices
            seen += batch.indices
            job.backward(0 * model(torch.ones(3)).sum(), count=len(batch.indices))
    exported = own.exported()
    assert seen == [index for order in orders for index in order]
    assert reported == [max(10 * index, 1) for index in seen[4:]]
    assert torch.equal(exported["weight"], start["weight"])
    torch.testing.assert_close(exported["bias"], start["bias"] * 0.95**6)
    assert (own.run.path / "model/notes.txt").read_text() == "größe"
    assert (own.run.path / "model/raw").read_bytes() == b"\xff"


def test_an_order_from_the_global_generator_is_the_same_in_every_worker(programs):
    samples = package_module(programs, "shoal._samples").Samples
    fields = {"indices": list(range(50)), "step": 1, "position": 0, "seed": 0}

    def orders(seed):
        made = samples(50, seed, lambda epoch: torch.randperm(50), None)
        return [made.batch(fields | {"epoch": epoch}).indices for epoch in range(3)]

    assert orders(1) == orders(1) != orders(2)
    assert len(set(map(tuple, orders(1)))) == 3


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (lambda epoch: [0] * SAMPLES, "must give each number below 8 once"),
        (lambda epoch: range(SAMPLES - 1), "must give each number below 8 once"),
        (lambda epoch, own=random.Random(0): own.sample(range(8), 8), "two different orders"),  # noqa: B008
    ],
)
def test_an_order_that_would_miss_samples_is_refused(shoal, order, message):
    assert message in OwnJob(shoal).refusal(*linear(), order=order)
