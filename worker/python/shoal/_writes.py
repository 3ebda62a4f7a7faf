"""Refuses what a script writes into parameters, since only the servers' optimizer changes them.

A write through `.data` or NumPy leaves no trace but the values, so the values are what is compared.
A copy of them all would cost too much time and memory. Sums of short blocks cost one read, and
unlike a hash they tell the rounding that an undone write leaves from a write that lasts.
"""

import math
from collections.abc import Container

import torch

from shoal._batched import copy_all
from shoal._errors import Refusal
from shoal._tensors import Slot

# The length is a prime, since blocks that lined up with rows would hide a change of order.
_BLOCK = 769
_MAX_KEPT_WHOLE = 2**16
_FP32_EPSILON = torch.finfo(torch.float32).eps


def _summary_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Returns the sums of a large tensor's whole blocks, and the values that are in no block."""
    values = tensor.detach().reshape(-1)
    if values.dtype.itemsize == 1:  # PyTorch cannot add up 8-bit floats.
        values = values.view(torch.uint8)
    size = values.numel()
    if size <= _MAX_KEPT_WHOLE:
        return [values]
    blocks, rest = values.split_with_sizes([size - size % _BLOCK, size % _BLOCK])
    return [blocks.view(-1, _BLOCK).sum(1), rest]


def _can_round(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.dtype.itemsize > 1)


def _largest_magnitudes(tensors: list[torch.Tensor]) -> list[float]:
    """Gives 0 for a tensor that cannot round."""
    largest = [
        tensor.detach().nan_to_num(0, 0, 0).abs().max().double()
        if _can_round(tensor)
        else tensor.new_zeros((), dtype=torch.float64)
        for tensor in tensors
    ]
    return list(torch.stack(largest).tolist())


def _rounding_of(tensor: torch.Tensor, largest: float) -> float:
    """Bounds what adding and subtracting a perturbation leaves in one of the tensor's values."""
    if tensor.dtype.itemsize >= 4:
        return float(4 * _FP32_EPSILON * max(largest, 1))
    return float(2 * torch.finfo(tensor.dtype).eps * max(largest, 2**-5))


