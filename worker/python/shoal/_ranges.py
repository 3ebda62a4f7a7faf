"""Ranges of the flat space, as a tensor with a row for each: its beginning and its end."""

import itertools
from typing import TypeAlias

import torch

from shoal._tensors import Slot

Ranges: TypeAlias = torch.Tensor


def offsets_of(slots: list[Slot]) -> list[int]:
    """Returns where each slot begins, and then where the last one ends."""
    return [0, *itertools.accumulate(slot.tensor.numel() for slot in slots)]


def as_ranges(pairs: list[tuple[int, int]]) -> Ranges:
    return torch.tensor(pairs, dtype=torch.int64, device="cpu").view(-1, 2)


def ranges_of_rows(rows: torch.Tensor, offset: int, width: int) -> Ranges:
    """Returns the runs of `rows`, which rise, in a matrix that begins at `offset`."""
    if len(rows) == 0:
        return as_ranges([])
    gaps = (rows.diff() > 1).nonzero().view(-1)
    firsts, lasts = torch.cat([rows[:1], rows[gaps + 1]]), torch.cat([rows[gaps], rows[-1:]])
    return offset + width * torch.stack([firsts, lasts + 1], 1)


def within(ranges: Ranges, begin: int, end: int) -> Ranges:
    cut = ranges.clamp(begin, end)
    return cut[cut[:, 0] < cut[:, 1]]


def all_but(ranges: Ranges, begin: int, end: int) -> Ranges:
    """Returns what rising `ranges` leave free from `begin` to `end`."""
    edges = as_ranges([(begin, end)])[0]
    return within(torch.cat([edges[:1], ranges.reshape(-1), edges[1:]]).view(-1, 2), begin, end)


def for_client(ranges: Ranges) -> dict[str, int]:
    """The caller must keep `ranges` until the client's call has returned."""
    assert ranges.is_contiguous()
    return {"address": ranges.data_ptr(), "count": len(ranges)}
