"""Keeps a model's tensors equal to the flat space into which the client pulls."""

import contextlib
import ctypes
import mmap
from collections.abc import Iterator
from typing import Any

import torch

from shoal._batched import copy_all
from shoal._staging import Staging
from shoal._tensors import Slot


def views_of(memory: Any, dtype: torch.dtype, slots: list[Slot]) -> list[torch.Tensor]:
    """Returns each slot's part of a flat space, with its own storage so none is saved as tied."""
    views, offset = [], 0
    for slot in slots:
        count = slot.tensor.numel()
        flat = torch.frombuffer(memory, dtype=dtype, count=count, offset=offset * dtype.itemsize)
        views.append(flat.view(slot.tensor.shape))
        offset += count
    return views


class Weights:
    """A contiguous fp32 parameter on the CPU moves into the flat space. Others get copies.

    Attributes:
        flat: The flat space.
        pulled: Each slot's pulled values in fp32. Those of buffers are on the model's device.
        moved: The indices of the slots that have moved into the flat space.
    """

    def __init__(self, slots: list[Slot], staged: bool) -> None:
        """If `staged`, call `read_from` before the first `apply`."""
        self.size = sum(slot.tensor.numel() for slot in slots)
        # After a fork, a write could move a private page away from the one that is pinned.
        sharing = mmap.MAP_SHARED if staged else mmap.MAP_PRIVATE
        self._memory = mmap.mmap(-1, 4 * max(self.size, 1), flags=sharing)  # None may be empty.
        with contextlib.suppress(OSError):  # A kernel may have no huge pages.
            self._memory.madvise(mmap.MADV_HUGEPAGE)
        self.flat = torch.frombuffer(self._memory, dtype=torch.float32)[: self.size]
        self.pulled = views_of(self._memory, torch.float32, slots)
        self._all = list(zip(slots, self.pulled, strict=True))
        self._staging: Staging | None = None
        self._moved: list[tuple[Slot, torch.Tensor]] = []
        self._term = 0
        self.moved: list[int] = []
        for index, (slot, view) in enumerate(self._all):
            view.copy_(slot.tensor.detach())
            if not staged and not slot.is_buffer and _can_alias(slot.tensor, view):
                slot.tensor.data = view
                self._moved.append((slot, view))
                self.moved.append(index)

    @property
    def address(self) -> int:
        return ctypes.addressof(ctypes.c_char.from_buffer(self._memory))

    def read_from(self, staging: Staging) -> None:
        """Makes `apply` take what is not frozen from `staging`, to which the caller uploads it."""
        self._staging = staging
        for index, (slot, view) in enumerate(self._all):
            if slot.is_buffer:
                self.pulled[index] = torch.empty_like(view, device=staging.device)

    def store(self) -> None:
        """Makes the model's present values the initial ones, but for those that are frozen."""
        for slot, view in self._all:
            if not slot.frozen and slot.tensor.data_ptr() != view.data_ptr():
                view.copy_(slot.tensor.detach())

    def apply(self, term: int) -> None:
        """Gives the model the weights that have come. Frozen ones come only once a term."""
        self._copy_to_model(frozen_too=term != self._term)
        self._term = term

    def _copy_to_model(self, frozen_too: bool) -> None:
        copies = []
        for index, (slot, view) in enumerate(self._all):
            target = self.pulled[index] if slot.is_buffer else slot.tensor
            if (slot.frozen and not frozen_too) or target.data_ptr() == view.data_ptr():
                continue
            if self._staging is None:
                target.detach().copy_(view)
            elif slot.frozen:
                # CUDA may refuse memory of which only the first page is pinned.
                target.detach().copy_(view.clone())
            else:
                copies.append((target.detach(), self._staging.weights[index]))
        copy_all(copies)
        # An autocast around the whole loop would go on with its casts of the old weights.
        torch.clear_autocast_cache()

    def move_back(self) -> None:
        """Returns to the flat space the parameters that `parameter.data = ...` has taken out.

        A script that undoes a write in that way leaves the written values in the flat space, and
        those are not pulled again within a step.
        """
        for slot, view in self._moved:
            if slot.tensor.data_ptr() != view.data_ptr():
                view.copy_(slot.tensor.detach())
                if _can_alias(slot.tensor, view):
                    slot.tensor.data = view

    @contextlib.contextmanager
    def undoing_changes(self) -> Iterator[None]:
        """Gives each module its tensors back afterwards, and each parameter its values."""
        states = [(slot, slot.tensor.data, slot.tensor.requires_grad) for slot, _ in self._all]
        copies = [(view, view.clone()) for _, view in self._moved]
        yield
        for slot, data, requires_grad in states:
            slot.put_back()
            slot.tensor.data = data
            if not slot.is_buffer:
                slot.tensor.requires_grad_(requires_grad)
        for view, copy in copies:
            view.copy_(copy)
        self._copy_to_model(frozen_too=True)


def _can_alias(tensor: torch.Tensor, view: torch.Tensor) -> bool:
    return bool(tensor.is_cpu and tensor.dtype == view.dtype and tensor.is_contiguous())
