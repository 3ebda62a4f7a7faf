"""Finds the samples' numbers of tokens, where that needs no real loading."""

from collections.abc import Mapping, Sized
from typing import Any

from torch.utils.data import DataLoader
from transformers.trainer_pt_utils import LengthGroupedSampler

from shoal._samples import Lengths

_COLUMN = "input_ids"


class _RowLengths:
    def __init__(self, rows: Any) -> None:
        self._rows = rows

    def __getitem__(self, index: int) -> int:
        return len(self._rows[index][_COLUMN])


def lengths_of(loader: DataLoader) -> Lengths | None:
    sampler, rows = getattr(loader.batch_sampler, "sampler", None), loader.dataset
    if isinstance(sampler, LengthGroupedSampler):
        return [int(length) for length in sampler.lengths]
    # A data set of the library `datasets` only reads its rows, unless it has a transform.
    if _COLUMN in getattr(rows, "column_names", ()) and hasattr(rows, "select_columns"):
        if rows.format["type"] == "custom":
            return None
        rows = rows.select_columns([_COLUMN]).with_format("numpy")
    elif not isinstance(rows, list):
        return None
    has_tokens = isinstance(rows[0], Mapping) and isinstance(rows[0].get(_COLUMN), Sized)
    return _RowLengths(rows) if has_tokens else None
