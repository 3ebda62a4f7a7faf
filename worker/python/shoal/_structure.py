"""Refuses changes to the set of a model's tensors, which is fixed when the job begins."""

import contextlib
from collections.abc import Iterator

import torch

from shoal._errors import Refusal
from shoal._tensors import Slot, all_slots


def _refuse_new(slot: Slot) -> Refusal:
    if slot.is_buffer:
        return Refusal(
            f"buffer {slot.name} was None or absent at shoal.join, and so is not in the job; give "
            "it a value before, as by one forward pass, or register it with persistent=False if "
            "it is only a cache"
        )
    return Refusal(
        f"parameter {slot.name} was None or absent at shoal.join, and so would never be trained; "
        "add it to the model before"
    )


class Structure:
    def __init__(self, model: torch.nn.Module, slots: list[Slot], tables: list[Slot]) -> None:
        self._model = model
        self._slots = slots + tables
        held = {id(slot.tensor) for slot in self._slots}
        self._empty = [s for s in all_slots(model) if id(s.tensor) not in held]
        self._shapes = [(slot, slot.tensor.shape) for slot in slots if not slot.is_buffer]
        self._modules = list(model.modules())
        self._members = self._list_members()

    def _list_members(self) -> list[object]:
        members: list[object] = []
        for module in self._modules:
            members += module._parameters.values()
            members += module._modules.values()
            if len(module._buffers) > 0:
                skipped = module._non_persistent_buffers_set
                members += (value for name, value in module._buffers.items() if name not in skipped)
        return members

    def check(self) -> None:
        """Call with the buffers reset, since a forward pass may put new tensors in their place."""
        for slot in self._empty:
            if (found := slot.registered()) is not None and found.numel() > 0:
                raise Refusal(
                    f"tensor {slot.name} was empty at shoal.join, and so is not in the job; give "
                    "it its shape before, as by one forward pass"
                )
        self.check_parameter_shapes()
        members = self._list_members()
        if list(map(id, members)) != list(map(id, self._members)):
            self._compare_tensors()
            # The change was harmless, such as a new module that has no tensors.
            self._modules = list(self._model.modules())
            self._members = self._list_members()

    def check_parameter_shapes(self) -> None:
        for slot, shape in self._shapes:
            if slot.tensor.shape != shape:
                raise Refusal(
                    f"parameter {slot.name} has changed its shape from {list(shape)} to "
                    f"{list(slot.tensor.shape)}; give it its final shape before shoal.join"
                )

    def _compare_tensors(self) -> None:
        found = {name: slot for slot in all_slots(self._model) for name in slot.names}
        for slot in self._slots:
            for name in slot.names:
                if name not in found or found[name].tensor is not slot.tensor:
                    raise Refusal(
                        f"tensor {name} was {'replaced' if name in found else 'removed'} after "
                        "shoal.join, and the job holds the earlier one; finish building the "
                        "model before shoal.join"
                    )
        held = {id(slot.tensor) for slot in self._slots}
        for slot in found.values():
            if id(slot.tensor) not in held and slot.tensor.numel() > 0:
                raise _refuse_new(slot)

    @contextlib.contextmanager
    def keeping_unset_buffers(self) -> Iterator[None]:
        """Afterwards, persistent buffers that were None are None again."""
        unset = [
            (module, name)
            for module in self._modules
            for name, value in module._buffers.items()
            if value is None and name not in module._non_persistent_buffers_set
        ]
        yield
        for module, name in unset:
            setattr(module, name, None)
