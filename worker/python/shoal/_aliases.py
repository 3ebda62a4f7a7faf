"""Counts references, to tell whether a script has another way to a parameter than its modules."""

import dataclasses
import sys
import weakref

import torch
from torch import nn

from shoal._graph import leaf_has_hooks
from shoal._tensors import Slot


@dataclasses.dataclass
class Owner:
    """A module, and the indices of the slots that it has under each of their names there."""

    module: nn.Module
    indices: dict[str, int]


def find_owners(model: nn.Module, slots: list[Slot]) -> list[Owner]:
    indices = {id(slot.tensor): i for i, slot in enumerate(slots) if not slot.is_buffer}
    owners = [
        Owner(
            module, {n: indices[id(p)] for n, p in module._parameters.items() if id(p) in indices}
        )
        for module in model.modules()
    ]
    return [owner for owner in owners if owner.indices]


def _references_to_table(module: nn.Module) -> int:
    return sys.getrefcount(vars(module)["_parameters"])


def _references_to_tensor(slot: Slot) -> tuple[int, int]:
    """Counts those of Python and of C++, with an accumulator, which an old graph may keep."""
    with torch.inference_mode(False), torch.enable_grad():
        accumulator = slot.tensor.view_as(slot.tensor).grad_fn.next_functions[0][0]
    counts = sys.getrefcount(slot.tensor), slot.tensor._use_count()
    del accumulator
    return counts


def _references_to_memory(slot: Slot) -> tuple[int, int, int]:
    storage = slot.tensor.untyped_storage()
    uses = torch._C._storage_Use_Count(storage._cdata)
    return slot.tensor.data_ptr(), uses, sys.getrefcount(storage)


class Aliases:
    """Tells whether a script could reach a parameter's values without asking a module for it."""

    @staticmethod
    def can_be_counted() -> bool:
        return hasattr(torch.Tensor, "_use_count") and hasattr(torch._C, "_storage_Use_Count")

    def __init__(self, slots: list[Slot], in_flat_space: list[int]) -> None:
        """Call when those slots have just got their memory, of which no alias can exist yet."""
        self._slots = slots
        self._memories = {index: _references_to_memory(slots[index]) for index in in_flat_space}
        lone = Slot([], nn.Module(), "", nn.Parameter(torch.zeros(1, device="cpu")), False, False)
        self._of_lone_tensor = _references_to_tensor(lone)
        self._of_lone_table = _references_to_table(lone.module)

    def is_only_way(self, owner: Owner) -> bool:
        """Whether the module's `_parameters` are a plain dict that nothing else refers to."""
        if not isinstance(vars(owner.module).get("_parameters"), dict):
            return False
        has_slots = all(
            owner.module._parameters.get(name) is self._slots[index].tensor
            for name, index in owner.indices.items()
        )
        return has_slots and _references_to_table(owner.module) == self._of_lone_table

    def has_none(self, index: int, names: int) -> bool:
        """`names` is the number of places that the slot has in modules."""
        slot = self._slots[index]
        if index not in self._memories:
            return False
        if not slot.tensor.requires_grad or weakref.getweakrefcount(slot.tensor):
            return False
        if (
            leaf_has_hooks(slot.tensor, True)
            or _references_to_memory(slot) != self._memories[index]
        ):
            return False
        # Each place is also in the list by which Structure notices a change of the model.
        of_python, of_cpp = self._of_lone_tensor
        return _references_to_tensor(slot) == (of_python + 2 * names, of_cpp)
