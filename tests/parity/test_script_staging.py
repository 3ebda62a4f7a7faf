"""The path of a script on a GPU, run on the CPU with copies that are as lazy as CUDA allows."""

import collections

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from tests.parity.lazy_cuda import LazyCuda
from tests.scripts.in_process import CONFIG, OwnJob, package_module
from tests.scripts.subjects import Medley

X = torch.randn(8, 6, generator=torch.Generator().manual_seed(0))
DETERMINISTIC = "train.deterministic=true"
TWO_STEPS = "train.epochs=1"


@pytest.fixture(autouse=True)
def restore_what_deterministic_jobs_set():
    threads = torch.get_num_threads()
    yield
    torch.use_deterministic_algorithms(False)
    torch.set_num_threads(threads)


@pytest.fixture
def lazy_cuda(programs, monkeypatch):
    return lambda **options: LazyCuda(programs, monkeypatch, **options)


def assert_same_bits(ours, expected):
    torch.testing.assert_close(dict(ours), dict(expected), rtol=0, atol=0)


def medley():
    """Adds other types, a total, a large average, and a frozen table that the copies must skip."""
    subject = Medley()
    model = subject.model
    model["table"] = nn.Embedding(20000, 3).requires_grad_(False)
    model["narrow"] = nn.Linear(3, 5, dtype=torch.bfloat16)
    model["wide"] = nn.Linear(5, 1, dtype=torch.float64)
    model["sparse"] = nn.Embedding(8, 3, sparse=True)
    model.register_buffer("seen", torch.tensor(0))
    model.register_buffer("average", torch.zeros(20000, dtype=torch.float64))
    model.register_buffer("constant", torch.tensor(3.0))

    def loss(indices, step):
        rows = torch.tensor(indices)
        values = model.narrow((model.table(rows) * model.sparse(rows)).bfloat16())
        model.seen += len(indices)
        model.average.lerp_(X[indices].double().mean(), 0.1)
        extra = model.wide(values.double()).square().sum() / model.constant
        return subject.loss(indices, step)[0] + extra

    return model, loss


@pytest.mark.parametrize(
    ("setting", "can_pin"),
    [
        ("cluster.servers=2", True),
        (DETERMINISTIC, True),
        ("cluster.transport=tcp", False),
    ],
)
def test_the_staged_path_has_the_bits_of_the_direct_one(shoal, lazy_cuda, caplog, setting, can_pin):
    def evaluate(model):
        score = {"sum": model.head.weight.sum()}
        for tensor in (model.head.weight, model.table.weight, model.average):
            tensor.zero_()
        return score

    def train():
        model, loss = medley()
        job = OwnJob(shoal, setting, "model.freeze=[constant]", "optimizer.lr=0.01")
        exported = job.train(model, loss, evaluate=evaluate)
        return exported, model.state_dict(), job.run.losses(), job.run.json("summary.json")["eval"]

    direct = train()
    cuda = lazy_cuda(can_pin=can_pin)
    staged = train()
    assert_same_bits(staged[0], direct[0])
    assert_same_bits(staged[1], direct[1])
    assert (staged[2], staged[3]["sum"]) == (direct[2], direct[3]["sum"])
    assert cuda.counts["downloads"] > 0
    assert cuda.pinned == {}
    assert caplog.text.count("cannot pin") == (0 if can_pin else 1)


def test_an_overflow_in_fixed_point_skips_its_step(shoal, lazy_cuda):
    lazy_cuda()
    model, job = nn.Linear(6, 1), OwnJob(shoal, DETERMINISTIC)
    after_step = {}

    def loss(indices, step):
        after_step[step - 1] = model.weight.detach().clone()
        return model(X[indices]).sum() * (1e7 if (step, indices[0]) == (3, 0) else 1)

    job.train(model, loss)
    moved = [not torch.equal(after_step[step - 1], after_step[step]) for step in range(1, 6)]
    assert moved == [True, True, False, True, True]


def test_an_upload_follows_the_pull_and_can_begin_again(programs, lazy_cuda):
    lazy_cuda()
    model = nn.Sequential(*(nn.Linear(6, 6) for _ in range(8)))
    slots = package_module(programs, "shoal._tensors").find_slots(model)
    stream = package_module(programs, "shoal._cuda").CopyStream(torch.device("cpu"))
    host, sums = (torch.zeros(4096)[: 8 * 42] for _ in range(2))
    staging = package_module(programs, "shoal._staging").Staging(stream, slots, host, sums)

    def pull(value, lost_at):
        def await_weights(end):
            host[:end] = value
            return end < lost_at

        return staging.upload(await_weights)

    assert not pull(1, lost_at=200)
    assert pull(2, lost_at=1000)
    assert all((values == 2).all() for values in staging.weights.values())


