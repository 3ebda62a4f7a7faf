"""The training loop, as a script sees it."""

import atexit
import contextlib
import operator
import sys
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import SupportsIndex

import torch

from shoal._batch import Batch
from shoal._errors import Refusal
from shoal._leases import Leases
from shoal._sums import SumAndCount


class Job:
    """This worker's part in a job. Get one from `shoal.join`, and use it in a `with` block.

    Iterating gives micro-batches until the job is done, and the model then holds the weights that
    were exported. To end early, call `stop` and let the loop end by itself.

    Attributes:
        device: Where the model is, and its inputs belong.
        total_steps: How many steps the job has, if nothing ends it early.
        global_batch_size: The samples of a full step.
        micro_batch_size: The samples of a full batch.
        output_dir: The job's output folder, as the first server sees it.
    """

    def __init__(
        self,
        leases: Leases,
        cleanup: contextlib.ExitStack,
        *,
        device: torch.device,
        precision: str,
        total_steps: int,
        global_batch_size: int,
        micro_batch_size: int,
        output_dir: Path,
    ) -> None:
        self.device = device
        self.total_steps = total_steps
        self.global_batch_size = global_batch_size
        self.micro_batch_size = micro_batch_size
        self.output_dir = output_dir
        self._leases: Leases | None = leases
        self._progress = leases.progress
        self._cleanup = cleanup
        self._precision = precision
        self._iterated = False
        atexit.register(self._close_at_exit)

    @property
    def step(self) -> int:
        """The batch's step, from 1. In `evaluate` and after the loop, the last step done."""
        return self._progress.step

    @property
    def is_main(self) -> bool:
        """True in exactly one process after the loop, and in none before."""
        return self._progress.is_main

    @property
    def run_folder(self) -> Path | None:
        """After the loop, the job's output folder as this process sees it, if it does."""
        return self._progress.run_folder

    @property
    def check_seconds(self) -> float:
        """The time that this worker has spent on checking what the script does in its batches."""
        return self._progress.check_seconds

    def __enter__(self) -> "Job":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        refusal = self._leases.refusal_behind(error) if self._leases and error else None
        self._leave(refusal or error)
        if refusal:
            raise refusal from error

    def close(self) -> None:
        """Leaves the job, as the end of the `with` block does."""
        self._leave(None)

    def _close_at_exit(self) -> None:
        # Python keeps the exception that ended the script there, if one did.
        self._leave(getattr(sys, "last_value", None))

    def _leave(self, error: BaseException | None) -> None:
        # A forked child has the worker's objects, but neither its threads nor its place in the job.
        if self._leases is None or not self._leases.in_own_process():
            return
        self._leases = None
        atexit.unregister(self._close_at_exit)
        if error is None:
            self._cleanup.close()
        else:
            # contextlib gives the error the traceback that it is passed.
            self._cleanup.__exit__(type(error), error, error.__traceback__)

    def __iter__(self) -> Iterator[Batch]:
        if self._iterated or self._leases is None:
            raise Refusal("a job is one loop, over all its epochs; set train.epochs in the config")
        self._iterated = True
        return self._batches(self._leases)

    def _batches(self, leases: Leases) -> Iterator[Batch]:
        try:
            for batch in leases.run():
                yield batch
                if self._leases is None:
                    raise Refusal("the job was closed inside its loop")
        except Exception as error:
            # The loop cannot go on, even if the script catches the error inside its `with` block.
            self._leave(error)
            raise
        self.close()

    def backward(self, loss: torch.Tensor, count: SupportsIndex) -> None:
        """Adds the batch's gradient to its step. Call it once for each batch.

        Args:
            loss: The SUM of the batch's losses, not their mean.
            count: How many losses that is, such as samples or tokens. The step's gradient and loss
                are divided by the total of its counts. It may be 0, and what is not finite in such
                a batch then adds nothing.
        """
        if self._leases is None:
            raise Refusal("job.backward is called once for each batch, inside the loop")
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            raise Refusal("loss must be a tensor of one number: the sum of the batch's losses")
        try:
            count = operator.index(count)
        except TypeError:
            raise Refusal(f"count must be a whole number, not {count!r}") from None
        self._leases.backward(loss, count)

    def log(self, /, **values: SumAndCount) -> None:
        """Adds to means that are logged with the batch's step, as in `job.log(accuracy=(7, 8))`.

        Each value is a sum and a count. Each batch counts once, however often it is computed.
        """
        if self._leases is None:
            raise Refusal("job.log is called in a batch, inside the loop")
        self._leases.log(values)

    def stop(self) -> None:
        """Ends the job as if it were done: after the batch's step, or at once from `evaluate`.

        Go on with the batch and the loop, which ends by itself in every worker. The call counts
        only if this computation of the batch does, so decide on it from the batch and the model.
        """
        if self._leases is None:
            raise Refusal("job.stop() was called after the loop; call it in a batch or in evaluate")
        self._leases.stop()

    def autocast(self) -> torch.autocast:
        """PyTorch's autocast for train.precision. With fp16, `backward` scales the loss itself."""
        dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(self._precision)
        return torch.autocast(self.device.type, dtype, enabled=dtype is not None)
