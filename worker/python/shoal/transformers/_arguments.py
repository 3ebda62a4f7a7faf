"""Sorts each field of TrainingArguments into those that a job keeps and those that it refuses."""

import dataclasses
from collections.abc import Iterator

import transformers

# These become settings of the job, or decide what is logged and written after it.
_TRANSLATED = """
    output_dir per_device_train_batch_size gradient_accumulation_steps num_train_epochs max_steps
    learning_rate lr_scheduler_type lr_scheduler_kwargs warmup_steps optim optim_args weight_decay
    adam_beta1 adam_beta2 adam_epsilon max_grad_norm bf16 fp16 tf32 full_determinism seed data_seed
    use_cpu logging_strategy logging_steps logging_first_step include_num_input_tokens_seen
    eval_strategy eval_steps eval_delay eval_on_start save_strategy save_steps save_total_limit
    load_best_model_at_end metric_for_best_model greater_is_better push_to_hub hub_strategy
    dataloader_drop_last dataloader_num_workers train_sampling_strategy length_column_name
"""
# Trainer's own code reads these, and still runs.
_LEFT_TO_TRAINER = """
    label_smoothing_factor neftune_noise_alpha gradient_checkpointing gradient_checkpointing_kwargs
    torch_compile torch_compile_backend torch_compile_mode use_liger_kernel liger_kernel_config
    use_cache torch_empty_cache_steps remove_unused_columns label_names accelerator_config debug
    per_device_eval_batch_size prediction_loss_only eval_do_concat_batches eval_use_gather_object
    eval_accumulation_steps include_for_metrics batch_eval_metrics bf16_full_eval fp16_full_eval
    log_level log_level_replica log_on_each_node disable_tqdm report_to run_name project
    trackio_space_id trackio_bucket_id trackio_static_space_id
    hub_token hub_private_repo hub_model_id hub_revision
"""
# These tune what a job does in its own way, or are only for the script to read.
_HARMLESS = """
    average_tokens_across_devices ddp_find_unused_parameters ddp_bucket_cap_mb ddp_broadcast_buffers
    ddp_static_graph ddp_backend ddp_timeout local_rank fsdp_config optim_target_modules
    dataloader_pin_memory dataloader_persistent_workers dataloader_prefetch_factor
    dataloader_multiprocessing_context dataloader_in_order logging_nan_inf_filter
    save_only_model save_on_each_node hub_always_push ignore_data_skip
    restore_callback_states_from_checkpoint do_train do_eval do_predict resume_from_checkpoint
"""
ACCEPTED = frozenset(f"{_TRANSLATED} {_LEFT_TO_TRAINER} {_HARMLESS}".split())

_HAS_WHOLE_MODEL = "each worker has the whole model, and the servers have the optimizer"
REFUSED = {
    "deepspeed": _HAS_WHOLE_MODEL,
    "fsdp": _HAS_WHOLE_MODEL,
    "parallelism_config": _HAS_WHOLE_MODEL,
    "auto_find_batch_size": "the batch is part of the job, and the same for every worker",
    "enable_jit_checkpoint": "the job itself saves a checkpoint when it is told to end",
    "skip_memory_metrics": "one process's memory says little of a job",
}


def _differs_from_default(args: transformers.TrainingArguments, name: str) -> bool:
    field = args.__dataclass_fields__[name]
    has_factory = field.default_factory is not dataclasses.MISSING
    value, default = getattr(args, name), field.default_factory() if has_factory else field.default
    # TrainingArguments turns some defaults of None into empty lists or False.
    return bool(value) if default is None else bool(value != default)


def faults_of_arguments(trainer: transformers.Trainer) -> Iterator[str]:
    """The fields that a subclass of TrainingArguments adds are for its own trainer to read."""
    args = trainer.args
    for field in dataclasses.fields(transformers.TrainingArguments):
        if field.name not in ACCEPTED and _differs_from_default(args, field.name):
            reason = REFUSED.get(field.name, "this version of Shoal does not know that argument")
            yield f"{field.name} cannot be kept, since {reason}; remove it"
    if args.push_to_hub and args.hub_strategy in ("checkpoint", "all_checkpoints"):
        yield 'hub_strategy cannot upload checkpoints, which only the servers write; use "end"'
    if args.save_strategy == "best" and not args.load_best_model_at_end:
        yield (
            'save_strategy="best" needs load_best_model_at_end=True, since a job that keeps its '
            "best model also ends with it"
        )
    if args.eval_delay and args.load_best_model_at_end:
        yield "eval_delay cannot leave evaluations out of the choice of the best model; remove it"
    if args.world_size > 1:
        yield (
            "this process is one rank of torchrun or accelerate launch; start the script with "
            "`shoal run cluster.workers=N -- python ...` instead"
        )
    if trainer.is_model_parallel:
        yield "device_map spreads the model over several devices, but a worker has one; remove it"
    if trainer.optimizer is not None or trainer.lr_scheduler is not None:
        yield (
            "`optimizers` cannot be kept, since the servers update the model; give the settings in "
            "TrainingArguments, and any groups under optimizer.groups"
        )
