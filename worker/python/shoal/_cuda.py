"""All that the copies between the host and a GPU need of CUDA: pinning, a stream and events."""

import concurrent.futures
import contextlib
import logging
from collections.abc import Iterable
from typing import Any

import torch

Copy = tuple[torch.Tensor, torch.Tensor]
"""A target and its source."""
Marks = dict[Any, Any]
"""An event for each stream that has written to some memory."""

_REGISTER_PORTABLE = 1


class CopyStream:
    """Copies beside the script's own streams, and is ordered with those only as it is told."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._stream = torch.cuda.Stream(device)
        self._pinned: list[torch.Tensor] = []

    def pin(self, tensors: list[torch.Tensor]) -> None:
        """Pins memory until `close`. Copies of memory that cannot be pinned block, but work."""
        for tensor in tensors:
            arguments = tensor.data_ptr(), tensor.nbytes, _REGISTER_PORTABLE
            if error := self._call_runtime("cudaHostRegister", *arguments):
                logging.getLogger("shoal").warning(
                    "WARNING: cannot pin %d bytes of host memory (cudaHostRegister gave the error "
                    "%d), so copies to and from the GPU will be slower",
                    tensor.nbytes,
                    error,
                )
                return
            self._pinned.append(tensor)

    def _call_runtime(self, function: str, *arguments: int) -> int:
        def call() -> int:
            torch.cuda.set_device(self.device)
            return int(getattr(torch.cuda.cudart(), function)(*arguments))

        # A failure stays as its thread's last error, which PyTorch cannot clear and would raise
        # after that thread's next kernel.
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(call).result()

    def mark(self, marks: Marks) -> None:
        """Notes in `marks` the work that the current stream has been given so far."""
        stream = torch.cuda.current_stream(self.device)
        marks[stream] = stream.record_event(marks.get(stream))

    def copy(self, copies: Iterable[Copy], after: Marks) -> Any:
        """Queues copies behind earlier ones and the marked work. Returns the event of their end."""
        for event in after.values():
            self._stream.wait_event(event)
        with torch.cuda.stream(self._stream):
            for target, source in copies:
                target.copy_(source, non_blocking=True)
        return self._stream.record_event()

    def wait_on_device(self, event: Any) -> None:
        """Makes the current stream's later work wait for `event`."""
        torch.cuda.current_stream(self.device).wait_event(event)

    def wait_on_host(self, event: Any) -> None:
        """A GPU that hangs here is the coordinator's to find, like any batch that is stuck."""
        event.synchronize()

    def close(self) -> None:
        # After a fault of the GPU every call fails, and the script's own error is the one to show.
        with contextlib.suppress(RuntimeError):
            self._stream.synchronize()
            for tensor in self._pinned:
                # No thread can be started at exit, where the job may be closed.
                torch.cuda.cudart().cudaHostUnregister(tensor.data_ptr())
        self._pinned.clear()


def copy_stream_for(device: torch.device) -> CopyStream | None:
    return CopyStream(device) if device.type == "cuda" else None
