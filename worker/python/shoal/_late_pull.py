"""Lets a lease on a CPU begin before its weights have come, and pulls embeddings by rows."""

import bisect
import collections
import contextlib
import functools
import math
import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Iterator

import torch
from torch import nn

from shoal._aliases import Aliases, Owner, find_owners
from shoal._errors import Refusal, Stopped
from shoal._guards import GuardedParameters, guarding_class
from shoal._native import Client
from shoal._outdated import Outdated, outdated_error
from shoal._pulled_rows import PulledRows
from shoal._ranges import Ranges, as_ranges, for_client, offsets_of
from shoal._tensors import Slot
from shoal._writes import Writes

# A wait returns to Python so often, which only then serves signals.
_PATIENCE_S = 0.2
# A script that leaves with an exception waits so long for the rest of its weights.
_LEAVING_S = 10
_SIGNALS_TO_SAVE_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)

_all_pulls: "weakref.WeakSet[LatePull]" = weakref.WeakSet()


def _complete_all() -> None:
    for pull in list(_all_pulls):
        pull.complete()


# A child cannot pull, so it gets all weights.
os.register_at_fork(before=_complete_all, after_in_child=_all_pulls.clear)


@contextlib.contextmanager
def _apart_from_script() -> Iterator[None]:
    """Hides Shoal's own operations from the modes, transforms and traces of a forward pass."""
    trace = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        with (
            torch._C.DisableTorchFunction(),
            torch._C._DisableTorchDispatch(),
            torch._C._DisableFuncTorch(),
            torch._C._DisableAutocast(),
        ):
            yield
    finally:
        torch._C._set_tracing_state(trace)


def _script_handles_signals() -> bool:
    """Its handler could read the model between two leases, when no row can be pulled."""
    handlers = (signal.getsignal(number) for number in _SIGNALS_TO_SAVE_ON)
    return any(
        callable(handler)
        and handler is not signal.default_int_handler
        and not str(getattr(handler, "__module__", "")).startswith("shoal.")
        for handler in handlers
    )


