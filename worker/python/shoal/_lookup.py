"""One call of an embedding: its arguments, checked and in the form that the client reads."""

import functools
from typing import Any

import torch

from shoal._pending import settled
from shoal._table import Table

_ID_TYPES = (torch.int64, torch.int32)


def _copy_of_ids(table: Table, ids: object, what: str) -> torch.Tensor:
    """Returns a copy, because the script may overwrite its own before the client reads them."""
    if not isinstance(ids, torch.Tensor) or ids.dtype not in _ID_TYPES:
        found = ids.dtype if isinstance(ids, torch.Tensor) else type(ids).__name__
        raise TypeError(f"table {table.name}: {what} must be int64 or int32, not {found}")
    return ids.to(dtype=torch.int64, copy=True, memory_format=torch.contiguous_format)


@functools.lru_cache(maxsize=64)
def _even_offsets(bags: int, length: int) -> torch.Tensor:
    return torch.arange(bags, device="cpu") * length


class Lookup:
    """Without `offsets` each id gives a row. With them, each bag of ids does.

    Attributes:
        results: The number of rows that the lookup gives.
        shape: The shape of its output.
        handle: The client's number for it, which is good until the end of its `batch`.
    """

    offsets: torch.Tensor | None = None
    weights: torch.Tensor | None = None
    weights_device: torch.device | None = None
    mean = False
    end: torch.Tensor | None = None
    """The last offset of include_last_offset, until `request` has cut the ids there."""
    batch: object = None
    handle: int | None = None

    def __init__(self, table: Table, ids: object) -> None:
        self.table = table
        self.ids = _copy_of_ids(table, ids, "ids")
        self.count = self.results = self.ids.numel()
        self.shape = (*self.ids.shape, table.spec.width)

    def into_bags(
        self,
        offsets: torch.Tensor | None,
        mode: str,
        weights: torch.Tensor | None,
        include_last_offset: bool,
    ) -> "Lookup":
        """Takes the arguments of PyTorch's embedding_bag, and returns the lookup itself."""
        name, shape = self.table.name, self.shape[:-1]
        if len(shape) == 2 and offsets is None:
            self.offsets = _even_offsets(*shape)
        elif len(shape) == 1 and offsets is not None:
            self.offsets = _copy_of_ids(self.table, offsets, "offsets")
            if self.offsets.dim() != 1 or len(self.offsets) < include_last_offset:
                raise ValueError(f"table {name}: offsets must be 1-D, and hold the last offset")
            if include_last_offset:
                self.offsets, self.end = self.offsets[:-1], self.offsets[-1]
        else:
            raise ValueError(
                f"table {name}: bags are 2-D ids without offsets, or 1-D ids with offsets; these "
                f"ids have the shape {list(shape)}, {'without' if offsets is None else 'with'} them"
            )
        if weights is not None:
            if mode != "sum" or weights.shape != shape or not weights.is_floating_point():
                raise ValueError(
                    f"table {name}: per_sample_weights need mode='sum', and must be floating-point "
                    f"numbers in the shape of the ids, {list(shape)}"
                )
            self.weights = settled(weights).detach().to(torch.float32, copy=True).contiguous()
            self.weights_device = weights.device
        self.mean = mode == "mean"
        self.results = self.offsets.shape[0]
        self.shape = (self.results, self.table.spec.width)
        if self.results == 0:  # The client would take the address 0 for no offsets.
            self.count = 0
        return self

    def request(self, index: int) -> dict[str, Any]:
        """Returns the binding's form, for the table with that index. It awaits a GPU."""
        self.ids = self.ids.cpu()
        offsets = weights = bags = 0
        if self.offsets is not None:
            self.offsets = self.offsets.cpu()
            offsets, bags = self.offsets.data_ptr(), self.results
        if self.weights is not None:
            self.weights = self.weights.cpu()
            weights = self.weights.data_ptr()
        if self.end is not None:
            end, self.end = int(self.end), None
            if not 0 <= end <= self.ids.numel():
                raise ValueError(
                    f"table {self.table.name}: the last offset is {end}, and there are "
                    f"{self.ids.numel()} ids"
                )
            self.count = min(self.count, end)
        return {
            "table": index,
            "ids": self.ids.data_ptr(),
            "count": self.count,
            "offsets": offsets,
            "bags": bags,
            "mean": self.mean,
            "weights": weights,
        }

    def _spread(self, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the places of the ids that are no padding, and each one's part of `gradient`."""
        ids, padding_id = self.ids.view(-1)[: self.count], self.table.spec.padding_id
        places = torch.arange(self.count, device="cpu")
        if padding_id is not None:
            places = places[ids != padding_id]
        gradient = gradient.to("cpu", torch.float32).reshape(self.results, self.table.spec.width)
        if self.offsets is None:
            return places, gradient[places]
        bags = torch.searchsorted(self.offsets, places, right=True) - 1
        if self.mean:
            return places, gradient[bags] / bags.bincount()[bags].unsqueeze(1)
        return places, gradient[bags]

    def sparse_gradient(self, gradient: torch.Tensor) -> torch.Tensor:
        """The gradient of the table's weight as PyTorch has it, given that of the output.

        A table of any ids has a weight without rows, so its gradient is empty.
        """
        places, values = self._spread(gradient)
        if self.weights is not None:
            values = values * self.weights.view(-1, 1)[places]
        if self.table.spec.rows is None:
            places, values = places[:0], values[:0]
        shape = (self.table.spec.rows or 0, self.table.spec.width)
        ids = self.ids.view(1, -1)[:, places]
        return torch.sparse_coo_tensor(ids, values, shape, device="cpu", check_invariants=False)

    def weights_gradient(self, gradient: torch.Tensor) -> torch.Tensor:
        """The gradient of the per-sample weights, for which the rows are read again."""
        places, values = self._spread(gradient)
        table, rows = self.table, Lookup(self.table, self.ids.view(-1)[places])
        found = table.job.read(rows) if table.job else table.read_stored(rows)
        result = torch.zeros(self.ids.numel(), dtype=torch.float32, device="cpu")
        return result.index_put((places,), (values * found).sum(1)).view(self.ids.shape)
