"""Completes the export, and leaves all later writing to the job's main process."""

import copy
from pathlib import Path

import torch
import transformers
from accelerate.state import AcceleratorState, PartialState, is_initialized

from shoal._job import Job
from shoal._tensors import unwrapped

# Whether this process was in a job whose main process was another one.
_is_replica = False


def export_files(model: torch.nn.Module) -> dict[str, str]:
    """Returns what `from_pretrained` needs beside the weights. An adapter has its own file."""
    model = unwrapped(model)
    if not isinstance(model, transformers.PreTrainedModel) or getattr(model, "peft_config", None):
        return {}
    config = copy.deepcopy(model.config)
    config.architectures = [type(model).__name__]
    config.dtype = model.dtype
    files = {"config.json": config.to_json_string()}
    if model.can_generate():
        files["generation_config.json"] = model.generation_config.to_json_string()
    return files


def _set_rank(rank: int) -> None:
    # TrainingArguments.should_save, Trainer.is_world_process_zero and Accelerator.is_main_process
    # all read these, so the guards in Trainer and in scripts work as they do under DDP.
    # Where there is no AcceleratorState, the next one will copy PartialState.
    for state in [PartialState(), AcceleratorState()] if is_initialized() else [PartialState()]:
        state.process_index = state.local_process_index = rank


def restore_rank() -> None:
    """Each new TrainingArguments makes its process rank 0 again."""
    if _is_replica:
        _set_rank(1)


def take_role_after(job: Job, trainer: transformers.Trainer) -> None:
    """Makes this process rank 0 if it is the job's main one, and another rank if not."""
    global _is_replica
    _is_replica = not job.is_main
    _set_rank(int(_is_replica))
    if job.run_folder is None:
        return
    # The command line may have given the job another output_dir.
    if Path(trainer.args.output_dir).resolve() != job.run_folder.resolve():
        trainer.args.output_dir = str(job.run_folder)
    # Every checkpoint would carry the tokenizer if it were among the job's files.
    if job.is_main and trainer.processing_class is not None:
        trainer.processing_class.save_pretrained(job.run_folder / "model")
