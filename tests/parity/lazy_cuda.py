"""Stands in for the part of torch.cuda that shoal._cuda uses, on tensors of the CPU.

Its copies do the worst that CUDA allows. A copy reads the oldest values that its stream's waits
permit, spoils its target at once, and delivers only when something waits for it. So a missing wait
gives wrong numbers.
"""

import collections
import dataclasses
import threading
import types

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.scripts.in_process import package_module

SPOILT_BYTE = 0x7F


@dataclasses.dataclass
class Event:
    """An event of the script's stream, with the device's memory at that time."""

    time: int = 0
    memory: torch.UntypedStorage | None = None


class ScriptStream:
    def __init__(self, cuda):
        self._cuda = cuda
        self.time = 0

    def record_event(self, event):
        event, memory = event or Event(), self._cuda.device_memory
        self.time += 1
        event.time, event.memory = self.time, None if memory is None else memory.clone()
        return event

    def wait_event(self, event):
        self._cuda.counts["waits by the device"] += 1
        self._cuda.uploads_in_use_since = self.time
        event.deliver(to_host=False)


class CopyStream(TorchDispatchMode):
    def __init__(self, cuda):
        super().__init__()
        self._cuda = cuda
        self._awaited = Event()
        self._queue = []

    def wait_event(self, event):
        if event.time > self._awaited.time:
            self._awaited = dataclasses.replace(event)

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        assert (function, arguments[2]) == (torch.ops.aten.copy_.default, True)
        target, source = arguments[:2]
        to_host = self._cuda.is_offered(target)
        self._cuda.counts["downloads" if to_host else "uploads"] += 1
        if to_host:
            old = source.new_empty(0).set_(self._awaited.memory)
            source = old.as_strided(source.shape, source.stride(), source.storage_offset())
        else:
            assert self._cuda.is_offered(source)
            assert self._awaited.time > self._cuda.uploads_in_use_since
            self._cuda.device_memory = target.untyped_storage()
        self._queue.append([to_host, target, source.clone()])
        target.view(torch.uint8).fill_(SPOILT_BYTE)
        return target

    def record_event(self):
        copies = list(self._queue)

        def deliver(to_host):
            for copy in copies:
                if copy and (to_host or not copy[0]):
                    copy[1].copy_(copy[2])
                    copy.clear()
            self._queue = [copy for copy in self._queue if copy]

        def synchronize():
            self._cuda.counts["waits by the host"] += 1
            deliver(to_host=True)

        return types.SimpleNamespace(deliver=deliver, synchronize=synchronize)

    def synchronize(self):
        self.record_event().synchronize()


class LazyCuda:
    """While `monkeypatch` lasts, a job on the CPU takes the path of a job on a GPU."""

    def __init__(self, programs, monkeypatch, can_pin=True):
        self.counts = collections.Counter()
        self.pinned = {}
        self.device_memory = None
        self.uploads_in_use_since = 0
        self._offered = {}
        self._can_pin = can_pin
        self._script_stream = ScriptStream(self)
        module = package_module(programs, "shoal._cuda")
        monkeypatch.setattr(module, "torch", types.SimpleNamespace(cuda=self))
        monkeypatch.setattr(module, "copy_stream_for", module.CopyStream)
        pin = module.CopyStream.pin

        def note_and_pin(stream, tensors):
            self._offered |= {tensor.data_ptr(): tensor.nbytes for tensor in tensors}
            pin(stream, tensors)

        monkeypatch.setattr(module.CopyStream, "pin", note_and_pin)

    def is_offered(self, tensor):
        """Whether the tensor lies within one range that was given for pinning, as CUDA demands."""
        return any(
            0 <= tensor.data_ptr() - start <= size - tensor.nbytes
            for start, size in self._offered.items()
        )

    def Stream(self, device):
        return CopyStream(self)

    def stream(self, stream):
        return stream

    def current_stream(self, device):
        return self._script_stream

    def set_device(self, device):
        pass

    def cudart(self):
        return types.SimpleNamespace(
            cudaHostRegister=self._register, cudaHostUnregister=self.pinned.pop
        )

    def _register(self, start, size, flags):
        assert threading.current_thread() is not threading.main_thread()
        for other, other_size in self.pinned.items():
            assert (start + size - 1) // 4096 < other // 4096 or (
                other + other_size - 1
            ) // 4096 < start // 4096
        if self._can_pin:
            self.pinned[start] = size
        return 0 if self._can_pin else 2
