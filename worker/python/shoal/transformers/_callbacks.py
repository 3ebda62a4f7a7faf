"""Decides which callbacks can be served after training, from its records."""

import os
from collections.abc import Iterator

import transformers
from transformers import EarlyStoppingCallback, TrainerCallback
from transformers.integrations import (
    CodeCarbonCallback,
    CometCallback,
    DagsHubCallback,
    MLflowCallback,
    WandbCallback,
)

from shoal.transformers._code import live_state_in, names_used, overrides

_REPLAYED_EVENTS = ("on_train_begin", "on_log", "on_evaluate")
_TIMELY_EVENTS = (
    "on_init_end",
    "on_train_end",
    "on_predict",
    "on_prediction_step",
    "on_push_begin",
)
_TRUE = ("TRUE", "1", "ON", "YES")
_LEAKS_THE_KEY = "would upload all of output_dir, with the job's key"
_NEEDS_CHECKPOINTS = "would upload nothing, since only the servers write checkpoints"
# Each is an integration, a variable of its environment, the refused values, and the reason.
_REFUSED_UPLOADS = (
    (CometCallback, "COMET_LOG_ASSETS", _TRUE, _LEAKS_THE_KEY),
    (DagsHubCallback, "HF_DAGSHUB_LOG_ARTIFACTS", _TRUE, _LEAKS_THE_KEY),
    (MLflowCallback, "HF_MLFLOW_LOG_ARTIFACTS", _TRUE, _NEEDS_CHECKPOINTS),
    (WandbCallback, "WANDB_LOG_MODEL", ("CHECKPOINT",), _NEEDS_CHECKPOINTS),
)


def early_stoppers(trainer: transformers.Trainer) -> list[EarlyStoppingCallback]:
    callbacks = trainer.callback_handler.callbacks
    return [callback for callback in callbacks if isinstance(callback, EarlyStoppingCallback)]


def _faults_of_callback(callback: TrainerCallback, trainer: transformers.Trainer) -> Iterator[str]:
    name = type(callback).__name__
    evaluates = trainer.args.eval_strategy != "no" or trainer.args.eval_on_start
    for integration, variable, values, reason in _REFUSED_UPLOADS:
        if isinstance(callback, integration) and os.environ.get(variable, "").upper() in values:
            yield f"with {variable}, {name} {reason}; unset it"
    if isinstance(callback, CodeCarbonCallback):
        yield f"{name} would measure none of the training; remove it from report_to"
    for event in vars(TrainerCallback):
        if not event.startswith("on_") or event in _TIMELY_EVENTS or not overrides(callback, event):
            continue
        if event not in _REPLAYED_EVENTS:
            yield (
                f"the callback {name}.{event} cannot be called, since no process sees every step, "
                "epoch or checkpoint of a job; remove it, or use on_log"
            )
        elif event != "on_evaluate" or evaluates:
            live = live_state_in(names_used(callback, [event]), trainer.model)
            if live:
                yield (
                    f"the callback {name}.{event} uses `{live[0]}`, but is called only once "
                    "training is over; do that before train() or in an override of evaluate, and "
                    "end early with EarlyStoppingCallback"
                )


def _faults_of_early_stopping(trainer: transformers.Trainer) -> Iterator[str]:
    stoppers, args = early_stoppers(trainer), trainer.args
    if len(stoppers) > 1:
        yield "a job takes one EarlyStoppingCallback; remove the others"
    for stopper in stoppers:
        name = type(stopper).__name__
        if overrides(stopper, "check_metric_value") or overrides(stopper, "on_evaluate"):
            yield f"{name} has its own rule, but the servers apply only EarlyStoppingCallback's"
        if not args.load_best_model_at_end or args.eval_strategy == "no":
            yield (
                f"{name} needs an eval_strategy and load_best_model_at_end=True, since a job that "
                "watches a metric ends with its best model"
            )


def faults_of_callbacks(trainer: transformers.Trainer) -> Iterator[str]:
    for callback in trainer.callback_handler.callbacks:
        yield from _faults_of_callback(callback, trainer)
    yield from _faults_of_early_stopping(trainer)
