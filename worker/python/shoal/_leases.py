"""Hands each micro-batch of the C++ lease loop to the script's loop, and returns the results."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from shoal._base import Base
from shoal._batch import Batch, seed_generators
from shoal._buffers import Buffers
from shoal._early_push import send_unpushed
from shoal._errors import Refusal, Stopped
from shoal._evaluation import run_evaluation, run_evaluation_of_rows
from shoal._gradients import GradientSums
from shoal._job_rows import EvaluationLost, JobRows
from shoal._late_pull import LatePull
from shoal._loading import Loader
from shoal._means import MeanCheck
from shoal._native import Client
from shoal._outdated import Rejoining
from shoal._samples import Samples
from shoal._shortcuts import Shortcuts
from shoal._staging import Staging
from shoal._structure import Structure
from shoal._sums import Term, encoded, terms_of
from shoal._tensors import Slot
from shoal._weights import Weights
from shoal._writes import Writes

Lease = dict[str, Any]
_MAX_COUNT_PER_SAMPLE = 2**24


@dataclasses.dataclass(frozen=True)
class Parts:
    """What `join` has set up."""

    client: Client
    model: torch.nn.Module
    weights: Weights
    sums: GradientSums
    rows: JobRows
    staging: Staging | None
    """None on a CPU, and if only tables are trained."""
    buffers: Buffers
    structure: Structure
    writes: Writes
    shortcuts: Shortcuts
    rejoining: Rejoining
    base: Base
    samples: Samples
    loader: Loader | None
    evaluate: Callable[..., Any] | None
    device: torch.device
    deterministic: bool
    global_batch_size: int
    best_metric: str
    load_timeout: float


@dataclasses.dataclass
class Progress:
    """What a Job still shows once it has let go of its Leases."""

    step: int = 0
    is_main: bool = False
    check_seconds: float = 0
    run_folder: Path | None = None


@dataclasses.dataclass
class _Iteration:
    """One iteration of the script's loop."""

    batch: Batch
    counts: bool
    """If false, the batch serves only a check: its gradient and any job.stop() are dropped."""
    is_last: bool
    """Whether no later batch of the lease counts."""
    loss: torch.Tensor | None = None
    count: int = 0
    logged: list[Term] = dataclasses.field(default_factory=list)


class _LeaseLost(Exception):
    """The lease ended before its weights or rows came, so none of its batches may count."""


def _tallies(iterations: list[_Iteration]) -> list[dict[str, object]]:
    losses = torch.stack([iteration.loss for iteration in iterations]).tolist()
    return [
        {"loss": repr(loss), "count": iteration.count}
        for loss, iteration in zip(losses, iterations, strict=True)
    ]


def _path(text: str | None) -> Path | None:
    return Path(os.fsdecode(bytes.fromhex(text))) if text else None


