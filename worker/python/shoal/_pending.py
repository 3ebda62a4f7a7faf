"""Tensors whose values come later, so that the lookups of many tables share one round trip.

Only the values are late: autograd records each operation when the script makes it. A pending tensor
has no memory until it is filled, and PyTorch shows each of its operations to `__torch_dispatch__`.
There a cheap one is put off too, and any other first fills all that is pending.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import torch

from shoal._errors import Error
from shoal._opaque import OpaqueTensor, map_tensors, uncompiled

Request = TypeVar("Request")
Layout = tuple[Sequence[int], Sequence[int], int, torch.dtype, torch.device]
"""A tensor's shape, strides, offset in its storage, dtype and device."""

# After so many operations in a row, the script is no longer preparing for another lookup.
_MAX_PUT_OFF_IN_A_ROW = 12
# An operation's other tensors are copied, since the script may overwrite them.
_MAX_COPIED_VALUES = 2**20
_MAX_PENDING_VALUES = 2**24
_MAX_KNOWN_LAYOUTS = 1024

_VIEWS = {"_reshape_alias", "_unsafe_view", "alias", "detach", "expand", "permute", "select"}
_VIEWS |= {"slice", "squeeze", "t", "transpose", "unsqueeze", "view"}
_REDUCTIONS = {"amax", "linalg_vector_norm", "mean", "sum"}
_CHEAP = _VIEWS | _REDUCTIONS | {"_to_copy", "addmm", "bmm", "clone", "masked_fill", "mm"}
_READ_NO_VALUES = frozenset({"empty_like", "new_empty", "new_ones", "new_zeros", "zeros_like"})
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
    """Runs kernels as they are, whichever of autograd, autocast and other modes are on."""
    with (
        torch._C._DisableTorchDispatch(),
        torch._C.DisableTorchFunction(),
        torch._C._AutoDispatchBelowADInplaceOrView(),
        torch._C._DisableAutocast(),
    ):
        yield


@functools.cache
def _is_composite(operation: Any) -> bool:
    """Whether it only calls other operations. Only inference mode lets such a one through whole."""
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operation.name())
    return bool(has_kernel(_COMPOSITE) and not has_kernel(torch._C.DispatchKey.CPU))


@functools.cache
def _can_be_put_off(operation: Any) -> bool:
    schema, tags = operation._schema, operation.tags
    is_cheap = operation.overloadpacket.__name__ in _CHEAP or torch.Tag.pointwise in tags
    gives_one_tensor = [str(result.type) for result in schema.returns] == ["Tensor"]
    is_pure = not schema.is_mutable and torch.Tag.nondeterministic_seeded not in tags
    return is_cheap and gives_one_tensor and is_pure and operation.namespace == "aten"


def _layout(tensor: torch.Tensor) -> Layout:
    return tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype, tensor.device


def _stand_in(tensor: torch.Tensor) -> torch.Tensor:
    """Returns ones in the layout of a pending tensor, and any other tensor itself."""
    if not isinstance(tensor, PendingTensor):
        return tensor
    shape, strides, offset, dtype, device = _layout(tensor)
    size = offset + 1 + sum(max(n - 1, 0) * step for n, step in zip(shape, strides, strict=True))
    return torch.ones(size, dtype=dtype, device=device).as_strided(shape, strides, offset)


def _signature(value: object) -> object:
    """Returns what decides the layout of a result."""
    if isinstance(value, torch.Tensor):
        return _layout(value)
    if isinstance(value, list | tuple):
        return tuple(map(_signature, value))
    return float if type(value) is float else (type(value), value)


class _CannotCopy(Exception):
    """An argument is too large to be copied, or is no plain tensor."""


def _kept_argument(tensor: torch.Tensor) -> torch.Tensor:
    # A write to an unfilled tensor fills the backlog first. One to a filled tensor does not.
    if type(tensor) is PendingTensor and tensor._backlog:
        return tensor
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter, PendingTensor)
    is_plain = is_plain and not tensor.is_nested
    if not is_plain or tensor.layout != torch.strided or tensor.numel() > _MAX_COPIED_VALUES:
        raise _CannotCopy
    return tensor.clone()


_known_layouts: dict[object, Layout | None] = {}


