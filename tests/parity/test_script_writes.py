"""What a script does to its model gives PyTorch's result, or is refused by the tensor's name."""

import copy
import sys

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from tests.scripts.in_process import CONFIG, OwnJob, package_module, plain_result

X = torch.randn(8, 3, generator=torch.Generator().manual_seed(0))


def make_model():
    """The table is too large for its values to be kept whole between checks."""
    torch.manual_seed(0)
    parts = {
        "table": nn.Embedding(30000, 3),
        "frozen": nn.Linear(3, 3).requires_grad_(False),
        "head": nn.Linear(3, 1),
    }
    model = nn.ModuleDict(parts)
    model.register_buffer("offset", torch.ones(3))
    model.register_buffer("origin", None)
    model.register_buffer("grows", torch.empty(0))
    return model


def loss_of(model, indices):
    features = model.frozen(X[indices] + model.table(torch.tensor(indices))) + model.offset
    return model.head(features).square().sum()


def set_value(tensor, value):
    tensor[1234, 1] = value


LOST = {
    "clamp": (lambda m: m.head.weight.detach().clamp_(max=0), "match: head.weight, clamp:"),
    "one value through data": (lambda m: set_value(m.table.weight.data, 0), "table.weight"),
    "one value through numpy": (
        lambda m: set_value(m.table.weight.detach().numpy(), 0),
        "table.weight",
    ),
    "new data": (
        lambda m: setattr(m.head.bias, "data", torch.zeros(1)),
        "trained parameter head.bias",
    ),
    "max_norm": (lambda m: setattr(m.table, "max_norm", 0.1), "max_norm writes into"),
    "frozen": (lambda m: m.frozen.weight.data.mul_(0.999), "frozen parameter frozen.weight"),
    "unfrozen": (lambda m: m.frozen.requires_grad_(True), "frozen.weight was frozen at shoal.join"),
    "new parameter": (lambda m: m.add_module("late", nn.Linear(1, 1)), "parameter late.weight"),
    "new head": (lambda m: m.add_module("head", nn.Linear(3, 1)), "head.weight was replaced"),
    "pruned": (lambda m: prune.identity(m.head, "weight"), "head.weight was removed"),
    "buffer was None": (lambda m: setattr(m, "origin", X[0]), "buffer origin was None"),
    "buffer was empty": (lambda m: m.grows.resize_(2), "grows was empty"),
    "buffer's shape": (
        lambda m: setattr(m, "offset", torch.ones(1)),
        "buffer offset has changed its shape from [3] to [1]; run one forward pass",
    ),
}


@pytest.mark.parametrize(("change", "words"), LOST.values(), ids=LOST)
def test_a_change_that_would_be_lost_ends_the_job(shoal, change, words):
    model, job = make_model(), OwnJob(shoal)

    def loss(indices, step):
        if (step, indices[0]) == (3, 0):
            change(model)
        return loss_of(model, indices)

    assert words in job.refusal(model, loss)
    assert job.run.steps() == [1, 2]


@pytest.mark.parametrize("undo", ["subtracting", "new data"])
def test_adversarial_steps_give_pytorchs_result(shoal, undo):
    def batch_of(model, indices, backward):
        trained = [p for p in model.parameters() if p.requires_grad]
        earlier = [p.data.clone() for p in trained]
        moves = [0.05 * g.sign() for g in torch.autograd.grad(loss_of(model, indices), trained)]
        for parameter, move in zip(trained, moves, strict=True):
            parameter.data.add_(move)
        backward(loss_of(model, indices))
        for parameter, move, values in zip(trained, moves, earlier, strict=True):
            parameter.data = parameter.data.sub_(move) if undo == "subtracting" else values

    model, peer, own = make_model(), make_model(), OwnJob(shoal)
    with own.join(model) as job:
        for batch in job:
            batch_of(model, batch.indices, lambda loss: job.backward(loss, count=2))

    def peer_loss(indices, step):
        batch_of(peer, indices, lambda loss: (loss / 4).backward())
        return torch.zeros((), requires_grad=True)

    expected = plain_result(peer, peer_loss)
    del expected["grows"]
    torch.testing.assert_close(own.exported(), expected)


def test_summaries_tell_rounding_from_writes_of_any_size(programs):
    slot_type = package_module(programs, "shoal._tensors").Slot
    summary_type = package_module(programs, "shoal._writes").Summary
    torch.manual_seed(0)
    for _ in range(100):
        shape = torch.randint(16, 600, (2,)).tolist()
        tensor = torch.randn(shape) * 10 ** -float(torch.rand(()) * 3)
        slot = slot_type(["w"], nn.Module(), "w", tensor, is_buffer=False, frozen=False)
        summary, original = summary_type([slot]), tensor.clone()
        move = torch.randn(shape) * 10 ** -float(torch.rand(()) * 4)
        tensor.add_(move).sub_(move)
        assert summary.first_written(1) is None
        tensor.view(-1)[torch.randint(tensor.numel(), ())] += 1e-3
        assert summary.first_written(1) is slot
        for written in (original * (1 - 2e-6), original.flip(1)):
            tensor.copy_(written)
            assert summary.first_written(1) is slot


