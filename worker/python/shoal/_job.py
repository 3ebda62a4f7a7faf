"""The training loop, as a script sees it."""

import atexit
import contextlib
import dataclasses
import math
import operator
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, SupportsIndex

import torch

from shoal._batch import Batch, seed_generators
from shoal._errors import Error, Stopped
from shoal._evaluation import Evaluate, run_evaluation
from shoal._gradients import Sums
from shoal._loading import Loader
from shoal._native import Client
from shoal._watch import Watch
from shoal._weights import Weights

_MAX_COUNT_PER_SAMPLE = 2**24
_MAX_REASON_LENGTH = 1000
_MEAN = 1  # Autograd's number for reduction="mean".


def failure_text(error: BaseException | None) -> str:
    """What the coordinator is told. Empty for Ctrl-C and exits, which are no failures."""
    return (
        f"{type(error).__name__}: {error}"[:_MAX_REASON_LENGTH]
        if isinstance(error, Exception)
        else ""
    )


def _is_mean(loss: torch.Tensor) -> bool:
    """Whether its last operation took one, itself or as a loss function's reduction."""
    node = loss.grad_fn
    reduction = getattr(node, "_saved_reduction", None)
    return node is not None and (node.name().startswith("MeanBackward") or reduction == _MEAN)


@dataclasses.dataclass(frozen=True)
class Parts:
    """What `join` has set up. `cleanup` leaves the job."""

    client: Client
    model: torch.nn.Module
    weights: Weights
    sums: Sums
    watch: Watch
    loader: Loader | None
    evaluate: Evaluate | None
    precision: str
    best_metric: str
    patience: float
    cleanup: contextlib.ExitStack


class Job:
    """This worker's part in a job. Get one from `shoal.join`, and use it in a `with` block.

    Iterating gives micro-batches until the job is done, and the model then holds the final weights.
    Leaving the block in any other way hands the samples at hand to another worker.

    Attributes:
        device: Where the model is, and its inputs belong.
        step: That of the batch at hand, from 1. In `evaluate` and after the loop, the last done.
        total_steps: Of the whole job.
        output_dir: The job's, as the first server sees it.
        is_main: True in exactly one process after the loop, and in none before.
    """

    def __init__(
        self, parts: Parts, device: torch.device, total_steps: int, output_dir: Path
    ) -> None:
        self.device = device
        self.step = 0
        self.total_steps = total_steps
        self.output_dir = output_dir
        self.is_main = False
        self._parts: Parts | None = parts
        self._precision = parts.precision
        self._iterated = False
        self._batch: Batch | None = None  # Until its backward pass.
        self._loss_scale = 1.0
        self._tallies: list[tuple[torch.Tensor, int]] = []
        atexit.register(self.close)

    def __enter__(self) -> "Job":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        parts, self._parts, self._batch = self._parts, None, None
        if parts is not None:
            atexit.unregister(self.close)
            parts.cleanup.__exit__(kind, error, trace)

    def close(self) -> None:
        """Leaves the job, as the end of the `with` block does."""
        self.__exit__(None, None, None)

    def __iter__(self) -> Iterator[Batch]:
        if self._iterated or self._parts is None:
            raise Error("a job is one loop, over all its epochs; set train.epochs in the config")
        self._iterated = True
        return self._batches(self._parts)

    def backward(self, loss: torch.Tensor, count: SupportsIndex) -> None:
        """Adds the batch's gradient to its step. Call it once for each batch.

        Args:
            loss: The SUM of the batch's losses, not their mean.
            count: How many losses that is, such as samples or tokens. The step's gradient and loss
                are divided by the total of its counts. It may be 0.
        """
        if self._parts is None or self._batch is None:
            raise Error("job.backward is called once for each batch; add its losses up first")
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            raise TypeError("loss must be a tensor of one number: the sum of the batch's losses")
        try:
            count = operator.index(count)
        except TypeError as error:
            raise TypeError(f"count must be a whole number, not {count!r}") from error
        if not 0 <= count <= _MAX_COUNT_PER_SAMPLE * len(self._batch.indices):
            raise ValueError(f"count must be from 0 to 2**24 for each sample, not {count}")
        if count > 1 and _is_mean(loss):
            warnings.warn(
                "this loss is a mean, and will be divided by the count again; give job.backward "
                "the sum, or the mean times the count",
                stacklevel=2,
            )
        sums = self._parts.sums
        if name := sums.stray_gradient():
            raise Error(f"{name} has a gradient already; call job.backward, not loss.backward")
        if loss.requires_grad or count > 0:
            sums.collecting = True
            try:
                with torch.autocast(self.device.type, enabled=False):
                    (loss.float() * self._loss_scale).backward()
            finally:
                sums.collecting = False
        self._tallies.append((loss.detach().reshape(()), count))
        self._batch = None

    def autocast(self) -> torch.autocast:
        """PyTorch's autocast for train.precision. With fp16, `backward` scales the loss itself."""
        dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(self._precision)
        return torch.autocast(self.device.type, dtype, enabled=dtype is not None)

    def _batches(self, parts: Parts) -> Iterator[Batch]:
        while (lease := parts.client.wait("next"))["kind"] != "stopped":
            self.step = lease["step"]
            parts.weights.apply(lease["term"])
            parts.watch.look(lease["term"])
            if lease["kind"] == "train":
                yield from self._train(parts, lease)
                continue
            seed_generators(lease["seed"], self.device)
            if lease["kind"] == "finished":
                self.is_main = lease["elected"]
                self.close()
                return
            assert parts.evaluate is not None
            results = run_evaluation(parts.evaluate, parts.model, parts.best_metric)
            texts = {name: repr(value) for name, value in results.items()}
            parts.client.call("finish_evaluation", results=texts)
        raise Stopped

    def _train(self, parts: Parts, lease: dict[str, Any]) -> Iterator[Batch]:
        self._loss_scale = lease["loss_scale"]
        self._tallies = []
        parts.sums.begin(self._loss_scale, lease["fixed_point_unit"], lease["fixed_point_limit"])
        queue = [Batch(**fields) for fields in lease["batches"] + lease["likely_next"]]
        for turn in range(len(lease["batches"])):
            batch = queue[turn]
            if parts.loader:
                data = parts.loader.take(queue[turn:], parts.patience)
                batch = dataclasses.replace(batch, data=data)
            if turn > 0:
                parts.weights.reset_buffers()
            seed_generators(batch.seed, self.device)
            share = len(batch.indices) / lease["step_size"]
            self._batch = batch
            yield batch
            if self._parts is None:
                raise Error("the job was closed inside its loop")
            if self._batch is not None:
                raise Error(
                    "a batch got no job.backward; to leave one out, call "
                    "job.backward(torch.zeros(()), count=0)"
                )
            if name := parts.sums.stray_gradient():
                raise Error(f"{name} got a gradient outside job.backward, which would be lost")
            parts.sums.add_changes(parts.weights.buffers, share, lease["staleness"])
        parts.watch.check()
        unused = parts.sums.finish()
        overflowed = parts.sums.take_overflow()
        tallies = [
            {"loss": repr(math.nan if overflowed else loss.item()), "count": count}
            for loss, count in self._tallies
        ]
        parts.client.call("finish_training", batches=tallies, unused=unused)
