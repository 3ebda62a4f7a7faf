"""Tells from a trial how a script updates a buffer.

The micro-batches of a step all start from the step's buffers, where PyTorch would run them one
after another. A trial runs a second micro-batch twice: from the step's values, and from values
that lie where the first one moved them. What becomes of that move shows the kind of update.
"""

import dataclasses
import enum

import torch

# A move is enlarged to this share of the buffer's values, so that a slow average shows.
_MIN_MOVE = 2**-3
_MAX_VALUES_JUDGED = 2**16
# A moving average may have this share of exceptions, such as a codebook's restarted entries.
_EXCEPTIONS = 0.1


class Kind(enum.Enum):
    UNCLEAR = enum.auto()
    """Both micro-batches wrote the same, or nothing showed. A later trial may tell more."""
    AVERAGE = enum.auto()
    """The second micro-batch kept a part of the first one's move."""
    STEP_COUNTER = enum.auto()
    """Each micro-batch added 1, as batch norm does to count the updates of its averages."""
    TOTAL = enum.auto()
    """The second micro-batch added its own change to the whole of the first one's."""
    ORDERED = enum.auto()
    """One micro-batch alone decided a value, as in a table, a queue or a running minimum."""


def moved_start(before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
    """Returns the values from which the second micro-batch starts in the trial."""
    if not before.is_floating_point():
        return after
    move = (after.double() - before.double()).nan_to_num(0, 0, 0)
    wanted = _MIN_MOVE * float(before.where(move != 0, 0).abs().max())
    largest = float(move.abs().max())
    if not 0 < largest < wanted:
        return after
    return (before + move * (wanted / largest)).to(before.dtype)


@dataclasses.dataclass(frozen=True)
class Trial:
    """The values that one buffer had in a trial."""

    before: torch.Tensor
    """The step's values."""
    first: torch.Tensor
    """What the first micro-batch made of `before`."""
    second: torch.Tensor
    """What the second micro-batch made of `before`."""
    start: torch.Tensor
    """The `moved_start` of `before` and `first`."""
    chained: torch.Tensor
    """What the second micro-batch made of `start`."""

    def kind(self) -> Kind:
        is_integer = not self.before.is_floating_point()
        narrow = not is_integer and self.before.dtype.itemsize < 4
        indices = self._informative_indices(is_integer, narrow)
        values = torch.stack(
            [
                tensor.reshape(-1)[indices].double()
                for tensor in (self.before, self.first, self.second, self.start, self.chained)
            ]
        )
        values = values[:, values.isfinite().all(0)]
        if values.numel() == 0:
            return Kind.UNCLEAR
        before, first, second, start, chained = values
        rounding = 0 if is_integer else 4 * torch.finfo(torch.float32).eps * values.abs().amax(0)

        left_alone = chained == start
        decided_by_one = left_alone | (chained == second)
        agreed = decided_by_one & ((second - first).abs() <= rounding)
        kept = ((chained - second) - (start - before)).abs() <= rounding
        added = kept & ~decided_by_one
        if agreed.all():
            return Kind.UNCLEAR
        exceptions = 0 if is_integer else _EXCEPTIONS
        if added.any() and not narrow and (~kept).double().mean() <= exceptions:
            by_one = (first - before == 1) & (second - before == 1)
            counts_steps = by_one.all() and len(by_one) == self.before.numel()
            return Kind.STEP_COUNTER if counts_steps else Kind.TOTAL
        if is_integer or (decided_by_one & ~agreed).double().mean() > exceptions:
            return Kind.ORDERED
        return Kind.AVERAGE

    def _informative_indices(self, is_integer: bool, narrow: bool) -> torch.Tensor:
        """Returns the indices where the move is so large that rounding cannot hide it."""
        # In 16 bits, rounding alone can make an average stand still.
        before, moved = self.before.float(), (self.first if narrow else self.start).float()
        share = 0 if is_integer else 2**-2 if narrow else 2**-5
        informative = (moved - before).abs() > share * torch.maximum(before.abs(), moved.abs())
        indices = informative.reshape(-1).nonzero().flatten()
        return indices[:: 1 + len(indices) // _MAX_VALUES_JUDGED]
