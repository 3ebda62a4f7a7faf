"""Stands between a script and the parameters whose values have not all come yet.

A parameter is guarded only if nothing but its modules refers to it or to its memory. Every use then
begins with a look into a module's `_parameters`, whatever code reads the values afterwards.
"""

import dataclasses
import sys
import weakref
from collections.abc import Callable, Iterator, MutableMapping
from types import FrameType
from typing import Any

import torch
from torch import nn

from shoal._errors import Error
from shoal._graph import leaf_has_hooks
from shoal._tensors import Slot

Parameters = dict[str, nn.Parameter | None]

# These tell nothing of a tensor's values, and give no way to them.
_HARMLESS = frozenset(
    {
        *(
            getattr(torch.Tensor, name).__get__
            for name in ("device", "dtype", "grad", "is_meta", "requires_grad", "shape")
        ),
        torch.Tensor.grad.__set__,
        torch.Tensor.__hash__,
        torch.Tensor.dim,
        torch.Tensor.is_floating_point,
        torch.Tensor.numel,
    }
)
_READERS_OF_TYPES = ("ModuleUtilsMixin.device.", "ModuleUtilsMixin.dtype.")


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


def _is_lookup(frame: FrameType) -> bool:
    """Whether `frame` only hands the weight to PyTorch's own `embedding`."""
    functional = torch.nn.functional
    return (
        frame.f_globals is vars(torch.nn.modules.sparse)
        and frame.f_code.co_qualname == "Embedding.forward"
        and getattr(functional.embedding, "__globals__", None) is vars(functional)
        and not torch._C._is_torch_function_mode_enabled()
    )


def _reads_only_types(frame: FrameType) -> bool:
    """Whether `frame` finds the `device` or `dtype` of a model of transformers."""
    is_of_library = frame.f_globals.get("__name__") == "transformers.modeling_utils"
    return is_of_library and frame.f_code.co_qualname.startswith(_READERS_OF_TYPES)


def _needs_no_values() -> bool:
    """Looks at the first caller outside of the code by which a module gives out its parameters."""
    passing = (globals(), vars(torch.nn.modules.module), vars(sys.modules["_collections_abc"]))
    frame = sys._getframe(1)
    while frame.f_back and any(frame.f_globals is known for known in passing):
        frame = frame.f_back
    return _is_lookup(frame) or _reads_only_types(frame)


class GuardedParameters(MutableMapping[str, nn.Parameter | None]):
    """Takes the place of a module's `_parameters`, and calls `before_use` before it shows any.

    It is no dict, because code in C would read a dict without asking.
    """

    def __init__(self, parameters: Parameters, before_use: Callable[[], None]) -> None:
        self.parameters = parameters
        self.allows_lookups = False
        """If true, an embedding's forward pass gets the weight, whose class must then guard it."""
        self._before_use = before_use

    def _used(self) -> Parameters:
        self._before_use()
        return self.parameters

    def __contains__(self, name: object) -> bool:
        return name in self.parameters

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def __len__(self) -> int:
        return len(self.parameters)

    def __getitem__(self, name: str) -> nn.Parameter | None:
        return (self.parameters if self.allows_lookups and _needs_no_values() else self._used())[
            name
        ]

    def __setitem__(self, name: str, value: nn.Parameter | None) -> None:
        self._used()[name] = value

    def __delitem__(self, name: str) -> None:
        del self._used()[name]

    def copy(self) -> Parameters:
        return self._used().copy()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self.parameters), (list(self._used().items()),)


def _is_plain_lookup(ids: Any, max_norm: object) -> bool:
    is_watched = (
        torch._C._len_torch_dispatch_stack() > 0
        or torch._C._functorch.peek_interpreter_stack() is not None
        or torch._C._get_tracing_state() is not None
    )
    if is_watched or max_norm is not None or type(ids) is not torch.Tensor:
        return False
    is_dense = ids.is_cpu and ids.layout == torch.strided and not ids.is_nested
    return is_dense and ids.dtype in (torch.int32, torch.int64)


def guarding_class(
    before_lookup: Callable[[torch.Tensor, torch.Tensor], None],
    before_use: Callable[[], None],
    is_own_use: Callable[[], bool],
) -> type[nn.Parameter]:
    """Returns a class for guarded parameters, which autograd's graphs still lead to.

    `before_lookup` gets a weight and ids. `before_use` must give each parameter its class back.
    """

    class Parameter(nn.Parameter):  # type: ignore[misc]
        @classmethod
        def __torch_function__(
            cls, function: Any, types: Any, arguments: Any = (), options: Any = None
        ) -> Any:
            options = options or {}
            is_lookup = function is torch.nn.functional.embedding and len(arguments) == 2
            if is_lookup and _is_plain_lookup(arguments[0], options.get("max_norm")):
                before_lookup(arguments[1], arguments[0])
            elif function not in _HARMLESS and not is_own_use():
                before_use()
                return function(*arguments, **options)
            with torch._C.DisableTorchFunctionSubclass():
                return function(*arguments, **options)

    return Parameter


def refuse_outdated() -> Error:
    return Error(
        "the job's loop did not finish, and this worker has only those rows of a large embedding "
        "that its last batches used; take the weights from the job's checkpoint or export"
    )


class Outdated(nn.Parameter):  # type: ignore[misc]
    """An embedding's weight that a worker was left with, with rows of many different steps."""

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        # load_state_dict replaces all values, by a copy.
        is_replaced = function is torch.Tensor.copy_ and type(arguments[1]) is not cls
        if function not in _HARMLESS and not is_replaced:
            raise refuse_outdated()
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*arguments, **(options or {}))
        if is_replaced:
            arguments[0].__class__ = nn.Parameter
        return result


def accept_outdated(model: nn.Module) -> None:
    """Lets a model join again, since a job that has begun has its own weights."""
    for parameter in model.parameters():
        if type(parameter) is Outdated:
            parameter.__class__ = nn.Parameter
