"""Translates a trainer into the config of its job."""

import contextlib
import math
import os
from typing import Any

import transformers
from transformers import TrainerState
from transformers.trainer_utils import SaveStrategy

from shoal._launching import outlook
from shoal.transformers._callbacks import early_stoppers
from shoal.transformers._optimizer import optimizer_settings

_ALL_CHECKPOINTS = 2**31 - 1
# The loss is a mean, as under PyTorch's GradScaler, so that one's scale suits it.
_GRAD_SCALER = {"loss_scale": 2**16, "loss_scale_growth_steps": 2000}


def best_metric_of(args: transformers.TrainingArguments) -> str | None:
    name: str | None = args.metric_for_best_model
    return name if name is None or name.startswith("eval_") else f"eval_{name}"


def _length(args: transformers.TrainingArguments, steps_per_epoch: int) -> dict[str, Any]:
    if args.max_steps >= 0:
        return {"max_steps": args.max_steps}
    steps = args.num_train_epochs * steps_per_epoch
    # Trainer makes 111 steps of 1.1 epochs of 100, by a rounding error that Shoal would avoid.
    if math.isclose(steps, math.floor(steps), rel_tol=1e-13):
        return {"epochs": math.ceil(steps) / steps_per_epoch}
    return {"epochs": args.num_train_epochs}


def _precision(trainer: transformers.Trainer) -> dict[str, Any]:
    if not trainer.accelerator.native_amp:
        return {"precision": "tf32" if trainer.args.tf32 else "fp32"}
    precision = trainer.accelerator.mixed_precision
    return {"precision": precision} | (_GRAD_SCALER if precision == "fp16" else {})


def _planned_steps(
    args: transformers.TrainingArguments, samples: int, batch: int
) -> tuple[int, int]:
    """Returns the steps of an epoch and of the job, with what `shoal run` was given for them."""
    overrides, given = outlook(args.output_dir).overrides, {}
    for key in ("global_batch_size", "epochs", "max_steps"):
        # The job refuses a value that is no number, and says why.
        with contextlib.suppress(KeyError, ValueError):
            if 0 < (value := float(overrides[f"train.{key}"].replace(",", "."))) < math.inf:
                given[key] = value
    own = (
        {"max_steps": args.max_steps} if args.max_steps >= 0 else {"epochs": args.num_train_epochs}
    )
    train = {"global_batch_size": batch} | own | given
    steps_per_epoch = math.ceil(samples / train["global_batch_size"])
    steps = min(train.get("max_steps", math.inf), train.get("epochs", math.inf) * steps_per_epoch)
    return steps_per_epoch, math.ceil(steps)


def _evaluation(trainer: transformers.Trainer, intervals: TrainerState) -> dict[str, Any]:
    args, settings = trainer.args, dict[str, Any]()
    if args.eval_strategy == "steps":
        settings["eval_every_steps"] = int(intervals.eval_steps)
    if args.eval_strategy != "no" and args.load_best_model_at_end:
        settings["best_metric"] = best_metric_of(args)
        settings["best_is"] = "higher" if args.greater_is_better else "lower"
    for stopper in early_stoppers(trainer):
        settings["patience"] = stopper.early_stopping_patience
        settings["patience_threshold"] = stopper.early_stopping_threshold or 0
    return settings


def _checkpoints(
    args: transformers.TrainingArguments, intervals: TrainerState, steps_per_epoch: int
) -> dict[str, Any]:
    by_strategy = {"steps": int(intervals.save_steps), "epoch": steps_per_epoch}
    interval = by_strategy.get(SaveStrategy(args.save_strategy).value, 0)
    if interval <= 0:
        return {"keep": 1}  # A job needs a recent checkpoint to outlive its servers.
    limit = max(args.save_total_limit or 0, 0)
    return {"every_steps": interval, "keep": limit or _ALL_CHECKPOINTS}


def job_settings(
    trainer: transformers.Trainer, samples: int, micro_batch_size: int
) -> dict[str, Any]:
    args = trainer.args
    batch = micro_batch_size * args.gradient_accumulation_steps
    # Only the intervals may follow the command line, since a worker that joins by hand has none.
    steps_per_epoch, steps = _planned_steps(args, samples, batch)
    intervals = TrainerState()
    intervals.compute_steps(args, steps)
    return {
        "output_dir": os.fspath(args.output_dir),
        "seed": args.seed,
        "data": {"shuffle": False},  # The trainer's own sampler gives the order.
        "train": {
            "global_batch_size": batch,
            "micro_batch_size": micro_batch_size,
            "deterministic": args.full_determinism,
            **_length(args, math.ceil(samples / batch)),
            **_precision(trainer),
            **_evaluation(trainer, intervals),
        },
        "optimizer": optimizer_settings(trainer),
        "checkpoint": _checkpoints(args, intervals, steps_per_epoch),
    }
