"""Keeps a model's tensors equal to the flat space into which the client pulls."""

import contextlib
import ctypes
import mmap
from typing import Any

import torch

from shoal._tensors import Slot


def views_of(memory: Any, dtype: torch.dtype, slots: list[Slot]) -> list[torch.Tensor]:
    """The parts of a flat space. Each has a storage of its own, so none is saved as tied."""
    views, offset = [], 0
    for slot in slots:
        count = slot.tensor.numel()
        flat = torch.frombuffer(memory, dtype=dtype, count=count, offset=offset * dtype.itemsize)
        views.append(flat.view(slot.tensor.shape))
        offset += count
    return views


class Weights:
    """A contiguous fp32 parameter on the CPU moves into the flat space. Others are copied to."""

    def __init__(self, slots: list[Slot]) -> None:
        self.size = sum(slot.tensor.numel() for slot in slots)
        self._slots = slots
        self._memory = mmap.mmap(-1, 4 * self.size, flags=mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):  # A kernel may have no huge pages.
            self._memory.madvise(mmap.MADV_HUGEPAGE)
        self._views = views_of(self._memory, torch.float32, slots)
        self._buffers: dict[int, torch.Tensor] = {}
        self._term = 0
        for slot, view in zip(slots, self._views, strict=True):
            tensor = slot.tensor
            view.copy_(tensor.detach())
            alike = tensor.is_cpu and tensor.dtype == view.dtype and tensor.is_contiguous()
            if alike and not slot.is_buffer:
                tensor.data = view

    @property
    def address(self) -> int:
        return ctypes.addressof(ctypes.c_char.from_buffer(self._memory))

    @property
    def buffers(self) -> dict[int, torch.Tensor]:
        """By slot, as of the last `apply`."""
        return self._buffers

    def apply(self, term: int) -> None:
        """Call once weights have come. Frozen ones come only once a term."""
        for index, (slot, view) in enumerate(zip(self._slots, self._views, strict=True)):
            tensor = slot.tensor
            if tensor.shape != view.shape:
                raise ValueError(f"tensor {slot.names[0]} has changed its shape since shoal.join")
            if slot.is_buffer:
                values = view if tensor.is_floating_point() else view.round()
                if tensor.dtype == torch.bool:
                    values = values > 0  # Stale steps that all clear a flag take it below 0.
                self._buffers[index] = values.to(tensor.device, tensor.dtype)
            elif tensor.data_ptr() != view.data_ptr() and (not slot.frozen or term != self._term):
                tensor.detach().copy_(view)
        self._term = term
        self.reset_buffers()
        # An autocast around the whole loop would go on with its casts of the old weights.
        torch.clear_autocast_cache()

    def reset_buffers(self) -> None:
        for index, values in self._buffers.items():
            self._slots[index].tensor.detach().copy_(values)
