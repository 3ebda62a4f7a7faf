"""Notices changes to a model that the job cannot carry to its other workers."""

import torch

from shoal._errors import Error
from shoal._tensors import Slot

_SAMPLES_PER_AXIS = 16


def _sample(slot: Slot) -> torch.Tensor:
    """A grid of its values, since frozen tensors may be too large to read whole for each lease."""
    tensor = slot.tensor.detach()
    grid = tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in tensor.shape)
    return tensor[grid].to(torch.float32, copy=True).flatten()


def _same(new: torch.Tensor, old: torch.Tensor) -> torch.Tensor:
    return torch.isclose(new, old, rtol=0, atol=0, equal_nan=True)


class Watch:
    """Frozen parameters are never pushed, and no change can be added to an infinity."""

    def __init__(self, slots: list[Slot], empty: list[Slot]) -> None:
        self._slots = slots
        self._empty = empty
        self._term: int | None = None
        self._frozen: list[tuple[Slot, torch.Tensor]] = []
        self._infinite: list[tuple[Slot, torch.Tensor]] = []

    def look(self, term: int) -> None:
        """Call once the model has the job's weights."""
        if term == self._term:
            return
        self._term = term
        self._frozen = [(s, _sample(s)) for s in self._slots if s.frozen and not s.is_buffer]
        buffers = ((s, _sample(s)) for s in self._slots if s.is_buffer and not s.frozen)
        self._infinite = [(slot, old) for slot, old in buffers if not old.isfinite().all()]

    def check(self) -> None:
        """Call after a micro-batch."""
        for slot in self._empty:
            if slot.tensor is not None and slot.tensor.numel() > 0:
                raise Error(
                    f"tensor {slot.names[0]} was empty at shoal.join, and so is not in the job; "
                    "give it its shape before"
                )
        for slot, old in self._infinite:
            if not (_same(_sample(slot), old) | old.isfinite()).all():
                raise Error(
                    f"buffer {slot.names[0]} has changed where it was not finite; give it finite "
                    "values before shoal.join, as by a first forward pass"
                )
        if not self._frozen:
            return
        # One comparison, so that a GPU is awaited once.
        news = [_sample(slot) for slot, _ in self._frozen]
        if _same(torch.cat(news), torch.cat([old for _, old in self._frozen])).all():
            return
        pairs = zip(self._frozen, news, strict=True)
        name = next(slot.names[0] for (slot, old), new in pairs if not _same(new, old).all())
        raise Error(
            f"the script has changed the frozen parameter {name}, which other workers would not "
            "see; register it as a buffer"
        )
