"""What the tensors that may have no memory share: pending results, and the weights of tables."""

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def uncompiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keeps torch.compile out of `function`, without the second that it takes to import."""

    def call_beside_compiler(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        # The compiler would else compile `call` anew for each kind of its arguments.
        torch._dynamo.eval_frame.skip_code(call.__code__)
        return function(*args, **kwargs)

    disabled = torch._disable_dynamo(call_beside_compiler)

    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        chosen: Callable[Arguments, Result] = function
        if "torch._dynamo" in sys.modules:
            chosen = disabled
        return chosen(*args, **kwargs)

    return functools.wraps(function)(call)


def map_tensors(change: Callable[[Any], Any], value: Any) -> Any:
    """Applies `change` to each tensor among an operation's arguments or results."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)([map_tensors(change, item) for item in value])
    if type(value) is dict:
        return {key: map_tensors(change, item) for key, item in value.items()}
    return value


@functools.cache
def _watch_assignments_to_data() -> object:
    """Makes `a.data = b` call `prepare_to_share_memory`. The result must be kept alive.

    That assignment would give `a` the missing memory of `b`, unseen by `__torch_dispatch__`. Its
    one dispatched call is this check, and the key is that of tensors with a `__torch_dispatch__`.
    """
    check = torch.ops.aten._has_compatible_shallow_copy_type.default

    def prepare_and_check(target: torch.Tensor, source: torch.Tensor) -> Any:
        for tensor, other in ((target, source), (source, target)):
            if isinstance(tensor, OpaqueTensor):
                tensor.prepare_to_share_memory(other)
        with torch._C.DisableTorchFunction():
            return check.decompose(target, source)

    library = torch.library.Library("aten", "IMPL")
    library.impl(check, prepare_and_check, "PythonTLSSnapshot")
    return library


class OpaqueTensor(torch.Tensor):  # type: ignore[misc]
    """Sends through `plain` the methods that would read a tensor's memory without a dispatch."""

    @classmethod
    def without_memory(cls, shape: Sequence[int], **layout: object) -> Any:
        _watch_assignments_to_data()
        tensor = torch.Tensor._make_wrapper_subclass(cls, shape, **layout)
        # An extension in C++ that asks for the memory then gets an error, not a null pointer.
        torch._C._set_throw_on_mutable_data_ptr(tensor)
        return tensor

    def plain(self) -> torch.Tensor:
        """Returns an ordinary tensor with the values."""
        raise NotImplementedError

    def prepare_to_share_memory(self, other: torch.Tensor) -> None:
        raise NotImplementedError

    def tolist(self) -> Any:
        return self.plain().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.plain().numpy(force=force)

    def data_ptr(self) -> int:
        return int(self.plain().data_ptr())

    def untyped_storage(self) -> Any:
        return self.plain().untyped_storage()

    def as_subclass(self, cls: type) -> Any:
        return self.plain().as_subclass(cls)

    def __dlpack__(self, **options: object) -> Any:
        return self.plain().__dlpack__(**options)

    def __repr__(self) -> str:
        return repr(self.plain())

    def __format__(self, specification: str) -> str:
        return format(self.plain(), specification)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.plain().detach().requires_grad_(self.requires_grad).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.plain().detach(), memo).requires_grad_(self.requires_grad)
