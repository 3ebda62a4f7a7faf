"""The data and the dense layers that every side of the table benchmarks trains."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

NUMBERS = 13  # A sample's dense features.
WIDTH = 32
INIT_STD = 0.01
DENSE_LR = 1e-3
TABLE_LR = 0.02
SCATTERING_PRIME = 2_654_435_761


@dataclasses.dataclass(frozen=True)
class Work:
    """What a process must know to take part. It travels as JSON."""

    folder: str  # Where `write_data` puts the samples.
    tables: int
    rows: int  # Of each table.
    bag_size: int
    exponent: float  # An id's chance falls with this power of its rank; 0 makes ids uniform.
    batch_size: int
    warm_up: int
    steps: int

    @property
    def samples(self) -> int:
        return (self.warm_up + self.steps) * self.batch_size


def draw_ranks(generator: Any, work: Work) -> Any:
    """Draws from x ** -exponent between 1 and rows + 1, rounds down, and counts from 0."""
    shares = generator.random((work.samples, work.bag_size))
    end, power = work.rows + 1, 1 - work.exponent
    values = (1 + shares * (end**power - 1)) ** (1 / power) if power else end**shares
    return np.minimum(values.astype(np.int64), work.rows) - 1


def write_data(work: Work) -> int:
    """Writes samples whose labels follow from their ids and their first dense feature.

    Returns the number of distinct rows in the first step.
    """
    generator = np.random.default_rng(0)
    numbers = generator.standard_normal((work.samples, NUMBERS), dtype=np.float32)
    ids = np.empty((work.tables, work.samples, work.bag_size), np.int32)
    logits = numbers[:, 0].copy()
    for table in ids:
        # Frequent ids lie all over a table, as hashed ones do.
        table[:] = draw_ranks(generator, work) * SCATTERING_PRIME % work.rows
        effects = generator.standard_normal(work.rows, dtype=np.float32)
        logits += 2 * effects[table].sum(1) / (work.tables * work.bag_size) ** 0.5
    labels = (logits > generator.logistic(size=work.samples)).astype(np.float32)
    np.savez(Path(work.folder) / "samples.npz", numbers=numbers, ids=ids, labels=labels)
    return sum(len(np.unique(table[: work.batch_size])) for table in ids)


class Samples:
    """What `write_data` wrote, in this process's memory."""

    def __init__(self, work: Work) -> None:
        with np.load(Path(work.folder) / "samples.npz") as arrays:
            self._numbers, self._ids, self._labels = (
                arrays[name] for name in ["numbers", "ids", "labels"]
            )

    def batch(self, indices: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Returns dense features, ids as [tables, samples, bag_size], and labels."""
        index = np.array(indices)
        return (
            torch.from_numpy(self._numbers.take(index, 0)),
            torch.from_numpy(self._ids.take(index, 1)),
            torch.from_numpy(self._labels.take(index)),
        )


class Head(nn.Module):  # type: ignore[misc]
    """An MLP over the dense features and the pooled rows. Every Head starts with equal weights."""

    def __init__(self, tables: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(
            nn.Linear(NUMBERS + tables * WIDTH, 256),
            nn.ReLU(),
            nn.Linear(256, 64),
            nn.ReLU(),
            nn.Linear(64, 1),
        )

    def forward(self, numbers: Tensor, rows: list[Tensor], labels: Tensor) -> Tensor:
        """Returns the sum of the samples' losses."""
        logits = self.layers(torch.cat([numbers, *rows], 1))[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")


def shoal_config(batch_size: int, micro_batch_size: int, **cluster: object) -> dict[str, Any]:
    """A job that reads its samples in order, and neither ends nor checkpoints by itself."""
    sizes = {"global_batch_size": batch_size, "micro_batch_size": micro_batch_size}
    return {
        "model": {"type": "external"},
        "data": {"shuffle": False},
        "train": sizes | {"max_steps": 1_000_000},
        "optimizer": {"lr": DENSE_LR, "weight_decay": 0, "clip_norm": 0, "schedule": "constant"},
        "tables": {"optimizer": "rowwise_adagrad", "lr": TABLE_LR},
        "cluster": {"device": "cpu", **cluster},
        "checkpoint": {"every_seconds": 86_400, "keep": 1},
    }
