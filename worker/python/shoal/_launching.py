"""Finds the job that a script joins, and starts one if there is none.

A process comes to shoal.join in one of three ways. It may have a job's address, and joins that job.
`shoal run` may have started it only to learn its settings, which it then gives before it ends.
Otherwise it starts a job on this machine, and is that job's owner.
"""

import contextlib
import dataclasses
import json
import os
import re
import shlex
import signal
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch

from shoal._errors import Error, SetupRefusal, Stopped
from shoal._launching_folder import earlier_run
from shoal._launching_script import Script, digest_of_inputs, this_script
from shoal._launching_settings import settings_text, with_absolute_output_dir
from shoal._launching_supervisor import OWNER_VARIABLE, Supervisor

__all__ = ["Outlook", "Target", "job_to_join", "outlook", "settings_text"]

_SETTINGS_FILE_VARIABLE = "SHOAL_SETTINGS_FILE"
_OVERRIDES_VARIABLE = "SHOAL_OVERRIDES"
_STATUS_OF_REFUSAL = 2
_STATUS_OF_STOP = 128 + signal.SIGTERM

# The number of calls of shoal.join in this process that have come as far as looking for a job.
_earlier_jobs = 0
# Whether this process has come to the end of its loop in the job of $SHOAL_JOIN.
_given_job_is_over = False


@dataclasses.dataclass(frozen=True)
class Target:
    """The job to join.

    Attributes:
        address: HOST:PORT, or the job's folder.
        supervised: Whether this process owns the job, and so is to be its main worker.
        name: What the job calls its owner. It is empty for any other process.
    """

    address: str
    supervised: bool = False
    name: str = ""


@dataclasses.dataclass(frozen=True)
class Outlook:
    """What a process can know of its job before it joins.

    Attributes:
        begins_job: Whether the job has yet to start, and will take this process's settings. This
            is true in one process for each command, before any of the job's processes runs.
        output_dir: The job's folder. It is None if the job is known only by HOST:PORT, or has yet
            to start and gets a default folder.
        overrides: The text of each KEY=VALUE of `shoal run`, by its key.
    """

    begins_job: bool
    output_dir: Path | None
    overrides: dict[str, str]


def outlook(output_dir: str | os.PathLike[str] | None) -> Outlook:
    """`output_dir` is the one that the script's config will have."""
    words = json.loads(os.environ.get(_OVERRIDES_VARIABLE) or "[]")
    overrides = dict(word.split("=", 1) for word in words)
    address = os.environ.get("SHOAL_JOIN", "")
    begins_job = not address or _SETTINGS_FILE_VARIABLE in os.environ
    if not begins_job:
        is_folder = "/" in address or ":" not in address or Path(address).is_dir()
        folder = address if is_folder else None
    elif "output_dir" in overrides:
        # `shoal run` has resolved the path, from its own working directory.
        folder = None if overrides["output_dir"] in ("", "null") else address
    else:
        folder = None if output_dir is None else os.fspath(output_dir)
    path = None if folder is None else Path(folder).expanduser().absolute()
    return Outlook(begins_job, path, overrides)


@contextlib.contextmanager
def job_to_join(
    address: str | None,
    settings: str,
    key_file: str | None = None,
    tensors: Iterable[torch.Tensor] = (),
    data: object = None,
) -> Iterator[Target]:
    """Gives the job to join. A job that is started here has ended when the block is left.

    Args:
        address: That of shoal.join, or else $SHOAL_JOIN.
        settings: The result of `settings_text`.
        key_file: That of shoal.join, which a job that is started here takes as its key.
        tensors: The model's initial tensors. A job's default folder follows from them.
        data: What is known of the training data, from which that folder follows too.
    """
    global _earlier_jobs, _given_job_is_over
    earlier_jobs, _earlier_jobs = _earlier_jobs, _earlier_jobs + 1
    is_given = bool(address) and address == os.environ.get("SHOAL_JOIN")

    def script() -> Script:
        found = this_script(earlier_jobs)
        return dataclasses.replace(found, identity=found.identity + digest_of_inputs(tensors, data))

    if answer_path := os.environ.get(_SETTINGS_FILE_VARIABLE):
        if not is_given:
            raise SetupRefusal(
                "`shoal run` starts the script's job, so shoal.join takes no address"
            )
        if earlier_jobs == 0:
            line = _job_line(script(), with_absolute_output_dir(settings or "{}"))
            Path(answer_path).write_text(line)
        raise Stopped
    if not address:
        _check_may_start_job(settings)
        with _own_job(script(), settings, key_file) as target:
            yield target
        return
    if is_given and _given_job_is_over and _OVERRIDES_VARIABLE in os.environ:
        raise SetupRefusal(
            "`shoal run` trains one job, and this is the script's second; a script that is run "
            "with plain `python` starts a job at each shoal.join"
        )
    yield Target(address)
    _given_job_is_over |= is_given
    if is_given and OWNER_VARIABLE in os.environ:
        # The user has started one process, and only that one runs the code after the loop.
        raise Stopped