def _result_layout(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Layout | None:
    """Tries the operation once on stand-ins, which unlike meta tensors give the true strides."""
    key = (operation, _signature(args), _signature(tuple(kwargs.items())) if kwargs else ())
    if key not in _known_layouts:
        if len(_known_layouts) >= _MAX_KNOWN_LAYOUTS:
            _known_layouts.clear()
        with _unobserved():
            result = operation(*map_tensors(_stand_in, args), **map_tensors(_stand_in, kwargs))
        # Some of PyTorch's functions read integer arguments without a dispatch.
        fits = result.is_floating_point() and result.layout == torch.strided
        _known_layouts[key] = _layout(result) if fits else None
    return _known_layouts[key]


class PendingTensor(OpaqueTensor):
    """Once it is filled, it has memory like any tensor, and its operations give plain tensors."""

    _backlog: "Backlog[Any] | None"
    """What will fill the tensor. It is None once that is over."""
    _failure: str | None = None

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    @uncompiled
    def __torch_dispatch__(
        cls,
        operation: Any,
        types: Sequence[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        unfilled = _unfilled((*args, *kwargs.values()))
        if unfilled:
            result = _without_values(unfilled, operation, args, kwargs)
            if result is not NotImplemented:
                return result
            for tensor in unfilled:
                tensor.fill()
        if len(types) > 1:  # Another subclass must see the operation too.
            return operation(*map_tensors(_plain_alias, args), **map_tensors(_plain_alias, kwargs))
        with torch._C._DisableTorchDispatch():
            return operation(*args, **kwargs)

    def fill(self) -> None:
        if self._backlog:
            self._backlog.fill()
        if self._failure:
            raise Error(f"this tensor has no values, since its lookup failed: {self._failure}")

    def plain(self) -> torch.Tensor:
        self.fill()
        return self.view_as(self)

    def prepare_to_share_memory(self, other: torch.Tensor) -> None:
        self.fill()


def _unfilled(values: Sequence[object]) -> list[PendingTensor]:
    found = []
    for value in values:
        if type(value) is PendingTensor:
            if value._backlog or value._failure:
                found.append(value)
        elif type(value) in (list, tuple):
            found += _unfilled(value)  # type: ignore[arg-type]
    return found


def _without_values(
    unfilled: list[PendingTensor], operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Returns an operation's result if it needs no values yet, and else NotImplemented."""
    backlog = unfilled[0]._backlog
    if backlog is None or any(tensor._backlog is not backlog for tensor in unfilled):
        return NotImplemented
    if _is_composite(operation):
        return operation._op_dk(_COMPOSITE, *args, **kwargs)
    if _can_be_put_off(operation):
        return backlog.put_off(operation, args, kwargs)
    if (
        operation.overloadpacket.__name__ in _READ_NO_VALUES
    ):  # Dropout draws its mask into such a tensor.
        shape, strides, _, dtype, device = _layout(args[0])
        blank = torch.empty_strided(shape, strides, dtype=dtype, device=device)
        return operation(blank, *args[1:], **kwargs)
    return NotImplemented


def _plain_alias(tensor: torch.Tensor) -> torch.Tensor:
    if type(tensor) is not PendingTensor:
        return tensor
    with torch._C._DisableTorchDispatch():
        return torch.ops.aten.alias(tensor)


def settled(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the tensor with its values, so that operations on it give plain tensors."""
    if type(tensor) is PendingTensor:
        tensor.fill()
    return tensor


class Backlog(Generic[Request]):
    """The lookups and operations that are put off. `read` gives the results of all lookups."""

    def __init__(self, read: Callable[[list[Request]], list[torch.Tensor]]) -> None:
        self.lock = threading.RLock()
        self._read = read
        self._requests: list[Request] = []
        self._outputs: list[PendingTensor] = []
        self._operations: list[tuple[PendingTensor, Any, Any, Any]] = []
        self._values = self._put_off_in_a_row = 0

    def add(
        self, request: Request, shape: Sequence[int], dtype: torch.dtype, device: torch.device
    ) -> torch.Tensor:
        with self.lock:
            if self._values > _MAX_PENDING_VALUES:
                self.fill()
            output: PendingTensor = PendingTensor.without_memory(shape, dtype=dtype, device=device)
            output._backlog = self
            self._requests.append(request)
            self._outputs.append(output)
            self._values += output.numel()
            self._put_off_in_a_row = 0
            return output

    def put_off(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Returns a pending result, or NotImplemented."""
        with self.lock:
            # Another thread may have filled the arguments meanwhile.
            if not self._outputs or self._put_off_in_a_row >= _MAX_PUT_OFF_IN_A_ROW:
                return NotImplemented
            try:
                kept = map_tensors(_kept_argument, args), map_tensors(_kept_argument, kwargs)
            except _CannotCopy:
                return NotImplemented
            if (layout := _result_layout(operation, *kept)) is None:
                return NotImplemented
            shape, strides, offset, dtype, device = layout
            output = PendingTensor.without_memory(
                shape, strides=strides, storage_offset=offset, dtype=dtype, device=device
            )
            output._backlog = self
            self._operations.append((output, operation, *kept))
            self._put_off_in_a_row += 1
            return output

    @uncompiled
    def fill(self) -> None:
        with self.lock:
            if not self._outputs:
                return
            try:
                with _unobserved():
                    for output, rows in zip(self._outputs, self._read(self._requests), strict=True):
                        if output.dtype != torch.float32 or not output.is_cpu:
                            rows = rows.to(output.device, output.dtype)
                        output.set_(rows)
                    for output, operation, args, kwargs in self._operations:
                        output.set_(operation(*args, **kwargs))
            except BaseException as error:
                self.abandon(str(error) or type(error).__name__)
                raise
            self.abandon(None)

    def abandon(self, failure: str | None) -> None:
        """Empties the backlog. With a `failure`, any later use of its tensors raises that."""
        with self.lock:
            for output in self._outputs + [operation[0] for operation in self._operations]:
                output._failure, output._backlog = failure, None
            self._requests, self._outputs, self._operations, self._values = [], [], [], 0