class LatePull:
    """Guards each parameter from `begin` until the script first uses it, and only then awaits it.

    Any thread may use the parameters. Between two leases, only embeddings that go by rows stay
    guarded, and a thread that uses one waits for the next lease.

    Attributes:
        lost: Whether the lease ended before some weights came. The batch then ends on older ones.
        check_seconds: The lease's time for adding parameters to the check for writes.
    """

    def __init__(
        self,
        client: Client,
        model: nn.Module,
        slots: list[Slot],
        in_flat_space: list[int],
        chunks: list[tuple[int, int]],
        writes: Writes,
    ) -> None:
        """`in_flat_space` has the slots that have just moved there. `chunks` are the trained."""
        self.lost = False
        self.check_seconds = 0.0
        self._client = client
        self._slots = slots
        self._chunks = chunks
        self._chunk_ends = [end for _, end in chunks]
        self._writes = writes
        self._offsets = offsets_of(slots)
        self._trained = [index for index, slot in enumerate(slots) if not slot.frozen]
        self._indices = {id(slots[index].tensor): index for index in self._trained}
        self._aliases = Aliases(slots, [i for i in in_flat_space if not slots[i].frozen])
        self._owners = [
            owner
            for owner in find_owners(model, slots)
            if not all(slots[index].frozen for index in owner.indices.values())
        ]
        self._names = collections.Counter(i for o in self._owners for i in o.indices.values())
        in_other_layers = {
            index
            for owner in self._owners
            if not isinstance(owner.module, nn.Embedding) or len(owner.indices) > 1
            for index in owner.indices.values()
        }
        self._rows = {
            index: PulledRows(slots[index].tensor, self._offsets[index], chunks)
            for index in self._names.keys() - in_other_layers
            if not slots[index].frozen and PulledRows.suits(slots[index].tensor)
        }
        # Only the garbage collector frees a class, and the job's memory should not wait for that.
        this = weakref.proxy(self)
        self._class = guarding_class(
            lambda weight, ids: this._await_rows(weight, ids),
            lambda: this.complete(),
            lambda: this._is_own_use(),
        )
        self._changed = threading.Condition(threading.RLock())
        self._loop_thread = threading.get_ident()
        self._guarded: set[int] = set()
        self._by_rows: set[int] = set()
        self._tables: dict[int, tuple[Owner, GuardedParameters]] = {}
        self._own_user: int | None = None
        self._is_open = self._has_trained = self._has_compiled = self._has_request = False
        self._ready = 0
        self._deadline = math.inf
        _all_pulls.add(self)

    @contextlib.contextmanager
    def own_use(self) -> Iterator[None]:
        """Lets Shoal's checks see guarded parameters, of which they must not read the values."""
        with self._changed:
            earlier, self._own_user = self._own_user, threading.get_ident()
            try:
                yield
            finally:
                self._own_user = earlier

    def _is_own_use(self) -> bool:
        return self._own_user == threading.get_ident()

    def begin(self) -> bool:
        """Starts a training lease's pull, and awaits what is not guarded. False if it is lost."""
        with self.own_use(), _apart_from_script():
            self._loop_thread = threading.get_ident()
            self.lost, self._has_request, self._ready = False, False, 0
            self.check_seconds = 0.0
            # The last lease's guards stay on until they are renewed or all their rows have come.
            outdated, self._guarded, self._by_rows = self._guarded, set(), set()
            # The first lease shows whether the script compiles anything.
            if self._has_trained and not self._may_compile():
                self._guard_all()
            self._has_trained = True
            self._pull_unguarded()
            if self.lost:
                self._guarded |= outdated
                self._by_rows |= outdated
                self._keep_only_outdated()
                return False
            self._unguard(outdated - self._guarded)
            self._unguard_modules()
            for index, rows in self._rows.items():
                rows.is_outdated &= index in self._guarded
            self._is_open = True
            self._changed.notify_all()
            return True

    @property
    def guarded(self) -> frozenset[int]:
        """The indices of the slots that join the check for writes only on their first use."""
        return frozenset(self._guarded)

    def end(self) -> None:
        """Awaits the rest of the pull. Call once the lease runs no more of the script's code."""
        with self.own_use():
            if self._is_open:
                self._await(self._offsets[-1])
                self._is_open = False
                self._keep_only_outdated()
                for index, rows in self._rows.items():
                    rows.is_outdated &= self.lost or index in self._by_rows

    def note_whole_pull(self) -> None:
        """Call once a lease of another kind has come, with all weights."""
        with self._changed:
            self._unguard_all()
            self.lost = False
            for rows in self._rows.values():
                rows.is_outdated = False
            self._changed.notify_all()

    def complete(self) -> None:
        """Awaits all weights, and takes all guards away."""
        with self._changed:
            self._await_slots(set(self._guarded))
            self._unguard_modules()

    def close(self, error: BaseException | None) -> None:
        """Leaves the model whole if the lease allows that, and else refuses its outdated rows."""
        _all_pulls.discard(self)
        with self._changed:
            try:
                if self._is_open and not isinstance(error, Refusal | Stopped):
                    self._deadline = time.monotonic() + (_LEAVING_S if error else math.inf)
                    self.complete()
            finally:
                self._is_open = False
                self._unguard_all()
                for index, rows in self._rows.items():
                    if rows.is_outdated:
                        self._slots[index].tensor.__class__ = Outdated
                self._changed.notify_all()
                with contextlib.suppress(KeyError, AttributeError, ValueError):
                    sys.modules["torch._dynamo"].callback_handler.remove_start_callback(
                        self._before_compiling
                    )

    def _may_compile(self) -> bool:
        """Compiled code would take a guard for a part of the model."""
        if (dynamo := sys.modules.get("torch._dynamo")) and not self._has_compiled:
            try:
                self._has_compiled = dynamo.convert_frame.FRAME_COUNTER > 0
                if self._before_compiling not in dynamo.callback_handler.start_callbacks:
                    dynamo.callback_handler.register_start_callback(self._before_compiling)
            except AttributeError:
                self._has_compiled = True  # This version of PyTorch does not tell.
        return self._has_compiled

    def _before_compiling(self, *arguments: object) -> None:
        self._has_compiled = True
        self.complete()

    def _guard_all(self) -> None:
        # The modules come first, so that no other thread gets a parameter once that is counted.
        reachable: set[int] = set()
        for owner in self._owners:
            if id(owner) in self._tables:
                continue
            if self._aliases.is_only_way(owner):
                self._guard_module(owner)
            else:
                reachable.update(owner.indices.values())
        allows_rows = self._rows and not _script_handles_signals()
        for index, names in self._names.items():
            is_plain = type(self._slots[index].tensor) in (nn.Parameter, self._class)
            if index in reachable or not is_plain or not self._aliases.has_none(index, names):
                continue
            self._guarded.add(index)
            self._slots[index].tensor.__class__ = self._class
            if allows_rows and index in self._rows and self._rows[index].pays:
                self._by_rows.add(index)
                self._rows[index].begin_lease()
                self._rows[index].is_outdated = True
        for owner, table in self._tables.values():
            table.allows_lookups = self._by_rows.issuperset(owner.indices.values())

    def _guard_module(self, owner: Owner) -> None:
        await_values = functools.partial(self._await_module, owner)
        table = GuardedParameters(owner.module._parameters, await_values)
        vars(owner.module)["_parameters"] = table
        self._tables[id(owner)] = owner, table

    def _unguard_module(self, owner: Owner) -> None:
        if found := self._tables.pop(id(owner), None):
            vars(owner.module)["_parameters"] = found[1].parameters

    def _unguard_modules(self) -> None:
        """Leaves only those guarded that have a guarded parameter."""
        for owner, _ in list(self._tables.values()):
            if self._guarded.isdisjoint(owner.indices.values()):
                self._unguard_module(owner)

    def _unguard(self, indices: set[int]) -> None:
        for index in indices:
            self._slots[index].tensor.__class__ = nn.Parameter
        self._guarded -= indices
        self._by_rows -= indices

    def _unguard_all(self) -> None:
        self._unguard(set(self._guarded))
        self._unguard_modules()

    def _keep_only_outdated(self) -> None:
        self._unguard(self._guarded - self._by_rows)
        self._unguard_modules()

    def _pull_unguarded(self) -> None:
        """Pulls the chunks of unguarded tensors ahead of the others, unless they are most."""
        unguarded = [index for index in self._trained if index not in self._guarded]
        urgent: set[int] = set()
        for index in unguarded:
            first = bisect.bisect_right(self._chunk_ends, self._offsets[index])
            last = bisect.bisect_left(self._chunk_ends, self._offsets[index + 1])
            urgent.update(range(first, last + 1))
        is_in_order = 2 * len(urgent) > len(self._chunks)
        ahead = [] if is_in_order else [self._chunks[chunk] for chunk in sorted(urgent)]
        by_rows = [(self._rows[index].begin, self._rows[index].end) for index in self._by_rows]
        deferred = as_ranges(sorted(ahead + by_rows))
        self._client.call("pull_weights", deferred=for_client(deferred))
        self._pull(as_ranges(ahead))
        if is_in_order:
            self._await(self._offsets[unguarded[-1] + 1])

    def _await(self, end: int) -> None:
        while not self.lost and self._ready < end:
            ready = self._client.call("weights_ready", end=end, patience=_PATIENCE_S)
            self._ready = ready or 0
            self.lost = ready is None or time.monotonic() > self._deadline

    def _await_request(self) -> None:
        while not self.lost and self._has_request:
            has_ended = self._client.call("await_requested_weights", patience=_PATIENCE_S)
            self._has_request = not has_ended
            self.lost = has_ended is None or time.monotonic() > self._deadline

    def _pull(self, ranges: Ranges) -> None:
        self._await_request()  # An exception from a signal's handler may have cut a wait short.
        if len(ranges) > 0 and not self.lost:
            self._has_request = True
            self._client.call("request_weights", ranges=for_client(ranges))
            self._await_request()

    def _await_lease(self, indices: set[int]) -> set[int]:
        """Returns those of `indices` that are guarded, once there is a lease to pull them in."""
        while not self._is_open and indices & self._guarded:
            if threading.get_ident() == self._loop_thread:
                raise outdated_error()
            self._changed.wait()  # The loop's own waits have deadlines, and `close` ends this one.
        return indices & self._guarded

    def _await_slots(self, indices: set[int]) -> None:
        if self._is_own_use() or not (indices := self._await_lease(indices)):
            return
        with _apart_from_script():
            for index in indices & self._by_rows:
                rows = self._rows[index]
                rows.pays = False
                self._pull(rows.rest())
            self._await(self._offsets[max(indices) + 1])
            for index in indices & self._rows.keys():
                self._rows[index].is_outdated &= self.lost
            began = time.perf_counter()
            self._writes.watch([self._slots[index] for index in sorted(indices)])
            self.check_seconds += time.perf_counter() - began
            self._unguard(indices)

    def _await_module(self, owner: Owner) -> None:
        with self._changed:
            self._await_slots(set(owner.indices.values()))
            if not self._is_own_use():
                self._unguard_module(owner)

    def _await_rows(self, weight: torch.Tensor, ids: torch.Tensor) -> None:
        with self._changed:
            index = self._indices[id(weight)]
            if self._await_lease({index}) & self._by_rows:
                with _apart_from_script():
                    if (missing := self._rows[index].take_missing(ids)) is not None:
                        self._pull(missing)
                        self._await(self._offsets[index + 1])  # It may share its outer chunks.
                        return
            self._await_slots({index})
