"""Decides whether `train` continues the run that its output_dir holds."""

import hashlib
import itertools
import os
import sys
from pathlib import Path

import torch

from shoal._base import checksum_of
from shoal._errors import SetupRefusal
from shoal._launching import outlook
from shoal._launching_folder import earlier_run, set_aside_earlier_run
from shoal._launching_script import this_script
from shoal._tensors import all_slots

Resume = str | os.PathLike[str] | bool | None

# This file of output_dir describes the call that last began a job: its digest, that of its weights,
# and the id of any Slurm job, with the word `again` if that job had made the same call before.
_ORIGIN_FILE = ".trainer-origin"
# These are the output_dir of TrainingArguments that name none, and of a Trainer without arguments.
_DEFAULT_FOLDERS = ("trainer_output", "tmp_trainer")
_FOREIGN_CHECKPOINT = (
    "a job cannot take over the optimizer's state of transformers' Trainer; finish that run with "
    "it, or load the model from its checkpoint with from_pretrained and call train() without "
    "resume_from_checkpoint"
)

# It numbers the jobs that this process begins, as in a loop over folds or models.
_calls = itertools.count()


def _newest_checkpoint(folder: Path) -> Path | None:
    numbered = {
        int(number): path
        for path in folder.glob("checkpoints/step-*")
        if (number := path.name.removeprefix("step-")).isdecimal()
    }
    return numbered[max(numbered)].resolve() if numbered else None


def _refusal_of_path(resume: str | os.PathLike[str], folder: Path) -> SetupRefusal:
    if (Path(resume) / "trainer_state.json").exists():
        return SetupRefusal(f"resume_from_checkpoint is {resume}, but {_FOREIGN_CHECKPOINT}")
    return SetupRefusal(
        f"resume_from_checkpoint is {resume}, but a job resumes only from the newest checkpoint "
        f"of its output_dir, {folder}; give True, or start a new run from the model that "
        "`shoal export` writes"
    )


def _check_path(resume: Resume, folders: list[Path], begins_job: bool) -> None:
    """`folders` has the job's folder first, and then any other name for it."""
    if not resume or not isinstance(resume, str | os.PathLike):
        return
    path, own = Path(resume).resolve(), [folder.resolve() for folder in folders]
    # By the time that a worker joins, the job may have written newer checkpoints.
    was_newest = not begins_job and path.parent in [folder / "checkpoints" for folder in own]
    if path not in [*own, _newest_checkpoint(folders[0])] and not was_newest:
        raise _refusal_of_path(resume, folders[0])


def _check_for_a_run(folder: Path) -> None:
    if earlier_run(folder) is not None or _newest_checkpoint(folder):
        return
    if foreign := sorted(folder.glob("checkpoint-*")):
        raise SetupRefusal(f"resume_from_checkpoint found {foreign[-1]}, but {_FOREIGN_CHECKPOINT}")
    raise SetupRefusal(f"resume_from_checkpoint is set, but {folder} holds no run; leave it out")


def _weights_digest(model: torch.nn.Module) -> str:
    """Leaves out a PEFT model's base, which the job itself compares."""
    has_base = bool(getattr(model, "peft_config", None))
    return checksum_of([slot for slot in all_slots(model) if not (has_base and slot.frozen)], "")


def prepare_output_dir(
    output_dir: str, resume: Resume, model: torch.nn.Module, description: bytes
) -> None:
    """Leaves in the job's folder only a run that is to be continued.

    Without `resume`, Trainer starts anew. An unfinished run is continued all the same if it has
    this script, `description` and weights, and the user has named its folder or Slurm has requeued
    its job. A run of another script or `description` is moved aside.
    """
    job = outlook(output_dir)
    folder = job.output_dir or Path(output_dir)
    _check_path(resume, [folder] if job.begins_job else [folder, Path(output_dir)], job.begins_job)
    # Every worker of a running job comes here too, also a late or a restarted one.
    if not job.begins_job or job.output_dir is None:
        return
    call = hashlib.sha256(this_script(next(_calls)).identity.encode() + description).hexdigest()
    weights, record = _weights_digest(model), folder / _ORIGIN_FILE
    earlier = record.read_text().split() if record.exists() else []
    batch_job = os.environ.get("SLURM_JOB_ID", "")
    if resume:
        _check_for_a_run(folder)
    elif earlier[:1] == [call] and earlier_run(folder) not in (None, "finished"):
        is_named = os.fspath(output_dir) not in _DEFAULT_FOLDERS or "output_dir" in job.overrides
        was_requeued = os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0")
        is_own = is_named or (was_requeued and earlier[2:] == [batch_job])
        _continue_run(folder, is_own, has_same_weights=earlier[1:2] == [weights])
    else:
        _start_anew(folder)
        # After a requeue, two equal calls of one batch script could not be told apart.
        if earlier[:1] == [call] and earlier[2:] in ([batch_job], [batch_job, "again"]):
            batch_job += " again"
    folder.mkdir(parents=True, exist_ok=True)
    record.write_text(f"{call}\n{weights}\n{batch_job}\n")


def _continue_run(folder: Path, is_own: bool, has_same_weights: bool) -> None:
    """`is_own` says whether more than the default output_dir has led this call to `folder`."""
    if is_own and has_same_weights:
        print(
            f"shoal: continuing this script's unfinished run in {folder}. To start anew, choose "
            "another output_dir.",
            file=sys.stderr,
        )
    elif not _newest_checkpoint(folder):
        _start_anew(folder)
    else:
        doubt = (
            "may have had other data or another model, since output_dir is not set"
            if has_same_weights
            else "began from other weights, of another model or of new layers that were not seeded"
        )
        raise SetupRefusal(
            f"{folder} has an unfinished run of this script that {doubt}; to continue it, call "
            "train(resume_from_checkpoint=True), and to start anew, choose another output_dir"
        )


def _start_anew(folder: Path) -> None:
    if moved_to := set_aside_earlier_run(folder):
        print(
            "shoal: starting anew, as train() does without resume_from_checkpoint. The earlier "
            f"run is now in {moved_to}.",
            file=sys.stderr,
        )
