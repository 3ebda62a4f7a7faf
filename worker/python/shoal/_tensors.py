"""Finds the tensors of a model that a job holds."""

import dataclasses
import re
from collections.abc import Collection, Iterator

import torch

_INTEGER_TYPES = {
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}
# The servers' fp32 holds every whole number up to this one.
LARGEST_EXACT = 2**24


@dataclasses.dataclass
class Slot:
    """A parameter or a persistent buffer, under all its names."""

    names: list[str]
    module: torch.nn.Module
    attribute: str
    tensor: torch.Tensor
    is_buffer: bool
    frozen: bool

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def module_class(self) -> str:
        """The name of the module's class, which for TorchScript is that of its source."""
        if isinstance(self.module, torch.jit.ScriptModule):
            return str(getattr(self.module, "original_name", type(self.module).__name__))
        return type(self.module).__name__

    def registered(self) -> torch.Tensor | None:
        """Returns what the module has under the name now, which a script may have replaced."""
        table = self.module._buffers if self.is_buffer else self.module._parameters
        # TorchScript's tables have no `get`.
        return table[self.attribute] if self.attribute in table else None  # noqa: SIM401

    def put_back(self) -> None:
        """Registers `tensor` again if another tensor has taken its place."""
        found = self.registered()
        if found is not None and found is not self.tensor:
            setattr(self.module, self.attribute, self.tensor)

    def description(
        self, export_names: list[str] | None, no_decay: Collection[int] | None
    ) -> dict[str, object]:
        """Either argument may be None for the default. `no_decay` has the `id`s of tensors."""
        names = export_names or self.names
        normalises = re.search("Norm(?![a-z])", self.module_class)
        decays = not normalises and "bias" not in self.attribute
        return {
            "name": names[0],
            "aliases": names[1:],
            "shape": list(self.tensor.shape),
            "type": _INTEGER_TYPES.get(self.tensor.dtype, "F32"),
            "decays": decays if no_decay is None else id(self.tensor) not in no_decay,
            "buffer": self.is_buffer,
            "frozen": self.frozen,
        }


def unwrapped(model: torch.nn.Module) -> torch.nn.Module:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        raise ValueError(f"give shoal.join the model itself, without {type(model).__name__}")
    return getattr(model, "_orig_mod", model)  # torch.compile keeps the model there.


def _fault(tensor: torch.Tensor) -> str | None:
    if torch.nn.parameter.is_lazy(tensor):
        return "has no shape yet; run one forward pass before shoal.join"
    if tensor.is_meta:
        return "is on the meta device, and so has no values"
    if tensor.layout != torch.strided:
        return "is sparse"
    if tensor.is_floating_point() or tensor.numel() == 0:
        return None
    if tensor.dtype not in _INTEGER_TYPES:
        return f"has the type {tensor.dtype}, which a job cannot hold"
    if tensor.double().abs().max() > LARGEST_EXACT:
        return (
            "has whole numbers beyond 2**24; if it is constant, register it with persistent=False"
        )
    return None


def _own_tensors(module: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor, bool]]:
    yield from ((name, tensor, False) for name, tensor in module.named_parameters(recurse=False))
    yield from ((name, tensor, True) for name, tensor in module.named_buffers(recurse=False))


def _check_ties(slots: list[Slot]) -> None:
    first_at: dict[tuple[torch.device, int], Slot] = {}
    for slot in slots:
        other = first_at.setdefault((slot.tensor.device, slot.tensor.data_ptr()), slot)
        if other is not slot and not (slot.frozen and other.frozen):
            raise ValueError(
                f"{slot.names[0]} and {other.names[0]} are two parameters over the same memory; "
                "to tie them, assign one parameter to both"
            )


def all_slots(model: torch.nn.Module) -> list[Slot]:
    """Returns a slot for every tensor, even one with no elements, which a job does not hold."""
    stored: dict[int, list[str]] = {}
    for name, value in model.state_dict(keep_vars=True).items():
        stored.setdefault(id(value), []).append(name)
    slots: dict[int, Slot] = {}
    for prefix, module in model.named_modules():
        for attribute, tensor, is_buffer in _own_tensors(module):
            if id(tensor) in slots or (is_buffer and id(tensor) not in stored):
                continue
            names = stored.get(id(tensor), [f"{prefix}.{attribute}".lstrip(".")])
            frozen = not is_buffer and not tensor.requires_grad
            slots[id(tensor)] = Slot(names, module, attribute, tensor, is_buffer, frozen)
    return list(slots.values())


def find_slots(model: torch.nn.Module, outside: Collection[int] = ()) -> list[Slot]:
    """Returns the job's slots: parameters and then buffers, each together in the flat space.

    `outside` has the `id`s of the weights that are no part of that space: tables, and a base.
    """
    slots = all_slots(model)
    trains_a_table = any(id(slot.tensor) in outside and not slot.frozen for slot in slots)
    slots = [slot for slot in slots if id(slot.tensor) not in outside]
    for slot in slots:
        if fault := _fault(slot.tensor):
            raise ValueError(f"tensor {slot.name} {fault}")
    slots = [slot for slot in slots if slot.tensor.numel() > 0]
    parameters = [slot for slot in slots if not slot.is_buffer]
    if all(slot.frozen for slot in parameters) and not trains_a_table:
        raise ValueError("the model has no parameter that requires a gradient")
    _check_ties(parameters)
    return parameters + [slot for slot in slots if slot.is_buffer]
