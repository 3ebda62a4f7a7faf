"""Sums what a lease's micro-batches come to, in the flat space that the client pushes."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from shoal._staging import Staging
from shoal._tensors import Slot
from shoal._weights import views_of


class GradientSums:
    """Adds each parameter's gradient as soon as autograd has it, and then drops it.

    It goes straight into the flat space, or with a `staging` into the sum on the device. With
    `fixed_point`, each is rounded to whole units first.
    """

    def __init__(
        self, slots: list[Slot], memory: Any, fixed_point: bool, staging: Staging | None
    ) -> None:
        self._slots = slots
        self._fixed_point = fixed_point
        self._staging = staging
        dtype = torch.int64 if fixed_point else torch.float32
        self._totals = staging.sums if staging else dict(enumerate(views_of(memory, dtype, slots)))
        self._begun: set[int] = set()
        # Each slot has its own entry, since a backward pass may use several streams.
        self._largest = torch.zeros(
            len(slots), dtype=torch.float32, device=staging.device if staging else "cpu"
        )
        self._loss_scale = self._unit = self._limit = 1.0
        self._collecting = self._discarding = self._only_finite = self._is_last = False
        self._hooks = [
            slot.tensor.register_post_accumulate_grad_hook(functools.partial(self._take, index))
            for index, slot in enumerate(slots)
            if not slot.frozen and not slot.is_buffer
        ]

    def begin(self, loss_scale: float, unit: float, limit: float) -> None:
        self._loss_scale, self._unit, self._limit = loss_scale, unit, limit
        self._begun.clear()
        if self._fixed_point:
            self._largest.zero_()
        if self._staging:
            self._staging.begin_sums()
        for slot in self._slots:
            if not slot.is_buffer:
                slot.tensor.grad = None

    @contextlib.contextmanager
    def collecting(self, discard: bool, only_finite: bool, is_last: bool) -> Iterator[None]:
        """Takes the gradients of a backward pass. `only_finite` counts other values as 0.

        Once a lease's last pass has returned, no hook can add to a parameter's sum. A GPU is then
        still at work on the pass, and each bucket is copied as soon as the GPU is done with it.
        """
        self._collecting, self._discarding, self._only_finite = True, discard, only_finite
        self._is_last = is_last
        if self._staging and is_last:
            self._staging.note_all_sums()
        try:
            yield
        finally:
            self._collecting = False
        if self._staging and is_last:
            self._staging.download(buffers_too=False)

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
        self._add(index, self._addend(index, gradient, self._only_finite))
        if self._staging and self._is_last:
            self._staging.note_sum(index)

    def add_joined(self, indices: list[int], values: torch.Tensor, only_finite: bool) -> None:
        """Adds to several slots, whose parts of `values` follow each other."""
        totals = [self._totals[index] for index in indices]
        parts = self._addend(indices[0], values, only_finite).split([t.numel() for t in totals])
        addends = [part.view_as(total) for part, total in zip(parts, totals, strict=True)]
        if self._staging:
            torch._foreach_add_(totals, addends)
            return
        for index, addend in zip(indices, addends, strict=True):
            self._add(index, addend)

    def _addend(self, index: int, values: torch.Tensor, only_finite: bool) -> torch.Tensor:
        values = values.detach().to_dense().to(self._largest.device)
        if only_finite:
            values = values.nan_to_num(0, 0, 0)
        if self._fixed_point:
            largest = self._largest[index]
            torch.maximum(largest, values.float().abs().max(), out=largest)
            values = (values.float() / self._unit).round().long()
        return values

    def _add(self, index: int, addend: torch.Tensor) -> None:
        if self._staging or index in self._begun:
            self._totals[index].add_(addend)
        else:
            self._totals[index].copy_(addend)
        self._begun.add(index)

    def overflowed(self) -> bool:
        """Whether a value of this lease was not finite or too large for fixed point."""
        return self._fixed_point and not (self._largest < self._limit).all()

    def finish(self) -> list[int]:
        """Completes the sums, and returns the parameters that got no gradient."""
        empty = [i for i, s in enumerate(self._slots) if i not in self._begun and not s.frozen]
        if self._staging:
            self._staging.note_all_sums()
            self._staging.download(buffers_too=True)
        else:
            for index in empty:
                self._totals[index].zero_()
        return [index for index in empty if not self._slots[index].is_buffer]

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._totals.clear()
