"""The modules whose rows live on the servers."""

import operator
from typing import Any

import torch
from torch.nn import functional

from shoal._errors import Refusal
from shoal._table import MAX_ROWS, MAX_WIDTH, StoredRows, Table, TableSpec, name_of_ids
from shoal._table_weight import TableWeight

_MAX_INIT_STD = 1e9
_MAX_MIN_COUNT = 2**24
_MAX_EXPIRY = 2**31 - 1


def _within(name: str, value: int, least: int, most: int) -> int:
    value = operator.index(value)
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}")
    return value


def _checked_spec(
    rows: int | None,
    width: int,
    padding_id: int | None,
    init_std: float,
    min_count: int,
    expire_after_steps: int | None,
) -> TableSpec:
    if rows is not None:
        rows = _within("num_embeddings", rows, 1, MAX_ROWS)
        if min_count != 1 or expire_after_steps is not None:
            raise ValueError("min_count and expire_after_steps need num_embeddings=None")
    if padding_id is not None and rows is None:
        padding_id = _within("padding_idx", padding_id, -(2**63), 2**63 - 1)
    elif padding_id is not None and rows is not None:
        padding_id = _within("padding_idx", padding_id, -rows, rows - 1) % rows
    if not 0 <= init_std <= _MAX_INIT_STD:
        raise ValueError(f"init_std must be from 0 to {_MAX_INIT_STD:g}, not {init_std}")
    if expire_after_steps is not None:
        expire_after_steps = _within("expire_after_steps", expire_after_steps, 1, _MAX_EXPIRY)
    return TableSpec(
        rows,
        _within("embedding_dim", width, 1, MAX_WIDTH),
        float(init_std),
        padding_id,
        _within("min_count", min_count, 1, _MAX_MIN_COUNT),
        expire_after_steps or 0,
    )


def _fault_of_rows(spec: TableSpec, values: object, ids: Any) -> str | None:
    if not isinstance(values, torch.Tensor) or not values.is_floating_point() or values.is_meta:
        return "its weight is not a tensor of floating-point values"
    if spec.rows is None:
        if not isinstance(ids, torch.Tensor) or ids.dtype != torch.int64 or ids.dim() != 1:
            return "its ids are not a 1-D tensor of int64"
        if not bool((ids[1:] > ids[:-1]).all()):
            return "its ids do not rise"
    shape = [len(ids) if spec.rows is None else spec.rows, spec.width]
    if list(values.shape) != shape:
        return f"its weight has the shape {list(values.shape)} rather than {shape}"
    return None


