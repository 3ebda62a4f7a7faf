"""Decides whether `train` continues the run that its output_dir holds."""

import os
import sys
from pathlib import Path

from shoal._errors import Refusal
from shoal._launching import outlook
from shoal._launching_folder import earlier_run, set_aside_earlier_run
from shoal._launching_script import this_script

Resume = str | os.PathLike[str] | bool | None

# This file of output_dir has the digest of the code and arguments that last began a job there.
_SCRIPT_FILE = ".trainer-script"
_FOREIGN_CHECKPOINT = (
    "a job cannot take over the optimizer's state of transformers' Trainer; finish that run with "
    "it, or load the model from its checkpoint with from_pretrained and call train() without "
    "resume_from_checkpoint"
)


def _newest_checkpoint(folder: Path) -> Path | None:
    numbered = {
        int(number): path
        for path in folder.glob("checkpoints/step-*")
        if (number := path.name.removeprefix("step-")).isdecimal()
    }
    return numbered[max(numbered)].resolve() if numbered else None


def _check_resume(folder: Path, resume: Resume) -> None:
    if isinstance(resume, str | os.PathLike):
        path = Path(resume).resolve()
        if path not in (folder.resolve(), _newest_checkpoint(folder)):
            if (path / "trainer_state.json").exists():
                raise Refusal(f"resume_from_checkpoint is {resume}, but {_FOREIGN_CHECKPOINT}")
            raise Refusal(
                f"resume_from_checkpoint is {resume}, but a job resumes only from the newest "
                f"checkpoint of its output_dir, {folder}; give True, or start a new run from the "
                "model that `shoal export` writes"
            )
    if earlier_run(folder) is not None or _newest_checkpoint(folder):
        return
    if foreign := sorted(folder.glob("checkpoint-*")):
        raise Refusal(f"resume_from_checkpoint found {foreign[-1]}, but {_FOREIGN_CHECKPOINT}")
    raise Refusal(f"resume_from_checkpoint is set, but {folder} holds no run; leave it out")


def prepare_output_dir(output_dir: str, resume: Resume) -> None:
    """Leaves in the job's folder only a run that is to be continued.

    Without `resume`, Trainer starts anew. An unfinished run of the very same script is continued
    all the same, since that leads to the same model. Any other run is moved aside.
    """
    job = outlook(output_dir)
    folder = job.output_dir
    # Every worker of a running job comes here too, also a late or a restarted one.
    if not job.begins_job or folder is None:
        return
    script, record = this_script(0).identity, folder / _SCRIPT_FILE
    is_same_script = record.exists() and record.read_text() == script
    if resume:
        _check_resume(folder, resume)
    elif is_same_script and earlier_run(folder) not in (None, "finished"):
        print(
            f"shoal: continuing this script's unfinished run in {folder}. To start anew, choose "
            "another output_dir.",
            file=sys.stderr,
        )
    elif moved_to := set_aside_earlier_run(folder):
        print(
            f"shoal: starting anew, as train() does without resume_from_checkpoint. The earlier "
            f"run is now in {moved_to}.",
            file=sys.stderr,
        )
    folder.mkdir(parents=True, exist_ok=True)
    record.write_text(script)
