"""Loads whole steps, since Trainer divides each loss by the labels of all the step's batches."""

import dataclasses
import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import transformers

from shoal._batch import Batch
from shoal._errors import Refusal
from shoal._job import Job
from shoal._loading import Loader
from shoal.transformers._data import Collate, EpochOrders

# The job ends a worker that is stuck long before this.
_LOAD_TIMEOUT_S = 86400
_FINGERPRINTED_BATCHES = 8


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a job cuts its epochs."""

    samples: int
    global_batch_size: int
    micro_batch_size: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.samples / self.global_batch_size)

    def span(self, step: int) -> range:
        """Returns the step's positions in its epoch."""
        begin = (step - 1) % self.steps_per_epoch * self.global_batch_size
        return range(begin, min(begin + self.global_batch_size, self.samples))

    def batches_in(self, step: int) -> int:
        return math.ceil(len(self.span(step)) / self.micro_batch_size)

    def epochs_after(self, step: int) -> float:
        """Counts by micro-batches, as TrainerState.epoch does."""
        epochs, steps = divmod(step, self.steps_per_epoch)
        full = self.batches_in(1)
        all_batches = full * (self.steps_per_epoch - 1) + self.batches_in(self.steps_per_epoch)
        return epochs + steps * full / all_batches


@dataclasses.dataclass(frozen=True)
class Inputs:
    """What Trainer's loop gives to `training_step` for one micro-batch."""

    tensors: Any
    num_items_in_batch: Any
    batches_in_step: int


def _exact_bytes(value: object) -> Iterator[bytes]:
    """Leaves out floating-point values, whose last bits may follow the machine."""
    if isinstance(value, torch.Tensor):
        yield repr(tuple(value.shape)).encode()
        if not (value.is_floating_point() or value.is_complex()):
            yield value.cpu().numpy().tobytes()
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _exact_bytes(value[key])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _exact_bytes(item)


class Steps:
    """Gives every worker the same batches, also where the collator draws random numbers."""

    def __init__(
        self, trainer: transformers.Trainer, collate: Collate, orders: EpochOrders
    ) -> None:
        self._trainer, self._orders = trainer, orders
        # A collator may make its generator in its first call, and Loader must find that.
        collate(orders(0)[: orders.batch_size].tolist())
        self._loader = Loader(collate, trainer.args.dataloader_num_workers, lambda: None)
        self._unused: dict[tuple[int, int], Inputs] = {}

    def close(self) -> None:
        self._loader.close()

    def fingerprint(self) -> bytes:
        """Covers the first epoch's order, and batches from all over that epoch."""
        order, size = self._orders(0), self._orders.batch_size
        digest = hashlib.sha256(order.tobytes())
        for begin in range(0, len(order), max(size, len(order) // _FINGERPRINTED_BATCHES)):
            batch = Batch(order[begin : begin + size].tolist(), 0, 0, begin, seed=begin)
            for part in _exact_bytes(self._loader.take([batch], _LOAD_TIMEOUT_S)):
                digest.update(part)
        return digest.digest()

    def take(self, batch: Batch, job: Job, layout: Layout) -> Inputs:
        """Disturbs the global generators."""
        if batch.epoch != (batch.step - 1) // layout.steps_per_epoch:
            raise Refusal(
                "train.drop_last does not fit a Trainer; set dataloader_drop_last instead"
            )
        # A loss may write to its inputs, so a batch that is computed again is loaded again.
        if (batch.step, batch.position) not in self._unused:
            self._load_step(batch.step, job, layout)
        return self._unused.pop((batch.step, batch.position))

    def _load_step(self, step: int, job: Job, layout: Layout) -> None:
        self._unused.clear()
        batches = self._batches_of(step, layout)
        queue = batches + (self._batches_of(step + 1, layout) if step < job.total_steps else [])
        loaded = (self._loader.take(queue[at:], _LOAD_TIMEOUT_S) for at in range(len(batches)))
        all_tensors, items = self._trainer.get_batch_samples(loaded, len(batches), job.device)
        for batch, tensors in zip(batches, all_tensors, strict=True):
            self._unused[step, batch.position] = Inputs(tensors, items, len(batches))

    def _batches_of(self, step: int, layout: Layout) -> list[Batch]:
        epoch, span = (step - 1) // layout.steps_per_epoch, layout.span(step)
        indices, size = (
            self._orders(epoch)[span.start : span.stop].tolist(),
            layout.micro_batch_size,
        )
        return [
            Batch(indices[at : at + size], step, epoch, at, self._seed(step, at))
            for at in range(0, len(indices), size)
        ]

    def _seed(self, step: int, position: int) -> int:
        digest = hashlib.sha256(f"{self._trainer.args.seed} {step} {position}".encode())
        return int.from_bytes(digest.digest()[:7])
