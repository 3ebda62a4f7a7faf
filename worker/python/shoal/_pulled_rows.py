"""Knows which rows of a dense embedding a lease has pulled, and whether that still pays."""

import torch

from shoal._ranges import Ranges, all_but, ranges_of_rows, within

_MIN_VALUES = 2**22
# Each run of rows costs 8 bytes in a request and in its answer.
_MIN_WIDTH = 16
# A round trip takes about as long as pulling so many values.
_VALUES_PER_ROUND_TRIP = 2**18


class PulledRows:
    """A weight whose chunks from `begin` to `end` are pulled only where they are looked up.

    Attributes:
        pays: False once a lease has used the weight whole, or too much of it.
        is_outdated: Whether some rows are older than the last lease's.
    """

    @staticmethod
    def suits(weight: torch.Tensor) -> bool:
        is_large = weight.dim() == 2 and weight.numel() >= _MIN_VALUES
        return bool(is_large and weight.shape[1] >= _MIN_WIDTH)

    def __init__(self, weight: torch.Tensor, offset: int, chunks: list[tuple[int, int]]) -> None:
        self._rows, self._width = weight.shape
        self._offset = offset
        inside = [c for c in chunks if offset <= c[0] and c[1] <= offset + weight.numel()]
        self.begin, self.end = inside[0][0], inside[-1][1]
        self.pays = True
        self.is_outdated = False
        self.begin_lease()

    def begin_lease(self) -> None:
        self._pulled = torch.empty(0, dtype=torch.int64, device="cpu")
        self._round_trips = 0

    def take_missing(self, ids: torch.Tensor) -> Ranges | None:
        """Returns what a lookup lacks, which the caller must pull, or None if all is better."""
        wanted = ids.long().clamp(0, self._rows - 1).unique()  # The lookup refuses other ids.
        missing = wanted[~torch.isin(wanted, self._pulled, assume_unique=True)]
        self._round_trips += len(missing) > 0
        too_often = self._round_trips * _VALUES_PER_ROUND_TRIP > self.end - self.begin
        if too_often or len(self._pulled) + len(missing) > self._rows // 4:
            return None
        self._pulled = torch.cat([self._pulled, missing])
        return within(ranges_of_rows(missing, self._offset, self._width), self.begin, self.end)

    def rest(self) -> Ranges:
        pulled = ranges_of_rows(self._pulled.sort().values, self._offset, self._width)
        return all_but(pulled, self.begin, self.end)