class Reads(TorchDispatchMode):
    """Counts the operations for which the host would await a GPU."""

    WAITING = frozenset({"_local_scalar_dense", "equal", "is_nonzero", "nonzero", "allclose"})

    def __init__(self, counts):
        super().__init__()
        self._counts = counts

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function.overloadpacket.__name__ in self.WAITING:
            self._counts["reads"] += 1
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize("setting", ["train.deterministic=false", DETERMINISTIC])
def test_copies_and_waits_do_not_grow_with_the_tensors(shoal, lazy_cuda, monkeypatch, setting):
    counts, to_list = lazy_cuda().counts, torch.Tensor.tolist

    def counted_to_list(tensor):
        counts["reads"] += 1
        return to_list(tensor)

    monkeypatch.setattr(torch.Tensor, "tolist", counted_to_list)

    def counts_of_a_step(layers):
        model = nn.Sequential()
        for _ in range(layers):
            model.extend([nn.Linear(6, 6), nn.BatchNorm1d(6)])
            model[-2].register_buffer("seen", torch.tensor(0))
        own, at_step = OwnJob(shoal, setting, "train.max_steps=3"), {}
        with own.join(model, buffers={"*.seen": "sum"}) as job, Reads(counts):
            for batch in job:
                at_step.setdefault(batch.step, collections.Counter(counts))
                for linear in model[::2]:
                    linear.seen += 2
                job.backward(model(X[batch.indices]).square().sum(), count=2)
        own.process.wait()
        return at_step[3] - at_step[2]

    few, many = counts_of_a_step(16), counts_of_a_step(48)
    assert few == many
    assert max(few["uploads"], few["downloads"], few["waits by the host"]) <= 9
    assert few["waits by the device"] == 1
    assert 0 < few["reads"] <= 10


def chain():
    """The last layer is used twice, and the first is tied to the one before the last."""
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(6, 6) for _ in range(10)))
    model[-2].weight = model[0].weight
    return model


def plain_batch(model, rows, backward):
    backward(model(model[-1](X[rows])).square().sum())


def checkpointed_batch(model, rows, backward):
    values = X[rows].requires_grad_()
    for layer in [model[-1], *model]:
        values = checkpoint(layer, values, use_reentrant=True)
    backward(values.square().sum())


def batch_with_a_pass_in_a_hook(model, rows, backward):
    values, other_loss = model[0](X[rows]), model[-1](X[rows]).square().sum()
    values.register_hook(lambda gradient: other_loss.backward())
    backward(model[1:](values).square().sum())


def batch_with_an_unused_layer(model, rows, backward):
    backward(model[:-1](X[rows]).square().sum())


def batch_with_moved_weights(model, rows, backward):
    earlier = model[3].bias.detach().clone()
    model[3].bias.data.add_(0.1)
    plain_batch(model, rows, backward)
    model[3].bias.data.copy_(earlier)


def batch_with_a_late_buffer(model, rows, backward):
    plain_batch(model, rows, backward)
    model.seen += 2


def batch_with_no_finite_loss(model, rows, backward):
    backward(model(X[rows]).square().sum() + (torch.inf if rows[0] == 4 else 0))


EARLY, LATE = [False, True, False, True], [False] * 4


@pytest.mark.parametrize(
    ("run_batch", "settings", "expected"),
    [
        (plain_batch, [], EARLY),
        (checkpointed_batch, [], EARLY),
        (batch_with_a_pass_in_a_hook, [], EARLY),
        (batch_with_an_unused_layer, [], EARLY),
        (batch_with_moved_weights, [], LATE),
        (batch_with_a_late_buffer, [], LATE),
        (batch_with_no_finite_loss, [], [False, True, False, False]),
        (plain_batch, [DETERMINISTIC], LATE),
    ],
)
def test_a_push_begins_in_backward_only_where_that_is_safe(
    shoal, lazy_cuda, monkeypatch, run_batch, settings, expected
):
    client = package_module(shoal.programs, "shoal._native").Client
    methods, call = [], client.call

    def noted_call(self, method, **request):
        methods.append(method)
        return call(self, method, **request)

    def train():
        model, own, pushed = chain(), OwnJob(shoal, TWO_STEPS, *settings), []
        rules = {"seen": "sum"} if run_batch is batch_with_a_late_buffer else {}
        for name in rules:
            model.register_buffer(name, torch.tensor(0))
        with own.join(model, buffers=rules) as job:
            for batch in job:
                methods.clear()
                run_batch(model, batch.indices, lambda loss: job.backward(loss, count=2))
                pushed.append("release" in methods)
        return own.exported(), pushed

    monkeypatch.setattr(client, "call", noted_call)
    direct, _ = train()
    lazy_cuda()
    staged, pushed = train()
    assert_same_bits(staged, direct)
    assert pushed == expected


def test_a_write_after_the_push_still_keeps_its_step_from_being_applied(shoal, lazy_cuda):
    lazy_cuda()
    model, own = chain(), OwnJob(shoal)

    def train():
        with own.join(model) as job:
            for batch in job:
                plain_batch(model, batch.indices, lambda loss: job.backward(loss, count=2))
                if (batch.step, batch.position) == (3, 2):
                    model[4].bias.data.zero_()

    with pytest.raises(own.package.Refusal, match=r"trained parameter 4\.bias"):
        train()
    own.process.wait(2)
    assert own.run.steps() == [1, 2]


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ([], ["train.micro_batch_size", "train.precision"]),
        (["train.micro_batch_size=1", "train.precision=fp32"], []),
    ],
)
def test_a_job_on_gpus_warns_once_of_slow_defaults(shoal, lazy_cuda, settings, keys):
    lazy_cuda()
    train = {"global_batch_size": 4, "max_steps": 1}
    model, own = nn.Linear(6, 1), OwnJob(shoal, *settings, config=CONFIG | {"train": train})
    own.train(model, lambda rows, step: model(X[rows]).sum())
    warnings = [line for line in own.process.wait().splitlines() if "slow on a GPU" in line]
    assert len(warnings) == (1 if keys else 0)
    assert all(key in warnings[0] for key in keys)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "tf32"])
def test_convolutions_use_tf32_only_if_the_job_says_so(programs, monkeypatch, precision):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", precision != "tf32")
    devices = package_module(programs, "shoal._devices")
    try:
        devices.set_arithmetic(torch.device("cuda"), precision, deterministic=False)
        allowed = torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
    assert allowed == (precision == "tf32",) * 2
