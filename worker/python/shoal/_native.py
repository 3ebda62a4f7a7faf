"""Calls the C++ client. worker/python/binding.cc is the other side."""

import concurrent.futures
import ctypes
import functools
import json
import threading
import weakref
from pathlib import Path
from typing import Any

from shoal._errors import Error, Refusal


@functools.cache
def _library() -> ctypes.CDLL:
    # CDLL releases the GIL for the length of each call.
    library = ctypes.CDLL(str(Path(__file__).parent / "_libraries/libshoal_client.so"))
    library.ShoalOpen.restype = ctypes.c_void_p
    library.ShoalCall.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p]
    library.ShoalCall.restype = ctypes.c_char_p
    for function in (library.ShoalInterrupt, library.ShoalClose):
        function.argtypes = [ctypes.c_void_p]
        function.restype = None
    return library


class Client:
    """Owns one C++ ExternalWorker."""

    def __init__(self) -> None:
        self._handle = _library().ShoalOpen()
        self._caller = concurrent.futures.ThreadPoolExecutor(1, "shoal")
        # Any thread of the script may come to wait for weights.
        self._one_call = threading.RLock()
        # At exit, tensors may still use the worker's memory.
        closer: Any = weakref.finalize(self, _library().ShoalClose, self._handle)
        closer.atexit = False

    def call(self, method: str, **request: object) -> Any:
        """Calls a method that does not wait."""
        text = json.dumps(request).encode()
        with self._one_call:
            answer = json.loads(_library().ShoalCall(self._handle, method.encode(), text))
        if "error" in answer:
            raise (Refusal if answer["refused"] else Error)(answer["error"])
        return answer["value"]

    def wait(self, method: str, **request: object) -> Any:
        """Calls from another thread, since Python handles signals only while this one is in it.

        If a handler raises, the worker leaves the job.
        """
        future = self._caller.submit(self.call, method, **request)
        try:
            # A signal that another thread has received does not end a wait.
            while not concurrent.futures.wait([future], timeout=0.2).done:
                pass
        except BaseException:
            _library().ShoalInterrupt(self._handle)
            raise
        if isinstance(error := future.exception(), Error):
            raise error.with_traceback(None)  # The other thread's frames would bury the message.
        return future.result()

    def leave(self, departure: str, reason: str = "") -> None:
        """An empty reason says that the samples at hand are not to blame."""
        self._caller.shutdown()
        self.call("leave", departure=departure, reason=reason.encode(errors="replace").decode())

    def memory(self, address: int, size: int) -> "ctypes.Array[ctypes.c_char]":
        """Returns a buffer over the worker's own memory. The buffer keeps the worker alive."""
        buffer = (ctypes.c_char * size).from_address(address)
        vars(buffer)["owner"] = self
        return buffer
