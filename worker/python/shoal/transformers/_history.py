"""Takes a trainer and its callbacks through a finished job's records, as through training."""

import collections
import contextlib
import json
import logging
import math
import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import transformers
from transformers.trainer_utils import TrainOutput

from shoal._job import Job
from shoal.transformers._evaluation import Evaluation
from shoal.transformers._extras import FIELDS_OF_A_STEP, FLOS, INPUT_TOKENS, TRL_TOKENS
from shoal.transformers._replacing import replaced
from shoal.transformers._settings import best_metric_of
from shoal.transformers._steps import Layout

# The results of eval_on_start lie in the first step's line, with this before their names.
AT_START = "start/"
_TOTALS = (FLOS, INPUT_TOKENS, TRL_TOKENS)

Line = dict[str, Any]


def _lines_by_step(folder: Path | None, name: str) -> dict[int, Line]:
    if folder is None or not (folder / name).exists():
        return {}
    lines = map(json.loads, (folder / name).read_bytes().splitlines())
    return {
        line["step"]: {key: math.nan if value is None else value for key, value in line.items()}
        for line in lines
    }


def _mean(values: list[float]) -> float:
    return math.fsum(values) / len(values) if values else math.nan


class History:
    """Fills `trainer.state`. Only the main process calls the callbacks."""

    def __init__(
        self, trainer: transformers.Trainer, job: Job, layout: Layout, evaluation: Evaluation
    ) -> None:
        self._trainer, self._job, self._layout, self._evaluation = trainer, job, layout, evaluation
        self._steps = _lines_by_step(job.run_folder, "metrics.jsonl")
        self._evaluations = _lines_by_step(job.run_folder, "evaluations.jsonl")
        self._unlogged: list[Line] = []
        self._trl_tokens = 0
        if job.run_folder is None and job.is_main:
            logging.getLogger("shoal").warning(
                "This process cannot see %s, so state.log_history has no steps.", job.output_dir
            )

    def replay(self, first_step: int, seconds: float) -> TrainOutput:
        """The speeds are those of the steps from `first_step` on, which took `seconds`."""
        trainer, handler = self._trainer, self._trainer.callback_handler
        flow = [c for c in handler.callbacks if isinstance(c, transformers.DefaultFlowCallback)]
        with contextlib.ExitStack() as stack:
            if not self._job.is_main:
                stack.enter_context(replaced(handler, "callbacks", flow))
            self._call("on_train_begin")
            first = self._steps.get(1, {})
            names = [name for name in first if name.startswith(AT_START)]
            self._log_evaluation({name.removeprefix(AT_START): first.pop(name) for name in names})
            for step in range(1, self._job.step + 1):
                self._replay_step(step)
            metrics = self._final_metrics(first_step, seconds)
            trainer.log(metrics)
            self._call("on_train_end")
        if hasattr(trainer, "_total_train_tokens"):
            trainer._total_train_tokens = self._trl_tokens
        # Trainer leaves the model in the mode of whatever it did last.
        trainer.model.train(trainer.args.eval_strategy == "no")
        return TrainOutput(trainer.state.global_step, metrics["train_loss"], metrics)

    def _call(self, event: str, *arguments: object) -> None:
        trainer = self._trainer
        handle = getattr(trainer.callback_handler, event)
        trainer.control = handle(trainer.args, trainer.state, trainer.control, *arguments)

    def _replay_step(self, step: int) -> None:
        trainer, state = self._trainer, self._trainer.state
        self._call("on_step_begin")
        state.global_step, state.epoch = step, self._layout.epochs_after(step)
        if line := self._steps.get(step):  # A skipped step has none.
            self._unlogged.append(line)
            state.total_flos += line.get(FLOS, 0)
            state.num_input_tokens_seen += round(line.get(INPUT_TOKENS, 0))
            self._trl_tokens += round(line.get(TRL_TOKENS, 0))
        self._call("on_step_end")
        self._log_steps_if_due()
        if trainer.args.eval_strategy == "steps":
            self._replay_evaluation(step)
        if step % self._layout.steps_per_epoch == 0 or step == self._job.step:
            self._call("on_epoch_end")
            self._log_steps_if_due()
        self._replay_evaluation(step)

    def _log_steps_if_due(self) -> None:
        if not self._trainer.control.should_log or not self._unlogged:
            return
        lines, self._unlogged = self._unlogged, []
        # TRL averages over batches, of which an epoch's last step may have fewer.
        extras: dict[str, list[float]] = collections.defaultdict(list)
        for line in lines:
            for name, value in line.items():
                if name not in FIELDS_OF_A_STEP and name not in _TOTALS:
                    extras[name] += [value] * self._layout.batches_in(line["step"])
        logs = {
            "loss": _mean([line["loss"] for line in lines]),
            "grad_norm": lines[-1]["grad_norm"],
            "learning_rate": lines[-1]["lr"],
        }
        logs |= {name: _mean(values) for name, values in extras.items() if name not in logs}
        if TRL_TOKENS in lines[-1]:
            logs[TRL_TOKENS] = float(self._trl_tokens)
        self._trainer.log(logs)

    def _replay_evaluation(self, step: int) -> None:
        line = self._evaluations.pop(step, {})
        results = {name: value for name, value in line.items() if name not in ("step", "time")}
        self._log_evaluation(results)
        args, state = self._trainer.args, self._trainer.state
        value = results.get(best_metric_of(args) or "", math.nan)
        is_better = operator.gt if args.greater_is_better else operator.lt
        if not math.isnan(value) and (
            state.best_metric is None or is_better(value, state.best_metric)
        ):
            state.best_metric, state.best_global_step = value, step
            if args.load_best_model_at_end and self._job.run_folder:
                state.best_model_checkpoint = str(self._job.run_folder / "best" / f"step-{step}")

    def _log_evaluation(self, results: Mapping[str, float]) -> None:
        for prefix, metrics in self._evaluation.metrics_by_set(results).items():
            if TRL_TOKENS in next(iter(self._steps.values()), {}):
                metrics[prefix + TRL_TOKENS] = float(self._trl_tokens)
            self._trainer.log(metrics)
            self._call("on_evaluate", metrics)

    def _final_metrics(self, first_step: int, seconds: float) -> dict[str, float]:
        timed = [line["samples"] for step, line in self._steps.items() if step >= first_step]
        return {
            "train_runtime": round(seconds, 4),
            "train_samples_per_second": round(sum(timed) / seconds, 3),
            "train_steps_per_second": round(len(timed) / seconds, 3),
            "total_flos": self._trainer.state.total_flos,
            "train_loss": _mean([line["loss"] for line in self._steps.values()]),
        }
