"""Runs a trainer's job from its start to the TrainOutput."""

import contextlib
import functools
import math
import sys
import time
from typing import Any

import transformers
from transformers.trainer_utils import TrainOutput

from shoal._batch import seed_generators
from shoal._job import Job
from shoal._joining import join
from shoal.transformers._batches import Batches
from shoal.transformers._data import Collate, EpochOrders
from shoal.transformers._earlier_runs import Resume, prepare_output_dir
from shoal.transformers._evaluation import Evaluation
from shoal.transformers._extras import Extras
from shoal.transformers._history import AT_START, History
from shoal.transformers._lengths import lengths_of
from shoal.transformers._optimizer import undecayed_parameters
from shoal.transformers._replacing import replaced
from shoal.transformers._settings import job_settings
from shoal.transformers._steps import Layout, Steps
from shoal.transformers._writing import export_files, take_role_after


def _start_state(trainer: transformers.Trainer, steps: int, steps_per_epoch: int) -> None:
    epochs = math.ceil(steps / steps_per_epoch)
    trainer._init_training_state(steps, steps_per_epoch, epochs, None, None)


def _describe_sharing(layout: Layout) -> str:
    batches, size = layout.batches_in(1), layout.micro_batch_size
    sharing = f"{batches} batches of {size}, so up to {batches} workers can share it"
    if batches == 1:
        sharing = f"one batch of {size}, so only one worker at a time can compute it"
    return (
        f"shoal: a step is {sharing}. For more, raise gradient_accumulation_steps, and lower "
        "per_device_train_batch_size to keep the step's size."
    )


class _Run:
    def __init__(self, trainer: transformers.Trainer, ignore_keys: list[str] | None) -> None:
        # A worker has one device, however many Trainer would use through DataParallel.
        trainer.args._n_gpu = min(trainer.args.n_gpu, 1)
        trainer._train_batch_size = trainer.args.train_batch_size
        self._trainer = trainer
        self._loader = trainer.get_train_dataloader()
        self._orders = EpochOrders(self._loader)
        self._extras = Extras(trainer)
        self._batches = Batches(trainer, self._extras)
        self._evaluation = Evaluation(trainer, self._extras, ignore_keys)
        self._settings = job_settings(trainer, self._orders.samples, self._orders.batch_size)
        self._job: Job
        self._layout: Layout

    def train(self, resume: Resume) -> TrainOutput:
        trainer = self._trainer
        trainer.model_wrapped = trainer.accelerator.prepare(trainer.model)
        trainer.model.zero_grad()
        trainer.model.train()
        with contextlib.ExitStack() as stack:
            steps = Steps(trainer, Collate(self._loader), self._orders)
            stack.callback(steps.close)
            # Callbacks and `log` get the whole history once, after the job.
            stack.enter_context(replaced(trainer.callback_handler, "callbacks", []))
            stack.enter_context(replaced(trainer, "log", self._extras.log))
            job = self._job = stack.enter_context(self._join(steps, resume))
            self._layout = Layout(self._orders.samples, job.global_batch_size, job.micro_batch_size)
            _start_state(trainer, job.total_steps, self._layout.steps_per_epoch)
            print(_describe_sharing(self._layout), file=sys.stderr)
            began = time.monotonic()
            first_step = self._compute_batches(steps)
            seconds = time.monotonic() - began
        self._extras.take()
        take_role_after(job, trainer)
        _start_state(trainer, job.total_steps, self._layout.steps_per_epoch)
        trainer.callback_handler.model = trainer.model
        trainer.callback_handler.train_dataloader = self._loader
        try:
            return History(trainer, job, self._layout, self._evaluation).replay(first_step, seconds)
        except Exception as error:
            error.add_note(
                f"Training is done, and the model is in {job.output_dir / 'model'}. "
                "train(resume_from_checkpoint=True) loads it without training again."
            )
            raise

    def _join(self, steps: Steps, resume: Resume) -> Job:
        trainer, options = self._trainer, dict[str, Any]()
        args = trainer.args
        if rows := self._evaluation.rows:
            options |= {"evaluate": self._evaluate_rows, "eval_samples": rows}
        elif args.eval_strategy != "no":
            options |= {"evaluate": self._evaluate_whole}
        # The job needs the order only to look up lengths.
        if self._orders.is_permutation() and (lengths := lengths_of(self._loader)) is not None:
            options |= {"order": self._orders, "lengths": lengths}
        noise = f"{args.label_smoothing_factor:g} {args.neftune_noise_alpha or 0:g}"
        data_id = steps.fingerprint() + noise.encode()
        description = (
            data_id + repr([self._settings[key] for key in ("train", "optimizer")]).encode()
        )
        prepare_output_dir(args.output_dir, resume, trainer.model, description)
        return join(
            trainer.model,
            self._orders.samples,
            config=self._settings,
            no_decay=undecayed_parameters(trainer),
            export_files=export_files(trainer.model),
            data_id=data_id,
            device=args.device,
            **options,
        )

    def _compute_batches(self, steps: Steps) -> int:
        """Returns the first step of which this worker computed a part."""
        job, first_step = self._job, self._job.total_steps + 1
        evaluate_at_start = functools.cache(self._evaluation.evaluate_whole)
        for batch in job:
            first_step = min(first_step, batch.step)
            self._show_progress(batch.step - 1)
            # Only the job knows its initial weights, and it records this batch's values once.
            if self._trainer.args.eval_on_start and (batch.step, batch.position) == (1, 0):
                job.log(**{AT_START + name: (x, 1) for name, x in evaluate_at_start().items()})
                self._trainer.model.train()
            inputs = steps.take(batch, job, self._layout)
            seed_generators(batch.seed, job.device)
            self._batches.train_on(inputs, job, batch.needs_gradient)
        return first_step

    def _show_progress(self, steps_done: int) -> None:
        """A loss or a metric may follow the trainer's state."""
        self._trainer.state.global_step = steps_done
        self._trainer.state.epoch = self._layout.epochs_after(steps_done)

    def _evaluate_rows(self, model: object, rows: list[int]) -> Any:
        self._show_progress(self._job.step)
        return self._evaluation.evaluate_rows(self._trainer.model_wrapped, rows)

    def _evaluate_whole(self, model: object) -> dict[str, float]:
        self._show_progress(self._job.step)
        args, state = self._trainer.args, self._trainer.state
        progress = state.epoch if args.eval_strategy == "epoch" else state.global_step
        return self._evaluation.evaluate_whole() if progress >= args.eval_delay else {}


def train_in_job(
    trainer: transformers.Trainer, resume: Resume, ignore_keys: list[str] | None
) -> TrainOutput:
    output = _Run(trainer, ignore_keys).train(resume)
    args = trainer.args
    # Trainer would have pushed its last checkpoint.
    if args.push_to_hub and args.hub_strategy == "every_save" and args.save_strategy != "no":
        trainer.push_to_hub()
    return output