def _job_line(script: Script, settings: str) -> str:
    """Returns a ScriptJob, as tools/cli/launch/script_job.h reads it."""
    fields = {"name": script.name, "identity": script.identity, "why_alone": script.why_alone}
    return json.dumps({"settings": settings, **fields}) + "\n"


def _check_may_start_job(settings: str) -> None:
    if (size := os.environ.get("WORLD_SIZE", "")).isdecimal() and int(size) > 1:
        raise SetupRefusal(
            f"this script is one of {size} processes of torchrun or a like launcher (WORLD_SIZE), "
            "each of which would train a job of its own; start it with `shoal run "
            f"cluster.workers={size} -- python ...` instead"
        )
    if not settings:
        raise Error(
            "no job to join, and no settings to start one with: give shoal.join a config, such as "
            "config={} for the defaults, or start this script with `shoal train CONFIG -- python "
            "...`, or give address= or SHOAL_JOIN"
        )


@contextlib.contextmanager
def _own_job(script: Script, settings: str, key_file: str | None) -> Iterator[Target]:
    owner = os.getpid()
    supervisor = Supervisor(script.command, key_file)
    try:
        plan = supervisor.plan(_job_line(script, settings))
        has_run = plan is not None and supervisor.await_running()
        folder = os.fsdecode(bytes.fromhex(plan["output_dir"])) if plan else ""
        if plan is not None and has_run:
            with _share_of_cores(plan["threads"] if plan["workers"] > 1 else None):
                yield Target(folder, supervised=True, name="worker-0")
    except BaseException as error:
        if os.getpid() != owner:  # A forked child has this block, but no say in the job.
            raise
        status = supervisor.end()
        cause, own = supervisor.error, str(error) if isinstance(error, Error) else ""
        if cause and not (own and (cause in own or own in cause)):
            print(f"error: {cause}", file=sys.stderr)
        if isinstance(error, SystemExit) and not error.code:
            # The script stands for `shoal train`, whose status 0 means that the model is trained.
            error.code = status if status >= 0 else 1
        raise
    if os.getpid() != owner:
        return
    status = supervisor.end()
    if status == _STATUS_OF_REFUSAL:
        way_out = "" if has_run else _way_out(supervisor.error, folder, script)
        raise SetupRefusal(supervisor.error + way_out)
    if status != 0:
        raise _failure(status, supervisor.error, has_run)
    if not has_run:
        raise Stopped  # The job was done already, and has no checkpoint to give the weights from.


def _way_out(cause: str, folder: str, script: Script) -> str:
    """Returns what a script adds to the `cause` for which it could not have its folder."""
    command = shlex.join(script.command) or "python train.py"
    if folder and earlier_run(Path(folder)) == "running":
        return (
            f"; to add a worker to that job, run `SHOAL_JOIN={shlex.quote(folder)} {command}`, "
            f"and to end it, `shoal stop {shlex.quote(folder)}`"
        )
    flags = " ".join(re.findall(r"--allow-change [\w.]+", cause))
    return f", as in `shoal run {flags} -- {command}`" if flags else ""


def _failure(status: int, cause: str, has_run: bool) -> Error:
    if status == _STATUS_OF_STOP and has_run:
        return Error(
            "the script left its loop before the job's end, so there is no model; to end early, "
            "call job.stop() and let the loop end by itself, rather than break, return or exit"
        )
    ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
    return Error(cause or f"the job's supervisor {ending}")


@contextlib.contextmanager
def _share_of_cores(threads: int | None) -> Iterator[None]:
    """Leaves the job's other workers their cores, unless the user has set the number of threads."""
    before = torch.get_num_threads()
    if threads is None or threads >= before or "OMP_NUM_THREADS" in os.environ:
        yield
        return
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