def _is_scaled(old: torch.Tensor, change: torch.Tensor) -> bool:
    """Whether the change follows the values, as a weight decay below rounding's bound does."""
    # Few values may line up by chance, and values of one magnitude may all be rounded alike.
    if old.abs().unique().numel() < max(64, old.numel() // 4):
        return False
    product = float((old * change).sum().abs())
    size = float(old.norm())
    return product > 0.9 * size * float(change.norm()) and product > 4 * _FP32_EPSILON * size**2


def _exceeds_rounding(
    tensor: torch.Tensor, largest: float, old: torch.Tensor, new: torch.Tensor, batches: int
) -> bool:
    """Whether two summaries of the tensor differ by more than rounding in so many batches."""
    if not _can_round(tensor):
        return True
    old, change = old.double(), new.double() - old.double()
    allowed = torch.full_like(old, _rounding_of(tensor, largest) * math.sqrt(batches))
    if tensor.numel() > _MAX_KEPT_WHOLE:
        sums = slice(tensor.numel() // _BLOCK)
        epsilon = max(torch.finfo(tensor.dtype).eps, _FP32_EPSILON)
        allowed[sums] = allowed[sums] * math.sqrt(_BLOCK) + 4 * epsilon * old[sums].abs()
    return bool((change.abs() > allowed).any()) or _is_scaled(old, change)


class Summary:
    """Stands for the values that some parameters had when it was made."""

    def __init__(self, slots: list[Slot]) -> None:
        self._slots = slots
        self._values, self._sizes = self._read()

    def _read(self) -> tuple[torch.Tensor, list[int]]:
        parts = [_summary_parts(slot.tensor) for slot in self._slots]
        pieces = [piece.float() for part in parts for piece in part]
        values = torch.cat(pieces).nan_to_num_() if pieces else torch.empty(0)
        return values, [sum(piece.numel() for piece in part) for part in parts]

    def is_unchanged(self) -> bool:
        return bool(torch.equal(self._read()[0], self._values))

    def first_written(self, batches: int) -> Slot | None:
        """Returns a parameter that has changed by more than so many undone writes would leave."""
        values, sizes = self._read()
        # One comparison serves all tensors, so that a GPU is awaited once.
        if torch.equal(values, self._values):
            return None
        olds, news = self._values.cpu().split(self._sizes), values.cpu().split(sizes)
        changed = [
            (slot, old, new)
            for slot, old, new in zip(self._slots, olds, news, strict=True)
            if not torch.equal(old, new)
        ]
        magnitudes = _largest_magnitudes([slot.tensor for slot, _, _ in changed])
        for (slot, old, new), largest in zip(changed, magnitudes, strict=True):
            if not batches or _exceeds_rounding(slot.tensor, largest, old, new, batches):
                return slot
        return None


def _refuse_frozen(slot: Slot) -> Refusal:
    return Refusal(
        f"the script has changed the frozen parameter {slot.name}, which other workers would not "
        "see; change it before shoal.join, or register it as a buffer"
    )


def _refuse_trained(slot: Slot) -> Refusal:
    if getattr(slot.module, "max_norm", None) is not None:
        return Refusal(
            f"max_norm writes into the trained parameter {slot.name}, and the servers would lose "
            "that; leave max_norm out, and apply torch.renorm to the rows that the layer returns"
        )
    return Refusal(
        f"the script or a layer has written into the trained parameter {slot.name}, and the "
        "servers would lose that. To keep it within bounds, remove the write and set "
        "optimizer.groups: "
        f"[{{match: {slot.name}, clamp: [LOW, HIGH]}}]. Else undo the write before the batch ends, "
        "compute the changed value in the forward pass, or register the tensor as a buffer"
    )


def _version(slot: Slot) -> int:
    return 0 if slot.tensor.is_inference() else int(slot.tensor._version)


class Writes:
    """Finds writes into parameters. With `exact`, not even rounding reaches the next batch."""

    def __init__(self, slots: list[Slot], exact: bool) -> None:
        self._exact = exact
        self._trained = {i: s for i, s in enumerate(slots) if not s.is_buffer and not s.frozen}
        self._frozen = [slot for slot in slots if not slot.is_buffer and slot.frozen]
        self._versions_at_join = [_version(slot) for slot in self._frozen]
        self._term: int | None = None
        self._frozen_summary = Summary([])
        self._trained_summaries: list[Summary] = []
        self._copies: list[tuple[Slot, torch.Tensor]] = []
        self._batches_in_term = 0

    def check_since_join(self) -> None:
        """Call before the first lease, while the job's frozen values may still be arriving."""
        for slot, version in zip(self._frozen, self._versions_at_join, strict=True):
            if _version(slot) != version:
                raise _refuse_frozen(slot)

    def begin(self, term: int, later: Container[int] = ()) -> None:
        """Call once the model has a lease's weights, but for the slots with the `later` indices."""
        if term != self._term:
            self._term, self._batches_in_term = term, 0
            self._frozen_summary = Summary(self._frozen)
        self._trained_summaries.clear()
        self._copies.clear()
        self.watch([slot for index, slot in self._trained.items() if index not in later])

    def watch(self, slots: list[Slot]) -> None:
        """Call for each of the `later` slots once it has its weights, before the script gets it."""
        self._trained_summaries.append(Summary(slots))
        if self._exact:
            self._copies += ((slot, slot.tensor.detach().clone()) for slot in slots)

    def none_so_far(self) -> bool:
        """Whether the parameters show no write at all, not even one that may yet be undone."""
        summaries = (*self._trained_summaries, self._frozen_summary)
        return all(summary.is_unchanged() for summary in summaries)

    def check(self, batches: int) -> None:
        """Call after so many batches: each one if `exact`, and else those of a lease."""
        for summary in self._trained_summaries:
            if slot := summary.first_written(batches):
                raise _refuse_trained(slot)
        # Frozen parameters are not pulled again, so their rounding adds up over a term.
        self._batches_in_term += batches
        if slot := self._frozen_summary.first_written(0 if self._exact else self._batches_in_term):
            raise _refuse_frozen(slot)

    def undo_rounding(self) -> None:
        """Restores the lease's weights. Call after `check`, if `exact`."""
        copy_all((slot.tensor.detach(), copy) for slot, copy in self._copies)
