"""Moves the weights to a GPU and the gradient back, in a few large copies that do not block."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from shoal._cuda import CopyStream, Marks
from shoal._tensors import Slot

_BUCKETS = 8
# So many frozen values between two others are copied along. A longer gap is at least two pages of
# any size, so that no page is pinned twice.
_MAX_GAP = 2**15


@dataclasses.dataclass
class _Run:
    """A range of the flat space, and where it begins in the device's memory."""

    begin: int
    end: int
    on_device: int

    def host_part(self, flat: torch.Tensor) -> torch.Tensor:
        return flat[self.begin : self.end]

    def device_part(self, flat: torch.Tensor) -> torch.Tensor:
        return flat[self.on_device : self.on_device + self.end - self.begin]


@dataclasses.dataclass
class _Bucket:
    """Neighbouring tensors that travel together: either parameters or buffers."""

    runs: list[_Run]
    holds_buffers: bool
    marks: Marks = dataclasses.field(default_factory=dict)
    arrival: Any = None
    """The event of the sum's arrival on the host, once its copy is queued."""


def _places(slots: list[Slot]) -> dict[int, _Run]:
    """Lays out the slots that are not frozen, by their index."""
    places: dict[int, _Run] = {}
    end = last_end = device_end = 0
    for index, slot in enumerate(slots):
        begin, end = end, end + slot.tensor.numel()
        if slot.frozen:
            continue
        gap = begin - last_end
        places[index] = _Run(begin, end, device_end + (gap if gap <= _MAX_GAP else 0))
        last_end, device_end = end, places[index].on_device + end - begin
    return places


def _joined(places: list[_Run]) -> list[_Run]:
    runs: list[_Run] = []
    for place in places:
        if runs and place.begin - runs[-1].end <= _MAX_GAP:
            runs[-1].end = place.end
        else:
            runs.append(dataclasses.replace(place))
    return runs


class Staging:
    """One flat tensor on the device, for the tensors that are not frozen.

    It holds a lease's weights until the model has copied them, and from `begin_sums` on the lease's
    gradient. The model's tensors are not views of it, because they would lose the alignment that
    kernels expect, and would be saved as tied.

    Attributes:
        weights: The slots' parts of the tensor while it holds weights, by index.
        sums: The same while it holds the gradient.
    """

    def __init__(
        self, stream: CopyStream, slots: list[Slot], weights: torch.Tensor, sums: torch.Tensor
    ) -> None:
        """`weights` and `sums` are the client's flat spaces, of which the used parts are pinned."""
        self.device = stream.device
        self._stream = stream
        self._host_weights, self._host_sums = weights, sums
        places = _places(slots)
        runs = _joined(list(places.values()))
        size = runs[-1].on_device + runs[-1].end - runs[-1].begin
        self._sums = torch.empty(size, dtype=sums.dtype, device=self.device)
        self._weights = self._sums.view(torch.float32)
        self.weights, self.sums = (
            {i: place.device_part(flat).view(slots[i].tensor.shape) for i, place in places.items()}
            for flat in (self._weights, self._sums)
        )

        def bucket_key(index: int) -> int:
            return -1 if slots[index].is_buffer else places[index].on_device * _BUCKETS // size

        self._buckets: list[_Bucket] = []
        self._bucket_of: dict[int, _Bucket] = {}
        for key, group in itertools.groupby(places, bucket_key):
            indices = list(group)
            self._buckets.append(_Bucket(_joined([places[i] for i in indices]), key == -1))
            self._bucket_of |= dict.fromkeys(indices, self._buckets[-1])
        self._unreleased: list[_Bucket] = []
        stream.pin([run.host_part(flat) for flat in (weights, sums) for run in runs])

    @property
    def has_buffers(self) -> bool:
        return self._buckets[-1].holds_buffers

    def upload(self, await_weights: Callable[[int], bool]) -> bool:
        """Fills `weights` as the pull arrives. Returns false once `await_weights(end)` does."""
        earlier_uses: Marks = {}
        self._stream.mark(earlier_uses)
        for bucket in self._buckets:
            if not await_weights(bucket.runs[-1].end):
                return False
            copies = [
                (run.device_part(self._weights), run.host_part(self._host_weights))
                for run in bucket.runs
            ]
            arrival = self._stream.copy(copies, after=earlier_uses)
        self._stream.wait_on_device(arrival)
        return await_weights(len(self._host_weights))

    def begin_sums(self) -> None:
        self._sums.zero_()
        self._unreleased = list(self._buckets)
        for bucket in self._buckets:
            bucket.arrival = None

    def note_all_sums(self) -> None:
        """Makes the downloads that are queued later wait for the current stream's present work."""
        for bucket in self._buckets:
            self._stream.mark(bucket.marks)

    def note_sum(self, index: int) -> None:
        """The same for the download of one slot's bucket."""
        self._stream.mark(self._bucket_of[index].marks)

    def download(self, buffers_too: bool) -> None:
        """Queues the copies of the sums to the host. Each write to them must have been noted."""
        for bucket in reversed(self._buckets):
            if bucket.arrival is None and (buffers_too or not bucket.holds_buffers):
                copies = [
                    (run.host_part(self._host_sums), run.device_part(self._sums))
                    for run in bucket.runs
                ]
                bucket.arrival = self._stream.copy(copies, after=bucket.marks)

    def arrivals(self) -> Iterator[int]:
        """Waits for each download in turn, and yields the offset from which the host has all."""
        while self._unreleased:
            bucket = self._unreleased.pop()
            self._stream.wait_on_host(bucket.arrival)
            yield bucket.runs[0].begin
