"""Finds what a subclass of Trainer does that a job would leave out."""

import re
from collections.abc import Iterator

import transformers

from shoal._errors import Refusal
from shoal.transformers._code import names_used, overrides, package_of

_OPTIMIZER_METHODS = """
    create_optimizer create_scheduler create_optimizer_and_scheduler _clip_grad_norm _get_grad_norm
"""
_LOOP_METHODS = """
    _inner_training_loop _run_epoch _prepare_for_training _finalize_training _wrap_model _evaluate
    set_initial_training_values _maybe_log_save_evaluate _determine_best_metric _load_best_model
"""
_BATCH_METHODS = ["get_batch_samples", "training_step", "_prepare_inputs", "compute_loss"]


def check_train_method(cls: type) -> None:
    if overrides(cls, "train") and "super" not in names_used(cls, ["train"]):
        raise Refusal(
            f"{cls.__name__}.train does not call super().train(), so it would train without Shoal"
        )


def faults_of_subclass(trainer: transformers.Trainer) -> Iterator[str]:
    name = type(trainer).__name__
    for method in _OPTIMIZER_METHODS.split():
        if overrides(trainer, method):
            yield (
                f"{name}.{method} would not be called, since the servers update the model; give "
                "its settings in TrainingArguments, and any groups under optimizer.groups"
            )
    for method in _LOOP_METHODS.split():
        if overrides(trainer, method):
            yield (
                f"{name}.{method} would not be called, since the job replaces Trainer's loop; "
                "remove it, or write the loop with shoal.join"
            )
    # TRL's overrides only add a model card.
    if any(package_of(function) != "trl" for function in overrides(trainer, "_save_checkpoint")):
        yield f"{name}._save_checkpoint would not be called, since the servers write checkpoints"
    if any(re.match("_?generate(_|$)", used) for used in names_used(trainer, _BATCH_METHODS)):
        yield (
            f"{name} generates its training data from the model, but a job's batches must follow "
            "from the data set alone; train it without Shoal"
        )
    used = names_used(trainer, ["training_step"])
    if "sync_gradients" in used or ("grad" in used and "autograd" not in used):
        yield (
            f"{name}.training_step uses the gradients or the end of a step, which only the servers "
            "see; keep to the loss there"
        )
