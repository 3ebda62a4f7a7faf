"""Translates a trainer into the config of its job."""

import math
import os
from typing import Any

import transformers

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


def _evaluation(trainer: transformers.Trainer) -> dict[str, Any]:
    args, settings = trainer.args, dict[str, Any]()
    if args.eval_strategy == "steps":
        settings["eval_every_steps"] = int(trainer.state.eval_steps)
    if args.eval_strategy != "no" and args.load_best_model_at_end:
        settings["best_metric"] = best_metric_of(args)
        settings["best_is"] = "higher" if args.greater_is_better else "lower"
    for stopper in early_stoppers(trainer):
        settings["patience"] = stopper.early_stopping_patience
        settings["patience_threshold"] = stopper.early_stopping_threshold or 0
    return settings


def _checkpoints(trainer: transformers.Trainer, steps_per_epoch: int) -> dict[str, Any]:
    args = trainer.args
    intervals = {"steps": int(trainer.state.save_steps), "epoch": steps_per_epoch}
    interval = intervals.get(transformers.trainer_utils.SaveStrategy(args.save_strategy).value, 0)
    if interval <= 0:
        return {"keep": 1}  # A job needs a recent checkpoint to outlive its servers.
    limit = max(args.save_total_limit or 0, 0)
    return {"every_steps": interval, "keep": limit or _ALL_CHECKPOINTS}


def job_settings(
    trainer: transformers.Trainer, micro_batch_size: int, steps_per_epoch: int
) -> dict[str, Any]:
    """`trainer.state` must have the intervals of this run."""
    args = trainer.args
    batch = {
        "global_batch_size": micro_batch_size * args.gradient_accumulation_steps,
        "micro_batch_size": micro_batch_size,
        "deterministic": args.full_determinism,
    }
    return {
        "output_dir": os.fspath(args.output_dir),
        "seed": args.seed,
        "data": {"shuffle": False},  # The trainer's own sampler gives the order.
        "train": batch
        | _length(args, steps_per_epoch)
        | _precision(trainer)
        | _evaluation(trainer),
        "optimizer": optimizer_settings(trainer),
        "checkpoint": _checkpoints(trainer, steps_per_epoch),
    }