class _TableModule(torch.nn.Module):  # type: ignore[misc]
    weight: TableWeight

    def __init__(self, spec: TableSpec) -> None:
        super().__init__()
        device = torch.empty(0).device
        # A table needs no memory, so it has no reason to stay on the meta device.
        device = torch.device("cpu") if device.type == "meta" else device
        weight = TableWeight.of(Table(spec), torch.get_default_dtype(), device)
        self.weight = weight.as_parameter(requires_grad=True)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight" and not isinstance(value, TableWeight):
            raise TypeError(
                "a table's weight can only be replaced by that of another table; to give it rows, "
                "use load_state_dict({'weight': rows})"
            )
        super().__setattr__(name, value)

    @property
    def num_embeddings(self) -> int | None:
        return self.weight.table.spec.rows

    @property
    def embedding_dim(self) -> int:
        return self.weight.table.spec.width

    @property
    def padding_idx(self) -> int | None:
        return self.weight.table.spec.padding_id

    @property
    def seed(self) -> int:
        """With the table's name, it decides the initial rows. `shoal.join` sets it to the job's."""
        return self.weight.table.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        table = self.weight.table
        if table.job:
            raise Refusal(f"table {table.name} is in a job, whose config sets the seed")
        is_named = table.is_named
        table.identify(table.name, _within("seed", seed, -(2**63), 2**63 - 1))
        table.is_named = is_named

    def extra_repr(self) -> str:
        spec = self.weight.table.spec
        options = {
            "mode": getattr(self, "mode", None),
            "padding_idx": spec.padding_id,
            "min_count": spec.min_count if spec.min_count > 1 else None,
            "expire_after_steps": spec.expire_after_steps or None,
        }
        named = [f"{name}={value!r}" for name, value in options.items() if value is not None]
        return ", ".join([str(spec.rows), str(spec.width), *named])

    def _save_to_state_dict(self, entries: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Gives the rows that this process has, and else stand-ins that read them on demand."""
        super()._save_to_state_dict(entries, prefix, keep_vars)
        name, table = prefix + "weight", self.weight.table
        is_here = table.job is None and table.absence is None
        stored = table.stored
        if table.spec.rows is None and is_here and stored is None:
            no_rows = torch.empty((0, table.spec.width), device="cpu")
            stored = StoredRows.of(no_rows, torch.empty(0, device="cpu"))
        if is_here and stored and not keep_vars:
            entries[name] = stored.values.detach()
        if table.spec.rows is None:
            unread = TableWeight.of(table, torch.int64, torch.device("cpu"))
            entries[name_of_ids(name)] = stored.ids if is_here and stored else unread

    def _load_from_state_dict(
        self,
        entries: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        """Keeps the given tensors as the table's rows, rather than a copy."""
        name, table = prefix + "weight", self.weight.table
        keys = [name] if table.spec.rows else [name, name_of_ids(name)]
        others = {key: value for key, value in entries.items() if key not in keys}
        absent: list[str] = []
        super()._load_from_state_dict(others, prefix, metadata, strict, absent, unexpected, errors)
        missing += [key for key in absent if key != name]
        missing += [key for key in keys if key not in entries]
        if not any(key in entries for key in keys):
            return
        if table.job:
            raise Refusal(f"table {table.name} is in a job; load its rows before shoal.join")
        values, ids = entries.get(name), None if table.spec.rows else entries.get(keys[-1])
        if isinstance(values, TableWeight) and values.table.spec == table.spec:
            source = values.table
            if source.job is None and source.absence is None and source.stored is None:
                table.store(None)
                return
        if isinstance(values, TableWeight):
            values = values.plain()
        if fault := _fault_of_rows(table.spec, values, ids):
            errors.append(f"table {name} cannot be loaded: {fault}")
            return
        table.store(StoredRows.of(values, ids))
        if not table.is_named:
            table.identify(name, table.seed)


class Embedding(_TableModule):
    """Is called as `torch.nn.Embedding` is, and keeps its rows on the servers.

    Args:
        num_embeddings: Ids are below this. With None, any int64 is an id.
        embedding_dim: The number of values in a row.
        padding_idx: An id whose row starts as zeros and gets no gradient.
        init_std: The standard deviation of the normal values with which a row starts.
        min_count: With any ids, an id gets its own row once it has been trained on this often.
        expire_after_steps: With any ids, a row is forgotten after so many steps without a gradient.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        padding_idx: int | None = None,
        init_std: float = 0.01,
        *,
        min_count: int = 1,
        expire_after_steps: int | None = None,
    ) -> None:
        admission = min_count, expire_after_steps
        spec = _checked_spec(num_embeddings, embedding_dim, padding_idx, init_std, *admission)
        super().__init__(spec)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return functional.embedding(input, self.weight)


class EmbeddingBag(_TableModule):
    """Is called as `torch.nn.EmbeddingBag` is, and keeps its rows on the servers.

    `mode` is "sum" or "mean". With `include_last_offset`, the offsets end with the number of ids.
    The other arguments are those of `Embedding`.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        mode: str = "mean",
        padding_idx: int | None = None,
        init_std: float = 0.01,
        *,
        include_last_offset: bool = False,
        min_count: int = 1,
        expire_after_steps: int | None = None,
    ) -> None:
        if mode not in ("sum", "mean"):
            raise ValueError(f"mode must be 'sum' or 'mean', not {mode!r}")
        admission = min_count, expire_after_steps
        spec = _checked_spec(num_embeddings, embedding_dim, padding_idx, init_std, *admission)
        super().__init__(spec)
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        weight, include_last_offset = self.weight, self.include_last_offset
        if getattr(input, "is_nested", False):  # PyTorch's code for these would read all rows.
            input, offsets, include_last_offset = input.values(), input.offsets(), True
            per_sample_weights = None if per_sample_weights is None else per_sample_weights.values()
        return functional.embedding_bag(
            input,
            weight,
            offsets,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=include_last_offset,
            padding_idx=weight.table.spec.padding_id,
        )
