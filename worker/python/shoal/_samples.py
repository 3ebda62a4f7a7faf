"""What a script says of its samples: each epoch's order, and their lengths."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, SupportsIndex

import torch

from shoal._batch import Batch, seed_generators
from shoal._errors import Refusal

Order = Callable[[int], Sequence[int] | torch.Tensor]

_MAX_LENGTH = 2**16 - 1
# An odd factor gives each epoch of a job another seed.
_EPOCH_FACTOR = 0x9E3779B97F4A7C15


class Lengths(Protocol):
    def __getitem__(self, index: int, /) -> SupportsIndex: ...


class Samples:
    """Turns the batches that the client names into those that the script gets."""

    def __init__(self, count: int, seed: int, order: Order | None, lengths: Lengths | None) -> None:
        self._count = count
        self._seed = seed
        self._order = order
        self._lengths = lengths
        self._order_is_checked = False
        # Batches are loaded ahead, so two epochs may be in use at once.
        self._order_of = functools.lru_cache(maxsize=2)(self._checked_order)

    def batch(self, fields: Mapping[str, Any]) -> Batch:
        """May seed the global generators."""
        if self._order is None:
            return Batch(**fields)
        indices = self._order_of(fields["epoch"])[fields["indices"]].tolist()
        return Batch(**{**fields, "indices": indices})

    def lengths_in(self, batches: Sequence[Mapping[str, Any]]) -> list[int]:
        """Returns the tokens of each sample, within the range that a lease's result can hold."""
        if self._lengths is None:
            return []
        indices = (index for fields in batches for index in self.batch(fields).indices)
        return [min(max(self._length_of(index), 1), _MAX_LENGTH) for index in indices]

    def _length_of(self, index: int) -> int:
        assert self._lengths is not None
        try:
            return operator.index(self._lengths[index])
        except (TypeError, LookupError) as error:
            raise Refusal(f"lengths[{index}] must be a whole number: {error}") from error

    def _call_order(self, epoch: int) -> torch.Tensor:
        assert self._order is not None
        seed_generators((self._seed + (epoch + 1) * _EPOCH_FACTOR) % 2**63)
        return torch.as_tensor(self._order(epoch), device="cpu")

    def _checked_order(self, epoch: int) -> torch.Tensor:
        order = self._call_order(epoch)
        is_permutation = (
            order.shape == (self._count,)
            and not order.is_floating_point()
            and torch.equal(order.sort().values.long(), torch.arange(self._count, device="cpu"))
        )
        if not is_permutation:
            raise Refusal(f"order({epoch}) must give each number below {self._count} once")
        if not self._order_is_checked and not torch.equal(order, self._call_order(epoch)):
            raise Refusal(
                f"order({epoch}) gave two different orders, so workers would repeat some samples "
                "and miss others; seed its generator from the epoch"
            )
        self._order_is_checked = True
        return order
