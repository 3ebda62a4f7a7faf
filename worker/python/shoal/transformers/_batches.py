"""Computes a micro-batch by the trainer's own `training_step`."""

import contextlib
import math

import torch
import transformers

from shoal._errors import Refusal
from shoal._job import Job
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


def _logged_with(trainer: transformers.Trainer, extras: Extras, inputs: Inputs) -> Sums:
    sums = {
        f"batch_{name}" if name in FIELDS_OF_A_STEP else name: value
        for name, value in extras.take().items()
    }
    amounts = {FLOS: trainer.floating_point_ops(inputs.tensors)}
    if TRL_TOKENS in sums:
        amounts[TRL_TOKENS] = sums[TRL_TOKENS][0]
    if trainer.args.include_num_input_tokens_seen != "no":
        trainer.state.num_input_tokens_seen = 0
        trainer._track_num_input_tokens(inputs.tensors)
        amounts[INPUT_TOKENS] = trainer.state.num_input_tokens_seen
    # The mean of these over the step's batches is the step's total.
    return sums | {name: (float(n) * inputs.batches_in_step, 1) for name, n in amounts.items()}


def train_on(inputs: Inputs, trainer: transformers.Trainer, extras: Extras, job: Job) -> None:
    """Trainer adds up the losses of a step's batches, which `training_step` has scaled already.

    The job divides their sum by the total count, so each counts as 1 and is multiplied by their
    number. That holds for any loss, also one that mixes sums over tokens with means.
    """
    is_done = False

    def backward(loss: torch.Tensor, **options: object) -> None:
        nonlocal is_done
        if is_done:
            raise Refusal(
                f"{type(trainer).__name__}.training_step calls accelerator.backward twice for one "
                "batch; add the losses up, and call it once"
            )
        is_done = True
        share = loss.float() * inputs.batches_in_step
        # The mean of no labels is NaN with a gradient of 0, and Trainer's step goes on. Any other
        # NaN is also in the gradient, where the servers see it.
        share.data.nan_to_num_(0, math.inf, -math.inf)
        job.backward(share, count=1)

    trainer.current_gradient_accumulation_steps = inputs.batches_in_step
    extras.take()
    # Accelerate has put autocast around the model, unless only train.precision asks for it.
    autocast = contextlib.nullcontext() if trainer.accelerator.native_amp else job.autocast()
    with replaced(trainer.accelerator, "backward", backward), autocast:
        trainer.training_step(trainer.model_wrapped, inputs.tensors, inputs.num_items_in_batch)
    if not is_done:
        raise Refusal(
            f"{type(trainer).__name__}.training_step must give its loss to "
            "self.accelerator.backward, as Trainer's does"
        )
    job.log(**_logged_with(trainer, extras, inputs))
