"""Evaluates a trainer within its job: by rows on all workers, or else whole on one."""

import bisect
import dataclasses
import time
from collections.abc import Mapping
from typing import Any

import torch
import transformers

from shoal.transformers._code import overrides, package_of
from shoal.transformers._data import Collate, takes_indices
from shoal.transformers._extras import Extras, Sums, numbers_in


@dataclasses.dataclass(frozen=True)
class _Set:
    prefix: str
    collate: Collate
    batches: list[list[int]]

    @property
    def samples(self) -> int:
        return sum(map(len, self.batches))


def _prefixes(trainer: transformers.Trainer) -> dict[str | None, str]:
    """Returns how the metrics of each set begin, by its key in `eval_dataset`."""
    if isinstance(trainer.eval_dataset, dict):
        return {name: f"eval_{name}_" for name in trainer.eval_dataset}
    return {None: "eval_"}


def _sets_to_share(trainer: transformers.Trainer) -> list[_Set]:
    """Returns none unless an evaluation is just the mean of each batch's loss."""
    args = trainer.args
    wants_predictions = trainer.compute_metrics is not None and not args.prediction_loss_only
    # TRL's overrides only prepare a data set that is given to `evaluate`.
    own = overrides(trainer, "evaluate") + overrides(trainer, "evaluation_loop")
    is_custom = any(package_of(function) != "trl" for function in own)
    if args.eval_strategy == "no" or args.eval_delay or wants_predictions or is_custom:
        return []
    loaders = {p: trainer.get_eval_dataloader(name) for name, p in _prefixes(trainer).items()}
    if not all(takes_indices(loader) and len(loader) for loader in loaders.values()):
        return []
    return [_Set(p, Collate(loader), list(loader.batch_sampler)) for p, loader in loaders.items()]


class Evaluation:
    """Its results have the names that `Trainer.evaluate` gives them."""

    def __init__(
        self, trainer: transformers.Trainer, extras: Extras, ignore_keys: list[str] | None
    ) -> None:
        self._trainer, self._extras, self._ignore_keys = trainer, extras, ignore_keys
        self._sets = _sets_to_share(trainer)
        self._batches = [(set_, batch) for set_ in self._sets for batch in set_.batches]
        self._first_rows = [0]
        for _, batch in self._batches:
            self._first_rows.append(self._first_rows[-1] + len(batch))

    @property
    def rows(self) -> int | None:
        """The samples of all sets, or None if workers cannot share an evaluation."""
        return self._first_rows[-1] or None

    def evaluate_whole(self) -> dict[str, float]:
        self._extras.take()
        return numbers_in(self._trainer.evaluate(ignore_keys=self._ignore_keys))

    def evaluate_rows(self, model: torch.nn.Module, rows: list[int]) -> Sums:
        """Computes the batches that begin among `rows`, so that they are the same as Trainer's."""
        begin, end = (bisect.bisect_left(self._first_rows, row) for row in (rows[0], rows[-1] + 1))
        sums: Sums = {}
        for set_, batch in self._batches[begin:end]:
            for name, (total, count) in self._evaluate_batch(model, set_, batch).items():
                earlier_total, earlier_count = sums.get(set_.prefix + name, (0, 0))
                sums[set_.prefix + name] = earlier_total + total, earlier_count + count
        return sums

    def _evaluate_batch(self, model: torch.nn.Module, set_: _Set, batch: list[int]) -> Sums:
        self._extras.take()
        began = time.perf_counter()
        loss, _, _ = self._trainer.prediction_step(
            model, set_.collate(batch), True, ignore_keys=self._ignore_keys
        )
        sums = self._extras.take_of_evaluation()
        if loss is not None:
            sums["loss"] = float(loss.mean()) * len(batch), len(batch)
        sums["runtime"] = (time.perf_counter() - began) * len(set_.batches), 1
        return sums

    def _prefix_of(self, metric: str) -> str | None:
        prefixes = _prefixes(self._trainer).values()
        return max(filter(metric.startswith, prefixes), key=len, default=None)

    def metrics_by_set(self, results: Mapping[str, Any]) -> dict[str, dict[str, float]]:
        """Returns the entries that Trainer would log for one evaluation, by their prefixes."""
        prefixes = list(_prefixes(self._trainer).values())
        entries: dict[str, dict[str, float]] = {prefix: {} for prefix in prefixes}
        # The model card's columns follow this order, and Trainer has the loss first.
        for name, value in sorted(results.items(), key=lambda item: not item[0].endswith("_loss")):
            entries[self._prefix_of(name) or prefixes[0]][name] = value
        for set_ in self._sets:
            entry = entries[set_.prefix]
            seconds = entry.get(f"{set_.prefix}runtime")
            if seconds and f"{set_.prefix}samples_per_second" not in entry:
                entry[f"{set_.prefix}samples_per_second"] = round(set_.samples / seconds, 3)
                entry[f"{set_.prefix}steps_per_second"] = round(len(set_.batches) / seconds, 3)
        return {prefix: entry for prefix, entry in entries.items() if entry}
