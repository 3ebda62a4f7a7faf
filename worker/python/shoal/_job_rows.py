"""The tables of a job, whose rows this worker pulls and whose gradients it hands to the client."""

import contextlib
import enum
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import torch

from shoal._errors import Refusal
from shoal._exported_rows import open_export
from shoal._lookup import Lookup
from shoal._native import Client
from shoal._pending import Backlog
from shoal._table import StoredRows, Table
from shoal._tensors import Slot

IN_LOAD = (
    "rows can be looked up only in a batch or in evaluate, and only by the process that called "
    "shoal.join; let `load` return the ids"
)
# For so long a lookup waits on the script's thread, which is quicker but serves no signal.
_PATIENCE_S = 0.2


class EvaluationLost(BaseException):
    """Unwinds `evaluate`, which may write files and so must not go on with the wrong rows."""


class _Phase(enum.Enum):
    JOINED = enum.auto()
    """The loop has not begun, and tables still have the rows with which they joined."""
    BETWEEN = enum.auto()
    BATCH = enum.auto()
    EVALUATION = enum.auto()


class JobRows:
    """Call `begin_loop`, and then put each batch and evaluation between `begin_*` and `end`.

    Attributes:
        lost: Whether the lease ended before some rows came. Lookups then give initial rows.
    """

    _with_a_batch: ClassVar["JobRows | None"] = None

    def __init__(self, client: Client, slots: list[Slot], tables: list[Table]) -> None:
        self.lost = False
        self._client = client
        self._slots = slots
        self._tables = tables
        self._indices = {table: index for index, table in enumerate(tables)}
        self._process = os.getpid()
        self._phase = _Phase.JOINED
        self._backlog = Backlog(self._pull)
        self._batch: object = None
        self._keeps_rows = False
        self._read_whole: dict[Table, torch.Tensor] = {}
        self._collected: list[tuple[Lookup, torch.Tensor]] | None = None
        self._requires_grad: list[bool] = []
        for table in tables:
            table.job = self

    @classmethod
    def any_has_a_batch(cls) -> bool:
        return cls._with_a_batch is not None

    def begin_loop(self) -> None:
        self._phase = _Phase.BETWEEN
        for table in self._tables:
            table.drop_rows(
                "its rows were on the servers, and the job's loop did not finish; "
                "`shoal export RUN_DIR --output DIR` writes those of the last checkpoint"
            )

    def begin_lease(self) -> None:
        self.lost = False
        self._take_gradients_of_weights()

    def begin_batch(self) -> None:
        self._phase, self._batch = _Phase.BATCH, object()
        JobRows._with_a_batch = self

    def begin_evaluation(self) -> None:
        self._phase = _Phase.EVALUATION
        self._requires_grad = [slot.tensor.requires_grad for slot in self._slots]

    def end(self) -> None:
        """Fills what is still pending, since the script may keep it."""
        with self._backlog.lock:
            with contextlib.suppress(EvaluationLost):
                self.fill()
            if self._phase is _Phase.EVALUATION:
                for slot, requires_grad in zip(self._slots, self._requires_grad, strict=True):
                    slot.put_back()
                    slot.tensor.requires_grad_(requires_grad)
            elif self._slots:
                self._client.call("end_batch")
            self._phase, self._batch = _Phase.BETWEEN, None
            self._read_whole.clear()
            JobRows._with_a_batch = None

    def finish_loop(self, export: Path | None, collected: list[int]) -> None:
        """`export` is the job's file of weights, if this worker can see it.

        Without it, the client has pulled all rows of the `collected` tables.
        """
        self.close()
        open_export(export, self._tables)
        for index in collected:
            spec = self._tables[index].spec
            values = torch.empty((spec.rows, spec.width), dtype=torch.float32, device="cpu")
            self._client.call("take_collected", table=index, out=values.data_ptr())
            self._tables[index].store(StoredRows(values))

    def close(self) -> None:
        self._backlog.abandon("the worker left its job before the rows came")
        self._read_whole.clear()
        if JobRows._with_a_batch is self:
            JobRows._with_a_batch = None
        for table in self._tables:
            table.job = None

    def _require_lease(self, table: Table) -> None:
        if self._phase is _Phase.BETWEEN or os.getpid() != self._process:
            raise Refusal(f"table {table.name} cannot be read: {IN_LOAD}")

    def look_up(
        self, lookup: Lookup, dtype: torch.dtype, device: torch.device, wants_gradient: bool
    ) -> torch.Tensor:
        """Returns the lookup's output, which in the loop is pending."""
        if self._phase is _Phase.JOINED:
            return lookup.table.read_stored(lookup).to(device, dtype)
        with self._backlog.lock:
            self._require_lease(lookup.table)
            output = self._backlog.add(lookup, lookup.shape, dtype, device)
            if wants_gradient and self._batch is not None:
                lookup.batch, self._keeps_rows = self._batch, True
            return output

    def fill(self) -> None:
        self._backlog.fill()

    def read(self, lookup: Lookup) -> torch.Tensor:
        """Returns the lookup's output at once, in fp32 on the CPU."""
        if self._phase is _Phase.JOINED:
            return lookup.table.read_stored(lookup)
        with self._backlog.lock:
            self._require_lease(lookup.table)
            self.fill()
            self._keeps_rows = lookup.batch is not None
            return self._pull([lookup])[0]

    def all_rows(self, table: Table) -> torch.Tensor:
        """Returns a table's values, which nobody may write to."""
        if self._phase is _Phase.JOINED:
            return table.all_stored_rows()
        if table not in self._read_whole:
            self._read_whole[table] = self.read(Lookup(table, table.all_ids()))
        return self._read_whole[table]

    def _pull(self, lookups: list[Lookup]) -> list[torch.Tensor]:
        self._require_lease(lookups[0].table)
        keep, self._keeps_rows = self._keeps_rows, False
        outputs, requests = [], []
        for lookup in lookups:
            outputs.append(torch.empty(lookup.shape, dtype=torch.float32, device="cpu"))
            requests.append(lookup.request(self._indices[lookup.table]))
            requests[-1]["out"] = outputs[-1].data_ptr()
        try:
            answer = self._client.call("look_up", lookups=requests, keep=keep, patience=_PATIENCE_S)
            if answer.get("waiting"):
                answer = self._client.wait("look_up", lookups=requests, keep=keep)
        except Refusal:
            if not self.lost:
                raise
            # The ids may have been computed from the rows that stand in for the lost ones.
            answer, outputs = {"lost": True}, [output.zero_() for output in outputs]
        self.lost |= answer["lost"]
        if self.lost and self._phase is _Phase.EVALUATION:
            raise EvaluationLost
        if keep and not self.lost:
            for lookup, handle in zip(lookups, answer["handles"], strict=True):
                lookup.handle = handle
        return outputs

    @contextlib.contextmanager
    def collecting(self, discard: bool, only_finite: bool, loss_scale: float) -> Iterator[None]:
        """Takes the gradients of a backward pass, and hands them to the client in one call."""
        collected = self._collected = []
        try:
            yield
        finally:
            self._collected = None
        self.fill()
        for table, gradient in self._take_gradients_of_weights(trained_only=True):
            if not discard:
                collected.append(self._as_lookup(table, gradient))
        if discard or self.lost or not collected:
            return
        gradients = [_as_rows(lookup, gradient) for lookup, gradient in collected]
        self._client.call(
            "add_row_gradients",
            gradients=[
                _description(lookup, rows)
                for (lookup, _), rows in zip(collected, gradients, strict=True)
            ],
            scale=1 / loss_scale,
            only_finite=only_finite,
        )

    def takes_gradient(self, lookup: Lookup, weight: torch.Tensor) -> bool:
        """Whether a lookup's gradient goes to `add_gradient` rather than to the weight's `grad`."""
        # The second test fails within torch.autograd.grad, which a hook may call.
        if self._collected is None or not torch.autograd._is_checkpoint_valid():
            return False
        if lookup.batch is not self._batch:
            raise Refusal(
                f"the loss depends on a lookup in table {lookup.table.name} from outside this "
                "batch, whose gradient would be lost; look the rows up again, or detach them"
            )
        slot = self._slots[self._indices[lookup.table]]
        with torch._C.DisableTorchFunctionSubclass():
            has_hooks = weight._backward_hooks or weight._post_accumulate_grad_hooks
            is_plain = weight is slot.tensor and weight.requires_grad and not has_hooks
        return is_plain and not slot.frozen

    def add_gradient(self, lookup: Lookup, gradient: torch.Tensor) -> None:
        assert self._collected is not None
        self._collected.append((lookup, gradient))

    def weights_gradient(self, lookup: Lookup, gradient: torch.Tensor) -> torch.Tensor | None:
        """The gradient of a lookup's per-sample weights, if the client still has its rows."""
        if lookup.handle is None or lookup.batch is not self._batch or self.lost:
            return None
        rows = _as_rows(lookup, gradient)
        result = torch.zeros(lookup.ids.shape, dtype=torch.float32, device="cpu")
        request = _description(lookup, rows) | {"weights_gradient": result.data_ptr()}
        with self._backlog.lock:
            self._client.call(
                "add_row_gradients", gradients=[request], scale=1, only_finite=False, discard=True
            )
        return result

    def stray_gradient(self) -> Slot | None:
        """Returns a table that has a gradient which was not collected, if there is one."""
        with torch._C.DisableTorchFunctionSubclass():
            return next((slot for slot in self._slots if slot.tensor.grad is not None), None)

    def _take_gradients_of_weights(
        self, trained_only: bool = False
    ) -> list[tuple[Table, torch.Tensor]]:
        """Takes what autograd has left in `grad`: for a weight that was read whole or has hooks."""
        taken = []
        with torch._C.DisableTorchFunctionSubclass():
            for table, slot in zip(self._tables, self._slots, strict=True):
                if slot.tensor.grad is not None and not (trained_only and slot.frozen):
                    taken.append((table, slot.tensor.grad))
                    slot.tensor.grad = None
        return taken

    def _as_lookup(self, table: Table, gradient: torch.Tensor) -> tuple[Lookup, torch.Tensor]:
        if table.spec.rows is None:
            raise Refusal(
                f"table {table.name} takes any ids, so its weight has no gradient for a hook to "
                "see; register the hook on the result of the lookup"
            )
        if gradient.is_sparse:
            lookup, gradient = Lookup(table, gradient._indices()[0]), gradient._values()
        else:
            lookup = Lookup(table, table.all_ids())
        lookup.batch = self._batch
        self.read(lookup)
        return lookup, gradient


def _as_rows(lookup: Lookup, gradient: torch.Tensor) -> torch.Tensor:
    """Copies a gradient only if the client cannot read it as fp32 rows that are evenly spaced."""
    if gradient.dtype != torch.float32 or not gradient.is_cpu:
        gradient = gradient.to("cpu", torch.float32)
    if gradient.dim() != 2:
        gradient = gradient.reshape(lookup.results, lookup.table.spec.width)
    # These flags stand for a change of the values that their memory does not show.
    if gradient.stride(1) != 1 or gradient.is_neg() or gradient._is_zerotensor():
        gradient = gradient.clone(memory_format=torch.contiguous_format)
    return gradient


def _description(lookup: Lookup, rows: torch.Tensor) -> dict[str, Any]:
    values, stride = rows.data_ptr(), rows.stride(0)
    return {"handle": lookup.handle, "values": values, "stride": stride, "weights_gradient": 0}
