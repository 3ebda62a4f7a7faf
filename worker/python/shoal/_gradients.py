"""Sums what a lease's micro-batches come to, in the flat space that the client pushes."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from shoal._tensors import Slot
from shoal._weights import views_of


class GradientSums:
    """Adds each parameter's gradient as soon as autograd has it, and then drops it.

    On the CPU it goes straight into the flat space. On a GPU it goes into a sum that stays there
    until the lease ends. With `fixed_point`, each is rounded to whole units first.
    """

    def __init__(self, slots: list[Slot], memory: Any, fixed_point: bool) -> None:
        self._slots = slots
        self._fixed_point = fixed_point
        self._flat = views_of(memory, torch.int64 if fixed_point else torch.float32, slots)
        self._on_device: dict[int, torch.Tensor] = {}
        self._begun: set[int] = set()
        self._in_range: list[torch.Tensor] = []
        self._loss_scale = self._unit = self._limit = 1.0
        self._collecting = self._discarding = self._only_finite = False
        self._hooks = [
            slot.tensor.register_post_accumulate_grad_hook(functools.partial(self._take, index))
            for index, slot in enumerate(slots)
            if not slot.frozen and not slot.is_buffer
        ]

    def begin(self, loss_scale: float, unit: float, limit: float) -> None:
        self._loss_scale, self._unit, self._limit = loss_scale, unit, limit
        self._begun.clear()
        for slot in self._slots:
            if not slot.is_buffer:
                slot.tensor.grad = None

    @contextlib.contextmanager
    def collecting(self, discard: bool, only_finite: bool) -> Iterator[None]:
        """Takes the gradients of a backward pass. `only_finite` counts other values as 0."""
        self._collecting, self._discarding, self._only_finite = True, discard, only_finite
        try:
            yield
        finally:
            self._collecting = False

    def stray_gradient(self) -> Slot | None:
        """Returns a parameter that has a gradient which was not collected, if there is one."""
        return next((s for s in self._slots if not s.is_buffer and s.tensor.grad is not None), None)

    def _take(self, index: int, parameter: torch.Tensor) -> None:
        if not self._collecting:
            return
        gradient, parameter.grad = parameter.grad, None
        if gradient is None or self._discarding:
            return
        if self._loss_scale != 1:
            gradient = gradient.float() / self._loss_scale
        self.add(index, gradient, self._only_finite)

    def add(self, index: int, values: torch.Tensor, only_finite: bool) -> None:
        values = values.detach().to_dense()
        if only_finite:
            values = values.nan_to_num(0, 0, 0)
        if self._fixed_point:
            self._in_range.append(values.float().abs().max() < self._limit)
            values = (values.float() / self._unit).round().long()
        total = self._flat[index]
        if values.device != total.device:
            if index not in self._on_device:
                self._on_device[index] = torch.empty_like(total, device=values.device)
            total = self._on_device[index]
        if index in self._begun:
            total.add_(values)
        else:
            total.copy_(values)
            self._begun.add(index)

    def take_overflow(self) -> bool:
        """Whether a value since the last call was not finite or too large for fixed point."""
        checks, self._in_range = self._in_range, []
        return not all(checks)

    def finish(self) -> list[int]:
        """Completes the flat space, and returns the parameters that got no gradient."""
        unused = []
        for index, slot in enumerate(self._slots):
            if index not in self._begun and not slot.frozen:
                self._flat[index].zero_()
                if not slot.is_buffer:
                    unused.append(index)
            elif index in self._on_device:
                self._flat[index].copy_(self._on_device[index])
        return unused

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._flat.clear()
        self._on_device.clear()
