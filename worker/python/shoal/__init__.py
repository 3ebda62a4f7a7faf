"""Trains any PyTorch model on Shoal's parameter servers. Start with `shoal.join`."""

import importlib
from typing import TYPE_CHECKING

from shoal._errors import Error, Refusal, Stopped

if TYPE_CHECKING:
    from shoal._batch import Batch
    from shoal._embeddings import Embedding, EmbeddingBag
    from shoal._job import Job
    from shoal._joining import join

__all__ = ["Batch", "Embedding", "EmbeddingBag", "Error", "Job", "Refusal", "Stopped", "join"]

# Imported on first use, so that the package's commands start at once and need no PyTorch.
_MODULES = {
    "Batch": "shoal._batch",
    "Embedding": "shoal._embeddings",
    "EmbeddingBag": "shoal._embeddings",
    "Job": "shoal._job",
    "join": "shoal._joining",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'shoal' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)
