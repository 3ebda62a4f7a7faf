"""The Trainer of transformers, and its subclasses, training through Shoal.

Write `from shoal.transformers import Trainer`, or `SFTTrainer = elastic(SFTTrainer)`.
"""

import importlib.util

if _missing := [
    name for name in ["torch", "transformers", "accelerate"] if not importlib.util.find_spec(name)
]:
    raise ModuleNotFoundError(
        f"shoal.transformers needs {' and '.join(_missing)}; install Shoal with its extra "
        "`transformers`"
    )

from transformers import TrainingArguments

from shoal.transformers._trainer import Trainer, elastic

__all__ = ["Trainer", "TrainingArguments", "elastic"]
