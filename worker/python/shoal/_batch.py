"""A micro-batch, and the random numbers that go with it."""

import dataclasses
import random
import sys
from typing import Any

import torch


@dataclasses.dataclass(frozen=True)
class Batch:
    """One micro-batch. Its samples and its seed follow from the job alone, whoever computes it."""

    indices: list[int]
    """The batch's samples, each below `num_samples`."""
    step: int
    """The batch's step, from 1."""
    epoch: int
    """The step's epoch, from 0."""
    position: int
    """The position of the batch's first sample among those of the step."""
    seed: int
    """What the generators were seeded with, as by `torch.manual_seed(seed)`."""
    data: Any = None
    """What `load` returned for `indices`, if `shoal.join` was given one."""
    needs_gradient: bool = True
    """If false, only the loss is compared, and `job.backward` may be given `loss.detach()`."""


def seed_generators(seed: int, device: torch.device | None = None) -> None:
    """Seeds the generators of Python and NumPy, and PyTorch's for the CPU and for `device`."""
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
    # torch.manual_seed would take a stack trace for each kind of device that is not in use.
    torch.default_generator.manual_seed(seed)
    if device is not None and device.type == "cuda":
        torch.cuda.manual_seed_all(seed)
