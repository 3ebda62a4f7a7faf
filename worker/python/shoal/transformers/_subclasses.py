"""Finds what a subclass of Trainer does that a job would leave out."""

from collections.abc import Iterator

import transformers

from shoal._errors import Refusal
from shoal.transformers._code import live_state_in, names_used, overrides, package_of

_OPTIMIZER_METHODS = """
    create_optimizer create_scheduler create_optimizer_and_scheduler _clip_grad_norm _get_grad_norm
"""
_LOOP_METHODS = """
    _inner_training_loop _run_epoch _prepare_for_training _finalize_training _wrap_model _evaluate
    set_initial_training_values _maybe_log_save_evaluate _determine_best_metric _load_best_model
"""
_BATCH_METHODS = ["get_batch_samples", "training_step", "_prepare_inputs", "compute_loss"]
_GENERATING_METHODS = {"generate", "generate_batch", "_generate", "_generate_and_score_completions"}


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
    in_batches = names_used(trainer, _BATCH_METHODS).keys()
    if in_batches & {"param_groups", "get_last_lr"}:
        yield (
            f"{name} reads the optimizer or the schedule in a batch, but only the servers have "
            "them; use self.state.global_step"
        )
    if in_batches & _GENERATING_METHODS:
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
    yield from _faults_of_log(trainer)


def _faults_of_log(trainer: transformers.Trainer) -> Iterator[str]:
    if all(package_of(function) == "trl" for function in overrides(trainer, "log")):
        return
    used = names_used(trainer, ["log"])
    if "training" in used:  # TRL's way to tell an evaluation from a step is self.model.training.
        used.pop("model", None)
    if live := live_state_in(used, trainer.model):
        yield (
            f"{type(trainer).__name__}.log uses `{live[0]}`, but is called only once training is "
            "over; give such values to self.log in compute_loss"
        )
