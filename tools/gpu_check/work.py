"""What the benchmark trains, for Shoal and PyTorch alike."""

import dataclasses
from typing import Any

import tiny_data

MASK_PROBABILITY = 0.15


@dataclasses.dataclass
class Work:
    classes: int | None  # None: pre-training.
    batch_size: int
    warm_up: int
    steps: int
    length: int = 128
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)  # Over BERT-base's.

    @property
    def targets(self) -> int:
        """Masked tokens in a sample."""
        return round((self.length - 2) * MASK_PROBABILITY)

    def tiny(self) -> "Work":
        return Work(self.classes, 4, warm_up=1, steps=2, length=16, sizes=tiny_data.SIZES)

    def config(self) -> dict[str, Any]:
        """For `shoal bench --synthetic`."""
        data = {} if self.classes else {"mask_probability": MASK_PROBABILITY}
        return {
            "task": "classification" if self.classes else "pretraining",
            "model": {"type": "bert", "config": self.sizes},
            "data": {"max_length": self.length, **data},
            "train": {"global_batch_size": self.batch_size},
            "optimizer": {"lr": 1e-4},
        }

    def __str__(self) -> str:
        model = "a tiny BERT" if self.sizes else "BERT-base"
        return f"{model} at length {self.length} and global batch {self.batch_size:,}"


PRETRAINING = Work(classes=None, batch_size=8192, warm_up=2, steps=3)
FINETUNING = Work(classes=2, batch_size=32, warm_up=10, steps=50)
