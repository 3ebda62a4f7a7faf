"""Stands between a script and the parameters whose values have not all come yet.

A parameter is guarded only if nothing but its modules refers to it or to its memory. Every use then
begins with a look into a module's `_parameters`, whatever code reads the values afterwards.
"""

import sys
from collections.abc import Callable, Iterator, MutableMapping
from types import FrameType
from typing import Any

import torch
from torch import nn

Parameters = dict[str, nn.Parameter | None]

# These tell nothing of a tensor's values, and give no way to them.
HARMLESS = frozenset(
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
    """Takes the place of a module's `_parameters`, and calls `await_values` before it shows any.

    It is no dict, because code in C would read a dict without asking.
    """

    def __init__(self, parameters: Parameters, await_values: Callable[[], None]) -> None:
        self.parameters = parameters
        self.allows_lookups = False
        """If true, an embedding's forward pass gets the weight, whose class must then guard it."""
        self._await_values = await_values

    def _used(self) -> Parameters:
        self._await_values()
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
    await_rows: Callable[[torch.Tensor, torch.Tensor], None],
    await_all: Callable[[], None],
    is_own_use: Callable[[], bool],
) -> type[nn.Parameter]:
    """Returns a class for guarded parameters, which autograd's graphs still lead to.

    `await_rows` gets a weight and ids. `await_all` must give each parameter its class back.
    """

    class Parameter(nn.Parameter):  # type: ignore[misc]
        @classmethod
        def __torch_function__(
            cls, function: Any, types: Any, arguments: Any = (), options: Any = None
        ) -> Any:
            options = options or {}
            is_lookup = function is torch.nn.functional.embedding and len(arguments) == 2
            if is_lookup and _is_plain_lookup(arguments[0], options.get("max_norm")):
                await_rows(arguments[1], arguments[0])
            elif function not in HARMLESS and not is_own_use():
                await_all()
                return function(*arguments, **options)
            with torch._C.DisableTorchFunctionSubclass():
                return function(*arguments, **options)

    return Parameter
