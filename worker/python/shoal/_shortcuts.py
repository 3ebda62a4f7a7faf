"""Chooses which ways of saving time a model on a CPU is large enough for, and applies them."""

import contextlib
from collections.abc import Callable, Iterator

import torch

from shoal._aliases import Aliases
from shoal._early_push import EarlyPush
from shoal._gradients import GradientSums
from shoal._graph import read_graph
from shoal._heap import KeptHeap
from shoal._late_pull import LatePull
from shoal._native import Client
from shoal._row_gradients import may_go_by_rows, taking_rows
from shoal._tensors import Slot
from shoal._writes import Writes

_MIN_VALUES = 2**22
# Guarding a tensor, or following its gradient, takes about as long as moving so many values.
_MIN_VALUES_PER_TENSOR = 2**15
# Reading a node of the graph takes as long as a few passes over so many values.
_VALUES_PER_NODE = 2000


def _values(slots: list[Slot]) -> int:
    return sum(slot.tensor.numel() for slot in slots)


class Shortcuts:
    """Each attribute is None where it would not pay, and so all are on a GPU."""

    def __init__(self, slots: list[Slot], sums: GradientSums, exact: bool) -> None:
        self.heap: KeptHeap | None = None
        self.pull: LatePull | None = None
        self.push: EarlyPush | None = None
        self._slots = slots
        self._sums = sums
        self._exact = exact
        self._trained = [slot for slot in slots if not slot.frozen and not slot.is_buffer]
        self._indices = {id(slot.tensor): i for i, slot in enumerate(slots) if not slot.frozen}
        self._trained_values = _values(self._trained)
        self._row_values = 0

    def choose_for_cpu(
        self,
        client: Client,
        model: torch.nn.Module,
        writes: Writes,
        *,
        in_flat_space: list[int],
        chunks: list[tuple[int, int]],
        has_base: bool,
        has_tables: bool,
    ) -> None:
        slots, trained = self._slots, self._trained_values
        self._row_values = _values(list(filter(may_go_by_rows, self._trained)))
        self.heap = KeptHeap(lambda: client.call("free_bytes"))
        # Tables lose a lease in their own way, so a model with any keeps the plain order.
        if has_tables or trained < max(_MIN_VALUES, _MIN_VALUES_PER_TENSOR * len(self._trained)):
            return
        if Aliases.can_be_counted():
            self.pull = LatePull(client, model, slots, in_flat_space, chunks, writes)
        # An early push needs one more check for writes, which reads the frozen parameters too.
        has_buffers = any(slot.is_buffer and not slot.frozen for slot in slots)
        if not (self._exact or has_buffers or has_base) and _values(slots) <= 2 * trained:
            self.push = EarlyPush(client, slots, self._sums)

    @contextlib.contextmanager
    def in_backward(
        self, loss: torch.Tensor, is_last: bool, may_push: Callable[[], bool]
    ) -> Iterator[None]:
        """Surrounds the backward pass of a batch that counts. `may_push` is asked last."""
        push = self.push if is_last else None
        values = self._trained_values if push else self._row_values
        graph = read_graph(loss, self._indices, values // _VALUES_PER_NODE) if values else None
        with contextlib.ExitStack() as stack:
            if graph and push and push.allows(graph) and may_push():
                stack.enter_context(push.pushing(graph))
            if graph:
                stack.enter_context(
                    taking_rows(graph, self._slots, self._exact, self._sums.take_rows)
                )
            yield

    def close(self, error: BaseException | None) -> None:
        """Call before the worker leaves."""
        if self.heap:
            self.heap.close()
        if self.pull:
            self.pull.close(error)
