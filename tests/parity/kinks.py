"""Keeps a network's ReLUs and maxima away from the inputs at which their slope jumps.

Rounding that carries one input across such a kink moves a gradient by up to percents, in PyTorch
too, and which inputs it carries across differs from one processor to the next.
"""

import copy

import torch
from torch import nn

KINKS = {nn.ReLU: [0], nn.ReLU6: [0, 6]}
CLEARANCE = 3e-4  # Ten times the most that fp32 moves an input of a ResNet-50's ReLUs.
POOL_CLEARANCE = 5e-6  # Over ten times fp32's typical error in the stem, where maxima are taken.
SHIFTS = torch.linspace(0, 0.1, 64, dtype=torch.float64)


def clearest_shifts(inputs, kinks):
    """For each channel, the one of SHIFTS that leaves its inputs farthest from the kinks."""
    shifted = inputs.transpose(0, 1).flatten(1) + SHIFTS.view(-1, 1, 1)
    distances = torch.stack([(shifted - kink).abs().amin(2) for kink in kinks]).amin(0)
    clearances, choices = distances.max(0)
    assert clearances.min() >= CLEARANCE
    return SHIFTS[choices]


@torch.no_grad()
def move_clear_of_kinks(model, images):
    """Shifts the bias of the batch norm before each ReLU, for these images in the model's mode."""
    exact = copy.deepcopy(model).double()
    original_of = dict(zip(exact.modules(), model.modules(), strict=True))
    norms_run = []

    def shift(activation, inputs):
        shifts = clearest_shifts(inputs[0], KINKS[type(activation)])
        norms_run[-1].bias += shifts
        return inputs[0] + shifts.view(-1, 1, 1)

    for module in exact.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.register_forward_pre_hook(lambda norm, _: norms_run.append(original_of[norm]))
        elif type(module) in KINKS:
            module.register_forward_pre_hook(shift)
    exact(images.double())


@torch.no_grad()
def put_channels_between_kinks(model):
    """Gives each batch norm's output a small spread, around -3 in every fourth channel, else 3.

    A ReLU then passes or blocks whole channels, for any images and for several steps of training.
    """
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.weight *= 0.25
            norm.bias += torch.where(torch.arange(norm.num_features) % 4 == 0, -3, 3)


def require_clearance(model):
    """Makes every pass through the model, or a copy, assert that no rounding could flip a slope."""

    def check_activation(activation, inputs):
        for kink in KINKS[type(activation)]:
            assert (inputs[0] - kink).abs().min() >= CLEARANCE

    def check_pool(pool, inputs):
        padded = nn.functional.pad(inputs[0], [pool.padding] * 4, value=-torch.inf)
        windows = padded.unfold(2, pool.kernel_size, pool.stride)
        windows = windows.unfold(3, pool.kernel_size, pool.stride).flatten(4)
        first, second = windows.topk(2).values.unbind(4)
        # A maximum of zero comes from a ReLU that passes no gradient.
        assert (first - second)[first != 0].min() >= POOL_CLEARANCE

    for module in model.modules():
        if type(module) in KINKS:
            module.register_forward_pre_hook(check_activation)
        elif isinstance(module, nn.MaxPool2d):
            module.register_forward_pre_hook(check_pool)


def watch_pooled_relus(model):
    """For convolutions that a ReLU and a 2x2 maximum follow. Returns a list that each pass through
    the model, or a copy, extends by how near its closest choice came to going the other way."""
    margins = []

    def measure(_convolution, _inputs, outputs):
        windows = outputs.detach().unfold(2, 2, 2).unfold(3, 2, 2).flatten(4)
        # The ReLU's zero competes as a fifth value.
        first, second = nn.functional.pad(windows, [0, 1]).topk(2).values.unbind(4)
        margins.append((first - second).min().item())

    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_hook(measure)
    return margins
