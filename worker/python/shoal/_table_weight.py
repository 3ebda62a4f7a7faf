"""The tensor that stands in the place of a table's weight, and has no memory."""

import copy
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from shoal._errors import Refusal
from shoal._lookup import Lookup
from shoal._lookup_function import look_up
from shoal._opaque import OpaqueTensor, map_tensors, uncompiled
from shoal._table import StoredRows, Table, TableSpec

_ATEN = torch.ops.aten
_ALIASES = (_ATEN.detach.default, _ATEN.alias.default)
_CONVERSIONS = frozenset({"_to_copy", "empty_like"})
_READ_NO_VALUES = frozenset(
    {"empty_like", "full_like", "ones_like", "rand_like", "randn_like", "zeros_like"}
    | {"new_empty", "new_empty_strided", "new_full", "new_ones", "new_zeros"}
)


def _is_converting_a_module() -> bool:
    """Whether the caller is `Module.to` or its like, which must move a table without reading it."""
    converting = torch.nn.Module._apply.__code__
    return any(frame.f_code is converting for frame, _ in traceback.walk_stack(sys._getframe()))


class TableWeight(OpaqueTensor):
    """Its dtype and device are those of the table's outputs.

    PyTorch's embedding functions turn into lookups on it, and any other use reads all rows. In a
    job it refuses writes, and so do its views, which are TableWeights with a `snapshot`.
    """

    table: Table
    snapshot: torch.Tensor | None = None

    @classmethod
    def of(cls, table: Table, dtype: torch.dtype, device: torch.device) -> "TableWeight":
        shape = (table.spec.rows or 0, table.spec.width)
        weight: TableWeight = cls.without_memory(shape, dtype=dtype, device=device)
        weight.table = table
        return weight

    def as_parameter(self, requires_grad: bool) -> "TableWeight":
        self._is_param = True  # isinstance(..., torch.nn.Parameter) looks at this flag.
        self.requires_grad_(requires_grad)
        return self

    def _view(self, values: torch.Tensor) -> "TableWeight":
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        view: TableWeight = self.without_memory(
            values.shape, dtype=values.dtype, device=values.device, **layout
        )
        view.table, view.snapshot = self.table, values
        return view

    def _is_writable(self) -> bool:
        """Whether `_read` gives the very rows that later lookups will read."""
        is_as_stored = self.dtype == torch.float32 and self.is_cpu
        return self.table.job is None and self.snapshot is None and is_as_stored

    def _read(self) -> torch.Tensor:
        if self.snapshot is not None:
            return self.snapshot
        table = self.table
        values = table.job.all_rows(table) if table.job else table.all_stored_rows()
        return values.to(self.device, self.dtype)

    def _refuse_write(self) -> Refusal:
        name = self.table.name
        if self.table.job is None:
            return Refusal(
                f"table {name} keeps its rows in fp32 on the CPU, and would lose a write to a "
                "converted copy; write before moving or casting the model, or use load_state_dict"
            )
        return Refusal(
            f"the script or a layer writes into table {name}, and the servers would lose that. "
            "Set its rows before shoal.join. To keep them within bounds, set optimizer.groups: "
            f"[{{match: {name}, clamp: [LOW, HIGH]}}], or change the rows that a lookup returns"
        )

    def _replace_rows(self, values: torch.Tensor) -> None:
        if self.table.job or self.snapshot is not None:
            raise self._refuse_write()
        if self.table.spec.rows is None or values.shape != self.shape:
            raise Refusal(
                f"table {self.table.name} cannot take values of the shape {list(values.shape)}; "
                "give it rows with load_state_dict"
            )
        self.table.store(StoredRows.of(values))

    @classmethod
    @uncompiled
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Sequence[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if handler := _HANDLERS.get(function):
                result = handler(*args, **kwargs)
                if result is not NotImplemented:
                    return result
            return function(*args, **kwargs)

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
        first = args[0] if args and isinstance(args[0], TableWeight) else None
        if first is not None and first.snapshot is None:
            result = first._without_reading(operation, args[1:], kwargs)
            if result is not NotImplemented:
                return result
        for weight in _written(operation, args, kwargs):
            if not weight._is_writable() or torch.Tag.inplace_view in operation.tags:
                raise weight._refuse_write()

        def read(tensor: torch.Tensor) -> torch.Tensor:
            return tensor._read() if isinstance(tensor, TableWeight) else tensor

        result = operation(*map_tensors(read, args), **map_tensors(read, kwargs))
        if first is not None and operation.is_view and not first._is_writable():
            return map_tensors(first._view, result)
        return result

    def _without_reading(
        self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Returns the result of an operation that needs no rows, and else NotImplemented."""
        name = operation.overloadpacket.__name__
        if operation in _ALIASES:
            return self.of(self.table, self.dtype, self.device)
        if name in _CONVERSIONS and _is_converting_a_module():
            dtype, device = kwargs.get("dtype") or self.dtype, kwargs.get("device") or self.device
            return self.of(self.table, dtype, torch.empty(0, device=device).device)
        if name in _READ_NO_VALUES:
            blank = torch.zeros((), dtype=self.dtype, device=self.device).expand(self.shape)
            return operation(blank, *args, **kwargs)
        if name == "copy_" and args[0].shape == self.shape:
            self._replace_rows(args[0].to("cpu", torch.float32, copy=True))
            return self
        return NotImplemented

    def plain(self) -> torch.Tensor:
        values = self._read().detach()
        # A write to the result must not reach the values that the next reader gets.
        return values if self._is_writable() else values.clone()

    def data_ptr(self) -> int:
        self._pointed_to = self.plain()
        return int(self._pointed_to.data_ptr())

    def numpy(self, *, force: bool = False) -> Any:
        array = super().numpy(force=force)
        array.flags.writeable = self._is_writable()
        return array

    def prepare_to_share_memory(self, other: torch.Tensor) -> None:
        if not isinstance(other, TableWeight):
            raise Refusal(
                f"the weight of table {self.table.name} has no memory to share with another "
                "tensor; assign its clone()"
            )

    def share_memory_(self) -> "TableWeight":
        return self

    def __repr__(self) -> str:
        if self.snapshot is not None:
            return repr(self.snapshot)
        rows, width = self.table.spec.rows, self.table.spec.width
        return f"<table {self.table.name}: {rows or 'any ids'} x {width}, {self.dtype}>"

    def __format__(self, specification: str) -> str:
        return repr(self) if self.snapshot is None else format(self.snapshot, specification)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not isinstance(self, torch.nn.Parameter):
            return self.plain().__reduce_ex__(protocol)
        table, stored = self.table, self.table.snapshot()
        if table.replaces_parameter and stored:
            values = stored.values.to(self.device, self.dtype)
            return torch.nn.Parameter, (values, self.requires_grad)
        identity = (table.name, table.seed) if table.is_named or table.seed else None
        return _rebuild, (table.spec, stored, identity, self.dtype, self.device, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if not isinstance(self, torch.nn.Parameter):
            return self._read().clone()
        rebuild, arguments = self.__reduce_ex__(None)
        return rebuild(*copy.deepcopy(arguments))


def _rebuild(
    spec: TableSpec,
    stored: StoredRows | None,
    identity: tuple[str, int] | None,
    dtype: torch.dtype,
    device: torch.device,
    requires_grad: bool,
) -> TableWeight:
    """Pickles name this function and its arguments, so they must not change."""
    table = Table(spec)
    if identity:
        table.identify(*identity)
    if stored:  # The map_location of torch.load may have moved the rows.
        rows = StoredRows.of(stored.values, stored.ids)
        table.store(StoredRows(rows.values, rows.ids, stored.were_generated))
    return TableWeight.of(table, dtype, device).as_parameter(requires_grad)


def _written(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[TableWeight]:
    written: list[torch.Tensor] = []
    for index, argument in enumerate(operation._schema.arguments):
        if argument.alias_info is not None and argument.alias_info.is_write:
            value = args[index] if index < len(args) else kwargs.get(argument.name)
            map_tensors(written.append, value)
    return [tensor for tensor in written if isinstance(tensor, TableWeight)]


def _is_whole(weight: object) -> bool:
    return isinstance(weight, TableWeight) and weight.snapshot is None


def _pads_alike(spec: TableSpec, padding_idx: int | None) -> bool:
    if padding_idx is not None and padding_idx < 0 and spec.rows is not None:
        padding_idx += spec.rows
    return padding_idx == spec.padding_id


def _embedding(
    ids: torch.Tensor,
    weight: TableWeight,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    scale_grad_by_freq: bool = False,
    **others: object,
) -> Any:
    if not _is_whole(weight) or max_norm is not None or scale_grad_by_freq:
        return NotImplemented
    if padding_idx is not None and not _pads_alike(weight.table.spec, padding_idx):
        return NotImplemented
    return look_up(Lookup(weight.table, ids), weight)


def _embedding_bag(
    ids: torch.Tensor,
    weight: TableWeight,
    offsets: torch.Tensor | None = None,
    max_norm: float | None = None,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    per_sample_weights: torch.Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    **others: object,
) -> Any:
    is_plain = max_norm is None and not scale_grad_by_freq and mode in ("sum", "mean")
    if not _is_whole(weight) or not is_plain or not _pads_alike(weight.table.spec, padding_idx):
        return NotImplemented
    lookup = Lookup(weight.table, ids)
    lookup.into_bags(offsets, mode, per_sample_weights, include_last_offset)
    return look_up(lookup, weight, per_sample_weights)


def _index(weight: TableWeight, ids: Any) -> Any:
    are_ids = isinstance(ids, torch.Tensor) and ids.dtype in (torch.int64, torch.int32)
    if not _is_whole(weight) or not are_ids or ids.dim() == 0:
        return NotImplemented
    if rows := weight.table.spec.rows:
        ids = torch.where((ids < 0) & (ids >= -rows), ids.long() + rows, ids)
    return _embedding(ids, weight)


def _index_select(*args: Any, **kwargs: Any) -> Any:
    if kwargs or args[1] != 0:
        return NotImplemented
    return _embedding(args[2].reshape(-1), args[0])


def _assign_data(weight: TableWeight, values: torch.Tensor) -> Any:
    if _is_whole(weight) and _is_whole(values) and values.table is weight.table:
        return NotImplemented
    weight._replace_rows(values)
    return None


_HANDLERS: dict[object, Callable[..., Any]] = {
    functional.embedding: _embedding,
    functional.embedding_bag: _embedding_bag,
    torch.Tensor.__getitem__: _index,
    torch.Tensor.index_select: _index_select,
    torch.index_select: _index_select,
    torch.Tensor.data.__set__: _assign_data,
}