def test_what_evaluate_does_to_the_model_is_undone(shoal):
    model, peer = make_model(), make_model()
    model.head.double()
    peer.head.double()
    for head in (model.head, peer.head):
        head.register_forward_pre_hook(lambda module, inputs: inputs[0].double())
    averages = torch.zeros(3)

    def evaluate(model):
        for tensor in (model.table.weight, model.frozen.weight, model.head.weight):
            tensor[tensor.abs() < 0.3] = 0
        model.frozen.bias.data = averages
        model.head.bias = nn.Parameter(torch.ones(1))
        model.offset, model.origin = averages, averages
        model.requires_grad_(False)

    job = OwnJob(shoal, "train.eval_every_steps=1")
    exported = job.train(model, lambda rows, step: loss_of(model, rows), evaluate=evaluate)
    expected = plain_result(peer, lambda rows, step: loss_of(peer, rows))
    torch.testing.assert_close(dict(model.state_dict()), expected, rtol=1e-5, atol=1e-6)
    assert all(torch.equal(model.state_dict()[name].float(), exported[name]) for name in exported)
    assert not averages.any()


def test_modes_are_restored_through_train(shoal):
    class Cached(nn.Linear):
        cache = None

        def train(self, mode=True):
            self.cache = None if mode else self.weight.detach().clone()
            return super().train(mode)

    model = nn.Sequential(Cached(3, 1), nn.Dropout().eval())

    def loss(indices, step):
        assert (model[0].cache, model[0].training, model[1].training) == (None, True, False)
        return model(X[indices]).square().sum()

    OwnJob(shoal).train(model, loss, evaluate=lambda model: {})


def test_values_that_are_set_before_the_loop_are_the_initial_ones(shoal):
    model, own = make_model(), OwnJob(shoal, "optimizer.lr=0")
    with own.join(model) as job:
        model.offset.fill_(7)
        model.head.bias.data = torch.tensor([5.0])
        for batch in job:
            job.backward(loss_of(model, batch.indices), count=2)
    exported = own.exported()
    assert (exported["offset"].tolist(), exported["head.bias"].tolist()) == ([7, 7, 7], [5])


def test_an_optimizer_that_is_left_in_the_loop_is_refused(shoal):
    model, own = make_model(), OwnJob(shoal)
    optimizer = torch.optim.SGD(model.parameters(), 0.5)

    def train():
        with own.join(model) as job:
            for batch in job:
                job.backward(loss_of(model, batch.indices), count=2)
                optimizer.step()

    with pytest.raises(own.package.Error, match=r"SGD has no effect on table\.weight"):
        train()


def test_the_servers_clamp_what_the_script_clamps_too(shoal):
    model = nn.ParameterDict({"heat": torch.tensor(0.0)})

    def loss(indices, step):
        model["heat"].data.clamp_(max=0.5)
        return (model["heat"] - 2).square() * len(indices)

    job = OwnJob(shoal, "optimizer.groups=[{match: heat, clamp: [0, 0.5]}]")
    assert job.train(model, loss)["heat"].item() == 0.5


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchscript_decays_what_the_plain_model_decays(shoal):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.BatchNorm1d(4), nn.Linear(4, 1))
    results = [
        OwnJob(shoal, "optimizer.weight_decay=0.5", "train.micro_batch_size=4").train(
            model, lambda rows, step, model=model: model(X[rows]).square().sum()
        )
        for model in (copy.deepcopy(plain), torch.jit.script(plain))
    ]
    torch.testing.assert_close(*results)


def test_a_deterministic_job_keeps_rounding_and_evaluations_out_of_training(shoal):
    (shoal.folder / "train.py").write_text("""
import os, torch, shoal
for run, disturbs in (("calm", False), ("disturbed", True)):
    torch.manual_seed(0)
    model, x = torch.nn.Linear(3, 2), torch.randn(8, 3)
    def evaluate(model):
        if disturbs:
            model.weight.zero_()
    with shoal.join(model, 8, evaluate=evaluate, address=run) as job:
        for batch in job:
            job.backward(model(x[batch.indices]).square().sum(), count=2)
            if disturbs:
                model.weight.data.add_(1.1).sub_(1.1)
""")
    config, runs = shoal.write_config(CONFIG), [shoal.run("calm"), shoal.run("disturbed")]
    jobs = [
        shoal.start("train", config, "train.deterministic=true", f"output_dir={r}") for r in runs
    ]
    shoal.start("worker", "--join", runs[0], "--", sys.executable, "train.py").wait()
    for job in jobs:
        job.wait()
    assert runs[0].weights() == runs[1].weights()
