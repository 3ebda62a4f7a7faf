"""Computes micro-batches by the trainer's own `training_step`."""

import contextlib
import math
from typing import Any

import torch
import transformers

from shoal._errors import Refusal
from shoal._job import Job
from shoal.transformers._code import overrides
from shoal.transformers._extras import (
    FIELDS_OF_A_STEP,
    FLOS,
    INPUT_TOKENS,
    TRL_TOKENS,
    Extras,
    Sums,
)
from shoal.transformers._replacing import replaced
from shoal.transformers._steps import Inputs


class Batches:
    """Make it before the job is joined."""

    def __init__(self, trainer: transformers.Trainer, extras: Extras) -> None:
        self._trainer, self._extras = trainer, extras
        self._main_input = getattr(trainer.model, "main_input_name", "input_ids")
        # Trainer counts the parameters for each batch, which here would wait for all to be pulled.
        self._flos_per_value = None
        if not overrides(trainer, "floating_point_ops"):
            self._flos_per_value = trainer.floating_point_ops({self._main_input: torch.zeros(1)})

    def train_on(self, inputs: Inputs, job: Job, needs_gradient: bool) -> None:
        """Trainer adds up the losses of a step's batches, which `training_step` has scaled already.

        The job divides their sum by the total count, so each counts as 1 and is multiplied by their
        number. That holds for any loss, also one that mixes sums over tokens with means.
        """
        trainer, is_done = self._trainer, False

        def backward(loss: torch.Tensor, **options: object) -> None:
            nonlocal is_done
            if is_done:
                raise Refusal(
                    f"{type(trainer).__name__}.training_step calls accelerator.backward twice for "
                    "one batch; add the losses up, and call it once"
                )
            is_done = True
            share = loss.float() * inputs.batches_in_step
            # The mean of no labels is NaN with a gradient of 0, and Trainer's step goes on. Any
            # other NaN is also in the gradient, where the servers see it.
            share.data.nan_to_num_(0, math.inf, -math.inf)
            job.backward(share if needs_gradient else share.detach(), count=1)

        trainer.current_gradient_accumulation_steps = inputs.batches_in_step
        self._extras.take()
        # Accelerate has put autocast around the model, unless only train.precision asks for it.
        autocast = contextlib.nullcontext() if trainer.accelerator.native_amp else job.autocast()
        with replaced(trainer.accelerator, "backward", backward), autocast:
            trainer.training_step(trainer.model_wrapped, inputs.tensors, inputs.num_items_in_batch)
        if not is_done:
            raise Refusal(
                f"{type(trainer).__name__}.training_step must give its loss to "
                "self.accelerator.backward, as Trainer's does"
            )
        job.log(**self._logged_with(inputs))

    def _flos_of(self, tensors: Any) -> float:
        if self._flos_per_value is None:
            return float(self._trainer.floating_point_ops(tensors))
        if not self._flos_per_value or self._main_input not in tensors:
            return 0
        return float(self._flos_per_value * tensors[self._main_input].numel())

    def _logged_with(self, inputs: Inputs) -> Sums:
        trainer = self._trainer
        sums = {
            f"batch_{name}" if name in FIELDS_OF_A_STEP else name: value
            for name, value in self._extras.take().items()
        }
        amounts = {FLOS: self._flos_of(inputs.tensors)}
        if TRL_TOKENS in sums:
            amounts[TRL_TOKENS] = sums[TRL_TOKENS][0]
        if trainer.args.include_num_input_tokens_seen != "no":
            trainer.state.num_input_tokens_seen = 0
            trainer._track_num_input_tokens(inputs.tensors)
            amounts[INPUT_TOKENS] = trainer.state.num_input_tokens_seen
        # The mean of these over the step's batches is the step's total.
        return sums | {name: (n * inputs.batches_in_step, 1) for name, n in amounts.items()}
