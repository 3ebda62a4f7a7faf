"""Buffers that micro-batches change keep their meaning, or the script is refused."""

import warnings

import pytest
import torch
from torch import nn

from tests.scripts.in_process import OwnJob, plain_result

X = torch.tensor([3.0, 5, 2, 8, 0.5, 7, 6, 4])
WHOLE_STEPS = "train.micro_batch_size=4"


def subject(update, **buffers):
    """Returns a model with the buffers, and a loss that calls update(model, indices, step)."""
    torch.manual_seed(0)
    model = nn.Linear(1, 1)
    for name, values in buffers.items():
        model.register_buffer(name, torch.as_tensor(values).clone())

    def loss(indices, step):
        with torch.no_grad():
            update(model, indices, step)
        return model(X[indices, None] / 10).square().sum()

    return model, loss


def bank(model, rows, step):
    model.state[rows] = X[rows] * step


def queue(model, rows, step):
    model.state[model.end : model.end + len(rows)] = X[rows]
    model.end = (model.end + len(rows)) % 8


def minimum(model, rows, step):
    model.state = torch.minimum(model.state, X[rows].min())


def class_centres(model, rows, step):
    model.state[rows] = 0.9 * model.state[rows] + 0.1 * X[rows]


def last_value(model, rows, step):
    model.state = X[rows[0]]


ORDERED = {
    "bank": (bank, {"state": torch.zeros(8)}),
    "bank in 16 bits": (
        lambda model, rows, step: model.state.index_fill_(0, torch.tensor(rows), step),
        {"state": torch.zeros(8, dtype=torch.float16)},
    ),
    "queue": (queue, {"state": torch.zeros(8), "end": 0}),
    "minimum": (minimum, {"state": 10.0}),
    "class centres": (class_centres, {"state": torch.ones(8)}),
    "last value": (last_value, {"state": 0.0}),
    "flags": (
        lambda model, rows, step: model.state.index_fill_(0, torch.tensor(rows), True),
        {"state": torch.zeros(8, dtype=torch.bool)},
    ),
}


@pytest.mark.parametrize(("update", "buffers"), ORDERED.values(), ids=ORDERED)
def test_a_buffer_that_depends_on_the_order_needs_whole_steps(shoal, update, buffers):
    job, data = OwnJob(shoal), X.clone()
    message = job.refusal(*subject(update, **buffers))
    assert "buffer state" in message
    assert "train.micro_batch_size" in message
    assert job.run.steps() == []
    exported = OwnJob(shoal, WHOLE_STEPS).train(*subject(update, **buffers))
    expected = plain_result(*subject(update, **buffers), micro_batch_size=4)
    torch.testing.assert_close(exported, expected, check_dtype=False)
    assert torch.equal(X, data)


def test_a_bank_whose_changes_are_summed_is_pytorchs(shoal):
    exported = OwnJob(shoal).train(*subject(bank, state=torch.zeros(8)), buffers={"sta*": "sum"})
    torch.testing.assert_close(exported, plain_result(*subject(bank, state=torch.zeros(8))))


def test_totals_flags_and_schedules_are_pytorchs(shoal):
    def update(model, rows, step):
        model.seen += len(rows)
        model.total += X[rows].sum()
        model.histogram += torch.bincount(torch.tensor(rows) % 2, minlength=3)
        model.begun.fill_(True)
        model.heat.fill_(1 / step)

    buffers = {"seen": 0, "total": 0.0, "histogram": [0, 0, 0], "begun": False, "heat": 2.0}
    exported = OwnJob(shoal).train(*subject(update, **buffers))
    torch.testing.assert_close(exported, plain_result(*subject(update, **buffers)))


@pytest.mark.parametrize("rate", [0.5, 1e-2, 1e-4])
def test_moving_averages_and_their_counters_move_once_a_step(shoal, rate):
    def update(model, rows, step):
        model.average.lerp_(X[rows].mean(), rate)
        # A codebook's usage, in which most entries start at 0 and stay there in a batch.
        model.usage.lerp_(torch.bincount(torch.tensor(rows), minlength=8) / len(rows), rate)
        model.teacher.lerp_(model.weight, rate)
        model.updates += 1

    buffers = {"average": 1.0, "usage": torch.zeros(8), "teacher": [[0.3]], "updates": 0}
    exported = OwnJob(shoal).train(*subject(update, **buffers))
    torch.testing.assert_close(exported, plain_result(*subject(update, **buffers), 4))


def running_mean(model, rows, step):
    model.seen += len(rows)
    model.mean += (X[rows].mean() - model.mean) * len(rows) / model.seen


@pytest.mark.parametrize(
    ("update", "buffers", "words"),
    [
        (minimum, {"state": 1e10}, "buffer state has gone from values as large as 1e+10"),
        (minimum, {"state": torch.inf}, "buffer state has changed where it was not finite"),
        (lambda model, rows, step: model.state.add_(2**24), {"state": 5}, "state has passed 2**24"),
        (last_value, {"state": 0}, "buffer state has changed its type"),
        (running_mean, {"seen": 4, "mean": 1.0}, "buffer mean is computed from the total in seen"),
    ],
)
def test_values_that_the_servers_would_not_reach_are_refused(shoal, update, buffers, words):
    assert words in OwnJob(shoal).refusal(*subject(update, **buffers))


@pytest.mark.parametrize("layer", ["spectral norm", "quantisation"])
def test_pytorchs_own_layers_train_in_micro_batches(shoal, layer):
    torch.manual_seed(0)
    x, model = torch.randn(8, 4), nn.Linear(4, 3)
    with warnings.catch_warnings(action="ignore"):
        if layer == "quantisation":
            model = torch.ao.quantization.QuantWrapper(model)
            model.qconfig = torch.ao.quantization.get_default_qat_qconfig("x86")
            model = torch.ao.quantization.prepare_qat(model)
        else:
            model = nn.utils.parametrizations.spectral_norm(model)

    def loss(indices, step):
        return model(x[indices]).square().sum()

    if layer == "quantisation":
        assert "run one forward pass before shoal.join" in OwnJob(shoal).refusal(model, loss)
    job = OwnJob(shoal)
    job.train(model, loss)
    assert sum(job.run.losses()[-2:]) < sum(job.run.losses()[:2])
