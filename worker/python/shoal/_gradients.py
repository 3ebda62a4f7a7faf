"""Sums what a lease's micro-batches come to, in the flat space that the client pushes."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from shoal._errors import Refusal
from shoal._ranges import Ranges, all_but, offsets_of, ranges_of_rows
from shoal._row_gradients import may_go_by_rows
from shoal._staging import Staging
from shoal._tensors import Slot
from shoal._weights import views_of

# The runs of narrower rows would take too much room in a push.
_MIN_UNPUSHED_WIDTH = 16


class GradientSums:
    """Adds each parameter's gradient as soon as autograd has it, and then drops it.

    It goes straight into the flat space, or with a `staging` into the sum on the device. With
    `fixed_point`, each is rounded to whole units first.

    Attributes:
        may_nest: False once a backward pass has run, as long as none has run another within it.
    """

    def __init__(
        self, slots: list[Slot], memory: Any, fixed_point: bool, staging: Staging | None
    ) -> None:
        self._slots = slots
        self._fixed_point = fixed_point
        self._staging = staging
        dtype = torch.int64 if fixed_point else torch.float32
        self._totals = staging.sums if staging else dict(enumerate(views_of(memory, dtype, slots)))
        self._offsets = offsets_of(slots)
        self._begun: set[int] = set()
        # Rows wait here for a dense gradient of the same weight, which then needs no zeroed sum.
        self._waiting_rows: dict[int, list[tuple[torch.Tensor, torch.Tensor]]] = {}
        # A sum that has an entry here is zero in the rows that the entry does not mark.
        self._touched: dict[int, torch.Tensor] = {}
        self._sealed_from = len(slots)
        self._untouched: list[Ranges] = []
        self._told_untouched = 0
        self._on_sum: Callable[[int], None] | None = None
        self._late: Slot | None = None
        self.may_nest = True
        self._has_nested = False
        self._passes: set[int] = set()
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
        self._sealed_from, self._untouched, self._told_untouched = len(self._slots), [], 0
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
        self._passes.clear()
        try:
            yield
            for index in list(self._waiting_rows):
                self._add_waiting_rows(index)
        finally:
            self._collecting = False
            self._waiting_rows.clear()
        self._has_nested |= len(self._passes) > 1
        self.may_nest = self._has_nested
        if self._staging and is_last:
            self._staging.download(buffers_too=False)

    @contextlib.contextmanager
    def telling(self, on_sum: Callable[[int], None]) -> Iterator[None]:
        """Calls `on_sum` with a slot's index whenever autograd has finished its gradient."""
        self._on_sum = on_sum
        try:
            yield
        finally:
            self._on_sum = None

    def stray_gradient(self) -> Slot | None:
        """Returns a parameter that has a gradient which was not collected, if there is one."""
        return next((s for s in self._slots if not s.is_buffer and s.tensor.grad is not None), None)

    def _take(self, index: int, parameter: torch.Tensor) -> None:
        if not self._collecting:
            return
        gradient, parameter.grad = parameter.grad, None
        self._passes.add(torch._C._current_graph_task_id())
        if self._discarding:
            return
        if gradient is not None:
            self._add(index, self._addend(index, self._unscaled(gradient), self._only_finite))
            if self._staging and self._is_last:
                self._staging.note_sum(index)
        self._add_waiting_rows(index)
        if self._on_sum:
            self._on_sum(index)

    def _unscaled(self, gradient: torch.Tensor) -> torch.Tensor:
        return gradient if self._loss_scale == 1 else gradient.float() / self._loss_scale

    def take_rows(self, index: int, ids: torch.Tensor, gradient: torch.Tensor) -> None:
        """Adds to the rows with these distinct ids, in a pass that is being collected."""
        self._waiting_rows.setdefault(index, []).append((ids, gradient))

    def _add_waiting_rows(self, index: int) -> None:
        for ids, gradient in self._waiting_rows.pop(index, ()):
            self._refuse_sealed(index)
            if index not in self._begun:
                self._clear(index)
                self._begun.add(index)
            total = self._totals[index]
            addend = self._addend(index, self._unscaled(gradient), self._only_finite)
            total.index_add_(0, ids, addend.to(total.dtype))
            if index in self._touched:
                self._touched[index][ids] = True

    def _clear(self, index: int) -> None:
        total = self._totals[index]
        if (touched := self._touched.get(index)) is not None:
            total.index_fill_(0, touched.nonzero().view(-1), 0)
            touched.zero_()
            return
        total.zero_()
        if may_go_by_rows(self._slots[index]):
            self._touched[index] = total.new_zeros(len(total), dtype=torch.bool)

    def _refuse_sealed(self, index: int) -> None:
        """Refuses again at the lease's end, since the script may catch the error."""
        if index >= self._sealed_from:
            self._late = self._slots[index]
        if self._late:
            raise Refusal(
                f"{self._late.name} got another gradient after its sum had been pushed, from a "
                "backward pass that began inside job.backward or beside it; add that pass's loss "
                "to the batch's, or run it within a torch.autograd.Function"
            )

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
        self._refuse_sealed(index)
        self._touched.pop(index, None)
        if self._staging or index in self._begun:
            self._totals[index].add_(addend)
        else:
            self._totals[index].copy_(addend)
        self._begun.add(index)

    def overflowed(self) -> bool:
        """Whether a value of this lease was not finite or too large for fixed point."""
        return self._fixed_point and not (self._largest < self._limit).all()

    def seal(self, first: int) -> None:
        """Completes the sums on the host from the slot `first` on, which may then be pushed."""
        for index in reversed(range(first, self._sealed_from)):
            if index not in self._begun and not self._slots[index].frozen:
                self._clear(index)
            if index in self._touched:
                self._note_untouched(index)
        self._sealed_from = first

    def _note_untouched(self, index: int) -> None:
        touched, (rows, width) = self._touched[index].nonzero().view(-1), self._totals[index].shape
        # A part of a chunk is copied and sent through a socket, which pays only for few rows.
        if width >= _MIN_UNPUSHED_WIDTH and len(touched) <= rows // 4:
            begin, end = self._offsets[index : index + 2]
            self._untouched.insert(0, all_but(ranges_of_rows(touched, begin, width), begin, end))

    def take_untouched_rows(self) -> Ranges | None:
        """Returns all sealed rows that need no push, unless the last call has returned the same."""
        if self._told_untouched == len(self._untouched):
            return None
        self._told_untouched = len(self._untouched)
        return torch.cat(self._untouched)

    def finish(self) -> list[int]:
        """Completes the sums, and returns the parameters that got no gradient."""
        self._refuse_sealed(-1)
        empty = [i for i, s in enumerate(self._slots) if i not in self._begun and not s.frozen]
        if self._staging:
            self._staging.note_all_sums()
            self._staging.download(buffers_too=True)
        else:
            self.seal(0)
        return [index for index in empty if not self._slots[index].is_buffer]

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._totals.clear()
