"""Collects what a trainer logs beside the loss, while it computes a batch."""

import collections
import numbers
from collections.abc import Mapping
from typing import Any

import torch
import transformers

Sums = dict[str, tuple[float, int]]

# In metrics.jsonl these are a step's own amounts, which Trainer and TRL log as running totals.
FLOS, INPUT_TOKENS, TRL_TOKENS = "flos", "num_input_tokens_seen", "num_tokens"
# The job's own fields in a line of metrics.jsonl.
FIELDS_OF_A_STEP = frozenset(
    ["step", "loss", "lr", "grad_norm", "samples", "workers", "staleness", "time", "loss_scale"]
)


def numbers_in(values: Mapping[str, Any]) -> dict[str, float]:
    """Leaves out what a job cannot record, such as a confusion matrix."""
    return {
        name: float(value.detach() if isinstance(value, torch.Tensor) else value)
        for name, value in values.items()
        if isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    }


class Extras:
    """Its `log` stands in for the trainer's during the job.

    TRL's trainers keep lists of values in `_metrics`, which their `log` averages. Each worker sees
    only some batches, so the lists are emptied after each batch and the job does the averaging.
    """

    def __init__(self, trainer: transformers.Trainer) -> None:
        self._trainer = trainer
        self._logged: dict[str, list[float]] = collections.defaultdict(list)

    def log(self, logs: dict[str, Any], start_time: float | None = None) -> None:
        # Only an evaluation logs its runtime, and the dict that it logs is also its result.
        runtimes = [name for name in logs if name.endswith("_runtime")]
        if runtimes:
            prefix = min(runtimes, key=len).removesuffix("runtime")
            for name, (total, count) in self.take_of_evaluation().items():
                logs.setdefault(prefix + name, total / count)
        else:
            for name, value in numbers_in(logs).items():
                self._logged[name].append(value)

    def take_of_evaluation(self) -> Sums:
        """Leaves out TRL's count of the tokens trained so far, which no worker knows."""
        return {name: value for name, value in self.take().items() if name != TRL_TOKENS}

    def take(self) -> Sums:
        """Returns what has been logged since the last call."""
        lists, self._logged = self._logged, collections.defaultdict(list)
        if hasattr(self._trainer, "_total_train_tokens"):
            self._trainer._total_train_tokens = 0
        of_trl = getattr(self._trainer, "_metrics", None)
        for of_mode in of_trl.values() if isinstance(of_trl, dict) else ():
            if isinstance(of_mode, collections.defaultdict):
                lists |= of_mode
                of_mode.clear()
        return {name: (float(sum(values)), len(values)) for name, values in lists.items() if values}
