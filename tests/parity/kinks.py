"""Keeps a network's ReLUs away from the inputs at which their slope jumps.

Rounding that carries one input across such a kink moves a gradient by up to percents, in PyTorch
too, and which inputs it carries across differs from one processor to the next.
"""

import copy

import torch
from torch import nn

KINKS = {nn.ReLU: [0], nn.ReLU6: [0, 6]}
CLEARANCE = 3e-4  # Ten times the most that fp32 moves an input of a ResNet-50's ReLUs.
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