class Leases:
    """Computes leases, and checks that the script does nothing that the servers would lose."""

    def __init__(self, parts: Parts) -> None:
        self.progress = Progress()
        self._parts = parts
        self._process = os.getpid()
        self._means = MeanCheck()
        self._lease: Lease = {}
        self._iteration: _Iteration | None = None
        self._earlier_iterations: list[_Iteration] = []
        self._evaluating = False
        self._stopping = False
        self._unchecked_batches = 0

    def in_own_process(self) -> bool:
        return os.getpid() == self._process

    def _refuse_in_child(self, action: str) -> None:
        if not self.in_own_process():
            raise Refusal(
                f"a forked process cannot {action}; only the one that called shoal.join is a worker"
            )

    @contextlib.contextmanager
    def _checking(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.progress.check_seconds += time.perf_counter() - began

    def _own_use(self) -> contextlib.AbstractContextManager[None]:
        """Surrounds code that looks at all parameters, so that it awaits none of them."""
        pull = self._parts.shortcuts.pull
        return pull.own_use() if pull else contextlib.nullcontext()

    @property
    def _lost(self) -> bool:
        pull = self._parts.shortcuts.pull
        return self._parts.rows.lost or bool(pull and pull.lost)

    def run(self) -> Iterator[Batch]:
        """Ends when the job is done, and raises Stopped if this worker's part ends before."""
        parts = self._parts
        self._refuse_in_child("run the job's loop")
        parts.buffers.keep_present_values()
        parts.structure.check()
        parts.writes.check_since_join()
        parts.base.check()
        parts.weights.store()
        parts.rows.begin_loop()
        while (lease := self._next_lease())["kind"] != "stopped":
            self._lease, self._stopping = lease, False
            self.progress.step = lease["step"]
            with self._own_use():
                parts.weights.apply(lease["term"])
            parts.rejoining.check()
            parts.buffers.apply()
            parts.rows.begin_lease()
            if lease["kind"] in ("train", "check"):
                compute = self._train if lease["kind"] == "train" else self._check_data
                try:
                    yield from compute(lease)
                except _LeaseLost:
                    self._undo_batches()
            elif lease["kind"] == "evaluate":
                self._evaluate(lease)
            else:
                seed_generators(lease["seed"], parts.device)
                self.progress.is_main = lease["elected"]
                self.progress.run_folder = _path(lease["run_folder"])
                parts.rows.finish_loop(_path(lease["export"]), lease["collected_tables"])
                return
        raise Stopped

    def _next_lease(self) -> Lease:
        """Waits for a lease and its weights, whose copies to a GPU are then queued."""
        client, staging = self._parts.client, self._parts.staging
        if pull := self._parts.shortcuts.pull:
            return self._next_lease_before_its_weights(pull)
        while True:
            lease: Lease = client.wait("next", in_parts=staging is not None)
            if staging is None or lease["kind"] == "stopped":
                return lease
            if lease["kind"] != "pulling":
                staging.upload(lambda end: True)
                return lease
            if staging.upload(lambda end: client.wait("await_weights", end=end)):
                return dict(client.call("begin_training"))

    def _next_lease_before_its_weights(self, pull: LatePull) -> Lease:
        client = self._parts.client
        while (lease := client.wait("next", postpones_pull=True))["kind"] == "pulling":
            if pull.begin():
                return dict(client.call("begin_training"))
        if lease["kind"] != "stopped":
            pull.note_whole_pull()
        return dict(lease)

    def _train(self, lease: Lease) -> Iterator[Batch]:
        parts = self._parts
        self._begin_batches(lease)
        queue = list(map(parts.samples.batch, lease["batches"] + lease["likely_next"]))
        iterations = self._earlier_iterations = []
        for index in range(len(lease["batches"])):
            is_last = index == len(lease["batches"]) - 1
            iteration = yield from self._run_batch(queue[index:], counts=True, is_last=is_last)
            iterations.append(iteration)
            yield from self._add_buffer_changes(iteration, lease)
        coming_lengths = parts.samples.lengths_in(lease["coming"])
        if parts.shortcuts.pull:
            parts.shortcuts.pull.end()
            self.progress.check_seconds += parts.shortcuts.pull.check_seconds
        if self._lost:
            raise _LeaseLost
        self._check_model()
        unused = parts.sums.finish()
        send_unpushed(parts.client, parts.sums)
        batches, overflowed = _tallies(iterations), parts.sums.overflowed()
        self._push_from_device()
        parts.client.call(
            "finish_training",
            batches=batches,
            overflowed=overflowed,
            unused=unused,
            logged=encoded([term for iteration in iterations for term in iteration.logged]),
            coming_lengths=coming_lengths,
            ends_job=self._stopping,
        )
        if parts.shortcuts.heap:
            parts.shortcuts.heap.review()

    def _undo_batches(self) -> None:
        """Leaves the model as a finished lease would, and refuses nothing."""
        parts = self._parts
        if parts.shortcuts.pull:
            parts.shortcuts.pull.end()
        parts.buffers.reset()
        with self._own_use():
            parts.weights.move_back()
            if parts.deterministic:
                parts.writes.undo_rounding()
        self._unchecked_batches = 0

    def _push_from_device(self) -> None:
        """Pushes each bucket that is left as soon as it is on the host."""
        if self._parts.staging:
            for begin in self._parts.staging.arrivals():
                self._parts.client.call("release", begin=begin)

    def _may_push_from_device(self, loss: torch.Tensor) -> bool:
        parts = self._parts
        # A push runs from the end of the flat space, where the buffers lie, and the rest of the
        # batch may change those. An overflow in fixed point is known only after the pass.
        if parts.staging is None or parts.staging.has_buffers or parts.deterministic:
            return False
        return self._may_push_in_backward(loss)

    def _may_push_in_backward(self, loss: torch.Tensor) -> bool:
        """Whether the lease's last backward pass, which is about to begin, may push what it sums.

        Shards keep what is pushed, so any doubt leaves the push until after the lease's checks.
        """
        with self._own_use(), self._checking():
            losses = torch.stack([loss, *(earlier.loss for earlier in self._earlier_iterations)])
            return self._parts.writes.none_so_far() and bool(losses.isfinite().all())

    def _check_data(self, lease: Lease) -> Iterator[Batch]:
        self._begin_batches(lease)
        batch = self._parts.samples.batch(lease["batch"] | {"needs_gradient": False})
        iteration = yield from self._run_batch([batch], counts=False)
        self._parts.buffers.read_changed()
        self._parts.buffers.reset()
        self._check_model()
        self._parts.client.call("finish_check", batch=_tallies([iteration])[0])

    def _evaluate(self, lease: Lease) -> None:
        parts = self._parts
        with parts.weights.undoing_changes(), parts.structure.keeping_unset_buffers():
            self._evaluating = True
            parts.rows.begin_evaluation()
            try:
                results = encoded(self._call_evaluate(lease))
            except (EvaluationLost, Exception):
                # The callback, or TorchScript within it, may have raised another error instead.
                if not parts.rows.lost:
                    raise
            self._refuse_in_child("return from evaluate")
            parts.rows.end()
            self._evaluating = False
        parts.buffers.reset()
        if parts.rows.lost:
            return
        parts.structure.check()
        parts.base.check()
        parts.client.call("finish_evaluation", results=results, ends_job=self._stopping)

    def _call_evaluate(self, lease: Lease) -> list[Term]:
        parts = self._parts
        assert parts.evaluate is not None
        if "batches" in lease:
            return run_evaluation_of_rows(
                parts.evaluate, parts.model, lease["batches"], parts.device
            )
        seed_generators(lease["seed"], parts.device)
        return run_evaluation(parts.evaluate, parts.model, parts.best_metric)

    def _begin_batches(self, lease: Lease) -> None:
        sums, pull = self._parts.sums, self._parts.shortcuts.pull
        with self._own_use():
            sums.begin(lease["loss_scale"], lease["fixed_point_unit"], lease["fixed_point_limit"])
            with self._checking():
                self._parts.writes.begin(lease["term"], later=pull.guarded if pull else ())

    def _run_batch(
        self, queue: Sequence[Batch], counts: bool, is_last: bool = False
    ) -> Generator[Batch, None, _Iteration]:
        """Yields the first of `queue`. The others are those that are expected to follow."""
        parts, batch = self._parts, queue[0]
        if parts.loader:
            batch = dataclasses.replace(batch, data=parts.loader.take(queue, parts.load_timeout))
        seed_generators(batch.seed, parts.device)
        self.progress.step = batch.step
        iteration = self._iteration = _Iteration(batch, counts, is_last)
        parts.rows.begin_batch()
        if parts.shortcuts.push:
            parts.shortcuts.push.begin_batch()
        yield batch
        self._refuse_in_child("run the job's loop")
        parts.rows.end()
        self._iteration = None
        if self._lost:
            raise _LeaseLost
        if iteration.loss is None:
            raise Refusal(
                "a batch got no job.backward; to leave one out, call "
                "job.backward(torch.zeros(()), count=0)"
            )
        self._refuse_stray_gradient("got a gradient outside job.backward, which would be lost")
        self._unchecked_batches += 1
        if parts.deterministic:
            self._check_writes()
        return iteration

    def _add_buffer_changes(self, iteration: _Iteration, lease: Lease) -> Iterator[Batch]:
        parts, batch = self._parts, iteration.batch
        with self._checking():
            changed = parts.buffers.read_changed()
            parts.buffers.check(changed)
        share = len(batch.indices) / lease["step_size"]
        is_alone = share == 1 and lease["staleness"] == 0
        if not is_alone and parts.buffers.count_changes_for_trial(changed):
            other = parts.samples.batch(
                parts.client.call("neighbour", step=batch.step, position=batch.position)
            )
            changed = {index: values.clone() for index, values in changed.items()}
            try:
                with self._checking():
                    yield from parts.buffers.learn_kinds(
                        changed, lambda: self._run_batch([other], counts=False)
                    )
            except _LeaseLost:
                parts.buffers.uncount_changes(changed)
                raise
        for indices, changes in parts.buffers.changes(changed, share, lease["staleness"]):
            parts.sums.add_joined(indices, changes, only_finite=iteration.count == 0)
        parts.buffers.reset()

    def _check_model(self) -> None:
        with self._own_use(), self._checking():
            self._parts.structure.check()
        if self._unchecked_batches:
            self._check_writes()

    def _check_writes(self) -> None:
        with self._own_use(), self._checking():
            self._parts.structure.check_parameter_shapes()
            self._parts.writes.check(self._unchecked_batches)
            self._parts.base.check()
            self._parts.weights.move_back()
            if self._parts.deterministic:
                self._parts.writes.undo_rounding()
        self._unchecked_batches = 0

    def _refuse_stray_gradient(self, fault: str) -> None:
        slot = self._parts.sums.stray_gradient() or self._parts.rows.stray_gradient()
        if slot and slot.frozen:
            raise Refusal(
                f"{slot.name} was frozen at shoal.join, by requires_grad or model.freeze, and has "
                "been unfrozen; join with it trainable, and in the loop set its requires_grad by "
                "batch.step"
            )
        if slot:
            raise Refusal(f"{slot.name} {fault}")

    def backward(self, loss: torch.Tensor, count: int) -> None:
        self._refuse_in_child("call job.backward")
        parts, iteration = self._parts, self._iteration
        if iteration is None or iteration.loss is not None:
            raise Refusal("job.backward is called once for each batch; add its losses up first")
        parts.rows.fill()
        if not self._lost:
            self._check_loss(loss, count, len(iteration.batch.indices))
        if count == 0 and not loss.isfinite().all():  # The mean of no values is NaN.
            loss = torch.zeros(())
        # The loss is read when the lease ends, and a CUDA graph may have reused its memory by then.
        kept = loss.detach().reshape(()).to(parts.device, torch.float64, copy=True)
        pushes = iteration.is_last and self._may_push_from_device(kept)
        discard, scale = not iteration.counts or self._lost, self._lease["loss_scale"]
        shortcuts = parts.shortcuts.in_backward(
            loss, iteration.is_last, lambda: self._may_push_in_backward(kept)
        )
        with (
            parts.rows.collecting(discard, count == 0, scale),
            parts.sums.collecting(discard, count == 0, iteration.is_last),
            torch.autocast(parts.device.type, enabled=False),
            contextlib.nullcontext() if discard or count == 0 else shortcuts,
        ):
            is_needed = count > 0 and not self._lost and iteration.batch.needs_gradient
            if loss.requires_grad or is_needed:
                (loss.float() * scale).backward()
        iteration.loss, iteration.count = kept, count
        if pushes and not parts.rows.lost:
            self._push_from_device()

    def _check_loss(self, loss: torch.Tensor, count: int, samples: int) -> None:
        if not 0 <= count <= _MAX_COUNT_PER_SAMPLE * samples:
            raise Refusal(f"count must be from 0 to 2**24 for each sample, not {count}")
        self._refuse_stray_gradient("has a gradient already; call job.backward, not loss.backward")
        with self._checking():
            self._means.check(loss, count)

    def log(self, values: Mapping[str, object]) -> None:
        self._refuse_in_child("call job.log")
        if self._iteration is None:
            raise Refusal("job.log is called in a batch; evaluate returns its results instead")
        self._iteration.logged += terms_of(values, "job.log was given")

    def stop(self) -> None:
        self._refuse_in_child("call job.stop()")
        if self._iteration is None and not self._evaluating:
            raise Refusal(
                "job.stop() ends the job after the step at hand, so call it in a batch or in "
                "evaluate; to end a job from outside, use `shoal stop`"
            )
        self._stopping |= self._iteration is None or self._iteration.counts

    @contextlib.contextmanager
    def refusing_own_optimizers(self, slots: list[Slot]) -> Iterator[None]:
        """Refuses a step after job.backward, which has taken the gradients that it needs."""

        def before_step(optimizer: torch.optim.Optimizer, *arguments: object) -> None:
            if self._iteration is None or self._iteration.loss is None:
                return
            own = {id(tensor) for group in optimizer.param_groups for tensor in group["params"]}
            shared = [slot for slot in slots if id(slot.tensor) in own and not slot.frozen]
            if shared and all(slot.tensor.grad is None for slot in shared):
                raise Refusal(
                    f"the script's {type(optimizer).__name__} has no effect on {shared[0].name}, "
                    "since the servers update the model; remove it, and give its settings under "
                    "`optimizer` in the config"
                )

        with register_optimizer_step_pre_hook(before_step):
            yield

    def refusal_behind(self, error: BaseException) -> Refusal | None:
        """Explains batch norm's error about a micro-batch of one sample."""
        is_batch_norm_error = "Expected more than 1 value per channel" in str(error)
        if (
            not is_batch_norm_error
            or self._iteration is None
            or len(self._iteration.batch.indices) != 1
        ):
            return None
        if self._lease["step_size"] < self._parts.global_batch_size:
            advice = "set train.drop_last: true to leave out an epoch's short last step"
        else:
            advice = "choose a train.micro_batch_size that leaves no sample of a step alone"
        return Refusal(
            f"step {self._iteration.batch.step} has a micro-batch of one sample, on which batch "
            f"norm cannot train; {advice}"
        )
