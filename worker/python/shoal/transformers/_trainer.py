"""Puts a job in the place of Trainer's training loop."""

import functools
from typing import Any, TypeVar, cast

import transformers
from transformers.trainer_utils import TrainOutput

from shoal._errors import SetupRefusal
from shoal._leaving import exit_with_status_2_on_refusal
from shoal.transformers._arguments import faults_of_arguments
from shoal.transformers._callbacks import faults_of_callbacks
from shoal.transformers._earlier_runs import Resume
from shoal.transformers._hub import push_without_the_run
from shoal.transformers._replacing import replaced
from shoal.transformers._subclasses import check_train_method, faults_of_subclass
from shoal.transformers._training import train_in_job
from shoal.transformers._writing import restore_rank

_Class = TypeVar("_Class", bound=type)


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """The Trainer of transformers, whose `train` makes this process a worker of a job."""

    def train(
        self,
        resume_from_checkpoint: Resume = None,
        trial: object = None,
        ignore_keys_for_eval: list[str] | None = None,
    ) -> TrainOutput:
        """Trains until the job is done. With no job to join, it starts one in `output_dir`.

        Afterwards the model has the exported weights in every worker, and one of them is the main
        process, which alone writes files.

        Raises:
            shoal.Refusal: Something cannot be done as Trainer does it, or `output_dir` does not
                hold the run that `resume_from_checkpoint` asks for.
            shoal.Stopped: The job was stopped, or was done before this worker joined.
        """
        exit_with_status_2_on_refusal()
        faults = [*faults_of_arguments(self), *faults_of_subclass(self), *faults_of_callbacks(self)]
        if trial is not None:
            faults.append("hyperparameter_search needs a job for each trial; run a script for each")
        if faults:
            raise SetupRefusal("; and ".join(faults))

        def loop(*arguments: object, **options: object) -> TrainOutput:
            return train_in_job(self, resume_from_checkpoint, ignore_keys_for_eval)

        try:
            # Trainer's method first prepares the model, as for gradient checkpointing.
            with replaced(self, "_inner_training_loop", loop):
                return super().train()
        finally:
            self.is_in_train = False
            if noise := self.__dict__.pop("neftune_hook_handle", None):
                noise.remove()

    def is_world_process_zero(self) -> bool:
        restore_rank()
        return bool(super().is_world_process_zero())

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        restore_rank()
        super().save_model(output_dir, _internal_call)

    def push_to_hub(self, *arguments: Any, **options: Any) -> Any:
        """Uploads what Trainer would, but not the job's key, logs and checkpoints."""
        return push_without_the_run(
            self, functools.partial(super().push_to_hub, *arguments, **options)
        )


def elastic(cls: _Class) -> _Class:
    """Returns a subclass of `cls`, itself a subclass of Trainer, that trains through Shoal."""
    if not isinstance(cls, type) or not issubclass(cls, transformers.Trainer):
        raise TypeError(f"elastic takes a subclass of transformers.Trainer, not {cls!r:.80}")
    if issubclass(cls, Trainer):
        return cls
    check_train_method(cls)
    # With Shoal's class after `cls`, an override of `train` still runs, and its super() is Shoal's.
    bases = (Trainer,) if cls is transformers.Trainer else (cls, Trainer)
    attributes = {"__module__": cls.__module__, "__doc__": cls.__doc__}
    return cast(_Class, type(cls.__name__, bases, attributes))
