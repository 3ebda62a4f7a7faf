"""Pushes a CPU's gradient while the lease's last backward pass is still computing the rest."""

import contextlib
from collections.abc import Iterator

from torch.utils.hooks import RemovableHandle

from shoal._gradients import GradientSums
from shoal._graph import Graph, has_hooks, leaf_has_hooks, next_node_number
from shoal._native import Client
from shoal._ranges import for_client, offsets_of
from shoal._tensors import Slot

# The finished end of the flat space is released whenever it has grown by so many values.
_MIN_RELEASED = 2**20


class EarlyPush:
    """Shards keep what is pushed, so a pass may push only if it adds to each parameter once."""

    def __init__(self, client: Client, slots: list[Slot], sums: GradientSums) -> None:
        self._client = client
        self._sums = sums
        self._offsets = offsets_of(slots)
        self._hooks_before_batch = 0
        self._first_node: int | None = None
        self._unfinished: set[int] = set()
        # The slots from the first of these on are finished, and from the second on released.
        self._finished_from = self._released_from = 0

    def begin_batch(self) -> None:
        self._hooks_before_batch, self._first_node = RemovableHandle.next_id, next_node_number()

    def allows(self, graph: Graph) -> bool:
        """True only if the graph holds no code of the script's, which could begin another pass."""
        # A hook on an inner tensor cannot be seen, but PyTorch counts all that are registered.
        if RemovableHandle.next_id != self._hooks_before_batch or self._sums.may_nest:
            return False
        if (
            not graph.is_built_in
            or self._first_node is None
            or graph.first_number < self._first_node
        ):
            return False
        leaves = [(node, True) for node in graph.accumulators.values()]
        leaves += ((node, False) for node in graph.others)
        return not any(
            leaf_has_hooks(node.variable, is_trained) or has_hooks(node)
            for node, is_trained in leaves
        )

    @contextlib.contextmanager
    def pushing(self, graph: Graph) -> Iterator[None]:
        """Surrounds a backward pass that `allows` it."""
        self._unfinished = set(graph.accumulators)
        self._finished_from = self._released_from = len(self._offsets) - 1
        with self._sums.telling(self._on_sum):
            yield

    def _on_sum(self, index: int) -> None:
        self._unfinished.discard(index)
        while self._finished_from > 0 and self._finished_from - 1 not in self._unfinished:
            self._finished_from -= 1
        begin = self._offsets[self._finished_from]
        # The first chunk waits for the lease's checks, since no step is complete without it.
        if self._unfinished and self._offsets[self._released_from] - begin >= _MIN_RELEASED:
            self._released_from = self._finished_from
            self._sums.seal(self._released_from)
            send_unpushed(self._client, self._sums)
            self._client.call("release", begin=begin)


def send_unpushed(client: Client, sums: GradientSums) -> None:
    """Tells the client of the sealed rows that have no gradient, if there is news of them."""
    if (ranges := sums.take_untouched_rows()) is not None:
        client.call("set_unpushed", ranges=for_client(ranges))
