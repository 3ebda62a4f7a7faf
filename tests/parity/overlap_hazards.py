"""Ways in which a script may reach its weights or gradients, each of which must stay right.

A hazard is a context that gives a loss of some ids. It is entered a step before that loss is used,
so whatever it keeps from the model is a step old by then.
"""

import concurrent.futures
import contextlib
import copy
import ctypes
import os
import struct
import warnings

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

HAZARDS = {}


class Net(nn.Module):
    def __init__(self, rows=400, width=16, hidden=32):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(rows, width, padding_idx=3)
        self.first = nn.Linear(width, hidden)
        self.middle = nn.Linear(hidden, hidden)
        self.again = nn.Linear(hidden, hidden, bias=False)
        self.again.weight = self.middle.weight
        self.spare = nn.Linear(hidden, hidden)
        self.last = nn.Linear(hidden, hidden)

    def body(self, values):
        return self.again(self.middle(self.first(values).tanh()).tanh())

    def head(self, values):
        return self.last(values).square().mean(-1).sum()

    def forward(self, ids):
        return self.head(self.body(self.table(ids)))


def hazard(function):
    HAZARDS[function.__name__] = contextlib.contextmanager(function)
    return function


def scaled_by(model, read):
    """The value is read first, when the least has been pulled."""
    return lambda ids: (1 + read()) * model(ids)


def raw_sum(tensor):
    """Reads the memory as an extension does, with no operation that PyTorch could see."""
    with torch._C.DisableTorchFunction():
        values = (ctypes.c_float * tensor.numel()).from_address(tensor.data_ptr())
    return sum(map(abs, values)) / len(values)


@hazard
def weights_of_children(model):
    yield (
        lambda ids: (
            functional.linear(
                model.body(functional.embedding(ids, model.table.weight)), model.last.weight
            )
            .square()
            .mean()
        )
    )


@hazard
def regulariser_before_the_lookup(model):
    yield lambda ids: model.table.weight.square().mean() + model(ids)


@hazard
def regulariser_after_the_lookup(model):
    yield lambda ids: model(ids) + sum(p.square().mean() for p in model.parameters())


@hazard
def tied_decoder(model):
    yield lambda ids: model(ids) + (model.table(ids) @ model.table.weight.T).square().mean() / 100


@hazard
def several_lookups(model):
    yield lambda ids: model(ids) + model((ids + 100).int()) + model(ids[:0]) + model(ids + 1)


@hazard
def lookups_of_most_rows(model):
    yield lambda ids: model(ids) + model(torch.arange(300)) / 100


@hazard
def lookup_scaled_by_frequency(model):
    model.table.scale_grad_by_freq = True
    yield model
    model.table.scale_grad_by_freq = False


@hazard
def kept_parameters(model):
    kept = [model.last.weight, model.table.weight]
    yield scaled_by(model, lambda: sum(map(raw_sum, kept)))


@hazard
def kept_views(model):
    kept = [model.last.weight.detach()[:2], model.table.weight.data, model.first.bias.detach()]
    yield scaled_by(model, lambda: sum(view.abs().mean() for view in kept))


@hazard
def kept_array_and_storage(model):
    array, storage = model.table.weight.detach().numpy(), model.last.weight.untyped_storage()
    yield scaled_by(model, lambda: abs(array).mean() + torch.empty(0).set_(storage).abs().mean())


@hazard
def shallow_copy_of_a_layer(model):
    table, last = copy.copy(model.table), copy.copy(model.last)
    yield scaled_by(model, lambda: raw_sum(last.weight) + raw_sum(table.weight))


@hazard
def extension(model):
    yield scaled_by(model, lambda: raw_sum(model.last.weight) + raw_sum(model.table.weight))


@hazard
def state_dict_and_deep_copy(model):
    def read():
        return model.table.state_dict()["weight"].abs().mean() + raw_sum(
            copy.deepcopy(model.last).weight
        )

    yield scaled_by(model, read)


@hazard
def weight_from_the_graph(model):
    def loss(ids):
        values = model.table(ids)
        weight = values.grad_fn.next_functions[0][0].variable
        return weight.square().mean() + model.head(model.body(values))

    yield loss


@hazard
def another_thread(model):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        yield lambda ids: sum(pool.map(model, [ids, ids + 50]))


@hazard
def forked_child(model):
    def read():
        reader, writer = os.pipe()
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child == 0:
            os.write(writer, struct.pack("d", raw_sum(model.table.weight)))
            os._exit(0)
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe:
            (value,) = struct.unpack("d", pipe.read())
        os.waitpid(child, 0)
        return value

    yield scaled_by(model, read)


@hazard
def torchscript(model):
    with warnings.catch_warnings(action="ignore"):
        table, last = torch.jit.script(model.table), torch.jit.script(model.last)
    yield lambda ids: last(model.body(table(ids))).square().mean()


@hazard
def trace_in_the_batch(model):
    def loss(ids):
        with warnings.catch_warnings(action="ignore"):
            return torch.jit.trace(model, ids, check_trace=False)(ids + 7)

    yield loss


@hazard
def transforms_and_modes(model):
    def loss(ids):
        with FlopCounterMode(display=False):
            values = torch.vmap(model.table)(ids)
        slope = torch.func.grad(lambda x: model.first(x).sum())(values.detach())
        return model.head(model.body(values + slope))

    yield loss


@hazard
def functional_call(model):
    yield lambda ids: torch.func.functional_call(model, {"last.bias": model.spare.bias}, ids)


@hazard
def reentrant_checkpoint(model):
    """The tied weight gets a gradient in the inner pass, after the outer one has given it one."""
    yield lambda ids: model.head(
        model.again(checkpoint(model.body, model.table(ids), use_reentrant=True))
    )


@hazard
def checkpoint_around_the_lookup(model):
    yield lambda ids: checkpoint(model, ids, use_reentrant=False)


@hazard
def hook_that_runs_another_pass(model):
    def again(gradient):
        with torch.enable_grad():
            model.last(torch.ones(32)).square().sum().backward()

    def loss(ids):
        values = model.table(ids)
        values.register_hook(again)
        return model.head(model.body(values))

    yield loss


@hazard
def hooks_on_the_weight(model):
    with model.table.weight.register_hook(lambda gradient: 2 * gradient + 1e-3):
        yield model


@hazard
def hook_on_the_accumulator(model):
    accumulator = torch.autograd.graph.get_gradient_edge(model.table.weight).node
    with accumulator.register_prehook(lambda gradients: (3 * gradients[0],)):
        yield model


@hazard
def hook_on_the_lookup(model):
    def loss(ids):
        values = model.table(ids)
        values.grad_fn.register_hook(lambda inputs, outputs: (inputs[0].roll(1, 0),))
        return model.head(model.body(values))

    yield loss


@hazard
def adversarial_step(model):
    def loss(ids):
        (gradient,) = torch.autograd.grad(model(ids), model.table.weight)
        kept = model.table.weight.data.clone()
        model.table.weight.data.add_(gradient)
        values = model.table(ids)
        model.table.weight.data.copy_(kept)
        return model.head(model.body(values))

    yield loss


@hazard
def layer_frozen_for_a_step(model):
    def loss(ids):
        model.table.requires_grad_(True)
        total = model(ids)
        model.table.requires_grad_(False)
        return total

    yield loss
    model.table.requires_grad_(True)
