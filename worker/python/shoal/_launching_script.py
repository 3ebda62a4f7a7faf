"""Finds out which script this process runs, and how another process could run it."""

import dataclasses
import hashlib
import multiprocessing
import os
import re
import sys
import sysconfig
import uuid
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import torch

_MAX_NAME_LENGTH = 40
_SAMPLED_VALUES = 257


@dataclasses.dataclass(frozen=True)
class Script:
    """This process's script, at one of its jobs.

    Attributes:
        name: The beginning of the name of its default output_dir.
        identity: The same only for the same code and arguments, at the same one of their jobs.
        command: Starts a further worker of that job. It is empty if nothing can.
        why_alone: The reason for an empty command.
    """

    name: str
    identity: str
    command: list[str]
    why_alone: str


def this_script(earlier_jobs: int) -> Script:
    """`earlier_jobs` counts the jobs that this process has started or joined before."""
    main = sys.modules.get("__main__")
    path = Path(getattr(main, "__file__", None) or "")
    is_inline = sys.argv[:1] == ["-c"]
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    is_interactive = hasattr(sys, "ps1") or shell is not None
    if not path.is_file() and (is_interactive or not is_inline):
        # Nothing tells whether typed code is the same as before, so its runs are never resumed.
        return Script("python", uuid.uuid4().hex, [], "the code comes from no file")

    words = sys.orig_argv[1:] if is_inline else sys.argv[1:]
    digest = hashlib.sha256(ascii((words, earlier_jobs)).encode())
    for source in sorted({*_own_sources(), *([_digest_of(path)] if path.is_file() else [])}):
        digest.update(source)
    stem = path.parent.name if path.stem == "__main__" else path.stem
    name = re.sub(r"[^A-Za-z0-9_-]", "_", stem)[:_MAX_NAME_LENGTH] or "python"

    why_alone = ""
    if earlier_jobs:
        why_alone = "a new process of this script would come to its first job, not to this one"
    elif is_interactive:
        why_alone = "the script was started from an interactive session"
    elif multiprocessing.parent_process() is not None:
        why_alone = "this process was started by multiprocessing, and has no command of its own"
    return Script(name, digest.hexdigest(), [] if why_alone else _command(path), why_alone)


def digest_of_inputs(tensors: Iterable[torch.Tensor], data: object) -> str:
    """Tells apart the jobs that one script makes of other files or environment variables.

    Args:
        tensors: The model's initial tensors, of which a sample of the values is read.
        data: What is known of the training data. Its `repr` is the same in every process.
    """
    # PyTorch's own seed has 64 random bits, and gives a script other weights in every process.
    is_seeded = torch.initial_seed() < 2**32
    digest = hashlib.sha256(ascii(data).encode())
    for tensor in tensors:
        stride = max(tensor.numel() // _SAMPLED_VALUES, 1)
        values = tensor.detach().reshape(-1)[::stride].tolist() if is_seeded else []
        digest.update(ascii((tuple(tensor.shape), values)).encode())
    return digest.hexdigest()


def _digest_of(path: Path) -> bytes:
    try:
        return hashlib.sha256(path.read_bytes()).digest()
    except OSError:  # A module may come from an archive, or its file may be gone.
        return b""


def _own_sources() -> list[bytes]:
    """Returns digests of the imported modules that are not installed, such as the model's."""
    libraries = (sysconfig.get_path("stdlib") + os.sep, str(Path(__file__).parent) + os.sep)
    # PyTorch's compiler generates modules, and which ones depends on the state of its cache.
    modules = [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and not name.startswith("torch.")
    ]
    # The attributes are read in this way because a lazy module would load itself otherwise.
    files = [object.__getattribute__(module, "__dict__").get("__file__") for module in modules]
    return [
        _digest_of(Path(file))
        for file in files
        if isinstance(file, str)
        and file.endswith(".py")
        and not file.startswith(libraries)
        and not {"site-packages", "dist-packages"} & set(Path(file).parts)
    ]


def _command(path: Path) -> list[str]:
    """Returns this process's command, which begins in the folder where this process began."""
    command = [sys.executable, *sys.orig_argv[1:]]
    # Python makes a script's path absolute by putting the working directory before it.
    folders = [str(path).removesuffix(os.sep + str(Path(word))) for word in sys.orig_argv[1:]]
    start = next((folder for folder in folders if folder != str(path)), None)
    if start is None or Path(start or os.sep) == Path.cwd():
        return command
    return ["/bin/sh", "-c", 'cd "$0" && exec "$@"', start or os.sep, *command]
