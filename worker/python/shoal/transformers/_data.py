"""Reaches any batch of a DataLoader without iterating over those before it."""

import itertools
import random
from typing import Any

import numpy as np
import torch
from accelerate.data_loader import SeedableRandomSampler
from torch.utils.data import DataLoader, IterableDataset, SequentialSampler
from transformers.trainer_utils import has_length

from shoal._errors import Refusal


def takes_indices(loader: DataLoader) -> bool:
    dataset = getattr(loader, "dataset", None)
    return (
        not isinstance(dataset, IterableDataset)
        and has_length(loader)
        and getattr(loader, "batch_sampler", None) is not None
    )


class Collate:
    """Makes the batch of some indices, as `loader` would."""

    def __init__(self, loader: DataLoader) -> None:
        self._dataset, self._collator = loader.dataset, loader.collate_fn

    def __call__(self, indices: list[int]) -> Any:
        if fetch_all := getattr(self._dataset, "__getitems__", None):
            return self._collator(fetch_all(indices))
        return self._collator([self._dataset[index] for index in indices])


def _generator_states() -> tuple[Any, Any, Any]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()


class EpochOrders:
    """The indices that a training DataLoader's sampler gives in each epoch.

    Attributes:
        samples: The size of an epoch, without what drop_last leaves out.
        batch_size: The size of all batches but an epoch's last.
    """

    def __init__(self, loader: DataLoader) -> None:
        """The global generators must be as Trainer would have them at its first epoch."""
        if not takes_indices(loader):
            raise Refusal(
                "train_dataset has no length, or is not read by indices, but any worker must be "
                "able to load any batch; give a Dataset, not an IterableDataset or a stream"
            )
        if hasattr(loader.dataset, "set_epoch"):
            raise Refusal(
                "train_dataset has set_epoch, but batches of two epochs are loaded at once; remove "
                "it, and draw from the global generators, which are seeded for each batch"
            )
        self._loader = loader
        self._states = _generator_states()
        sampler = getattr(loader.batch_sampler, "sampler", None)
        self._can_skip_epochs = type(sampler) in (SeedableRandomSampler, SequentialSampler)
        first = self._draw_batches(0)
        if not first:
            raise Refusal(
                "train_dataset gives no batch; it is empty, or dataloader_drop_last is set"
            )
        self.samples = sum(map(len, first))
        # An epoch of one short batch does not show the size.
        stated = getattr(loader.batch_sampler, "batch_size", None) if len(first) == 1 else None
        self.batch_size: int = stated or len(first[0])
        self._orders = {0: self._joined(first)}

    def __call__(self, epoch: int) -> Any:
        """Returns a NumPy array."""
        if epoch not in self._orders and self._can_skip_epochs:
            self._orders = {e: order for e, order in self._orders.items() if abs(e - epoch) == 1}
            self._orders[epoch] = self._joined(self._draw_batches(epoch))
        # Any other sampler may carry its state from one epoch to the next, so each is drawn once,
        # in turn, and is kept for a job that returns to a checkpoint.
        while epoch not in self._orders:
            self._orders[len(self._orders)] = self._joined(self._draw_batches(len(self._orders)))
        return self._orders[epoch]

    def is_permutation(self) -> bool:
        return bool(np.array_equal(np.sort(self(0)), np.arange(self.samples)))

    def _draw_batches(self, epoch: int) -> list[Any]:
        random.setstate(self._states[0])
        np.random.set_state(self._states[1])
        torch.set_rng_state(self._states[2])
        if hasattr(self._loader, "set_epoch"):
            self._loader.set_epoch(epoch)
        batches = iter(self._loader.batch_sampler)
        # A DataLoader draws the seed of its workers at this point, before the sampler draws.
        torch.empty((), dtype=torch.int64).random_(generator=self._loader.generator)
        drawn = list(batches)
        self._states = _generator_states()
        return drawn

    def _joined(self, batches: list[Any]) -> Any:
        sizes = list(map(len, batches))
        is_even = set(sizes[:-1]) <= {self.batch_size} and max(sizes, default=0) <= self.batch_size
        if not is_even or sum(sizes) != self.samples:
            raise Refusal(
                "the sampler's batches or epochs differ in size, but those of a job do not; give "
                "get_train_dataloader a sampler of single indices and a batch_size"
            )
        return np.fromiter(itertools.chain.from_iterable(batches), np.int64, self.samples)
