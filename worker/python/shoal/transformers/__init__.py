"""The Trainer of transformers, and its subclasses, training through Shoal.

Write `from shoal.transformers import Trainer`, or `SFTTrainer = elastic(SFTTrainer)`.
"""

import importlib.util

if not all(map(importlib.util.find_spec, ["accelerate", "torch", "transformers"])):
    raise ModuleNotFoundError(
        "shoal.transformers needs PyTorch, transformers and accelerate; install Shoal with its "
        "extra `transformers`"
    )

from transformers import TrainingArguments

from shoal.transformers._trainer import Trainer, elastic

__all__ = ["Trainer", "TrainingArguments", "elastic"]
