"""The frozen tensors that every worker has loaded, and that the job knows only by a checksum."""

import concurrent.futures
import ctypes
import hashlib

import torch

from shoal._errors import Refusal
from shoal._tensors import Slot
from shoal._writes import Summary


def _digest(slot: Slot) -> bytes:
    values = slot.tensor.detach().as_subclass(torch.Tensor).to("cpu").contiguous()
    digest = hashlib.sha256(f"{slot.name} {values.dtype} {list(values.shape)}".encode())
    digest.update((ctypes.c_char * values.nbytes).from_address(values.data_ptr()))
    return digest.digest()


def checksum_of(slots: list[Slot], settings: str) -> str:
    """Covers the tensors' names, types, shapes and bits, and `settings`."""
    with concurrent.futures.ThreadPoolExecutor(torch.get_num_threads()) as pool:
        digests = pool.map(_digest, sorted(slots, key=lambda slot: slot.name))
        return hashlib.sha256(b"".join(digests) + settings.encode()).hexdigest()


class Base:
    """Refuses changes to the base. No pull undoes them, so even rounding would add up."""

    def __init__(self, slots: list[Slot]) -> None:
        self._slots = slots
        self._summary = Summary(slots)

    def check(self) -> None:
        if not self._slots:
            return
        if slot := next((slot for slot in self._slots if slot.tensor.grad is not None), None):
            raise Refusal(
                f"{slot.name} was part of the frozen base at shoal.join, and has been unfrozen; "
                "join with it trainable, and in the loop set its requires_grad by batch.step"
            )
        if slot := self._summary.first_written(batches=0):
            raise Refusal(
                f"the script has changed {slot.name} of the frozen base, as merging an adapter "
                "does, which other workers would not see; do that after the loop, or on a copy"
            )
