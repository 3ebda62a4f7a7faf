"""Takes a model into a job."""

import contextlib
import operator
import os
from pathlib import Path

import torch

from shoal import _devices
from shoal._errors import Error, Stopped
from shoal._evaluation import Evaluate
from shoal._gradients import Sums
from shoal._job import Job, Parts, failure_text
from shoal._loading import Load, Loader
from shoal._native import Client
from shoal._signals import leaving_on_signals
from shoal._tensors import find_empty, find_slots, unwrapped
from shoal._watch import Watch
from shoal._weights import Weights

_MAX_SAMPLES = 2**31 - 1


def join(
    model: torch.nn.Module,
    num_samples: int,
    *,
    evaluate: Evaluate | None = None,
    load: Load | None = None,
    loaders: int = 2,
    device: str | torch.device | None = None,
    address: str | os.PathLike[str] | None = None,
    key_file: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
) -> Job:
    """Makes this process a worker of a job whose model.type is external.

    The model is moved to the job's device. The job begins from the weights of one of its first
    workers, so seed the generator before making a model with random weights.

    Args:
        model: The same in every worker: the same tensors, with the same shapes.
        num_samples: The size of the training data. Batches are indices below it.
        evaluate: Called with the model on one worker, at train.eval_every_steps and at the end.
            The numbers that it returns, by name, are logged.
        load: Called with a batch's indices, ahead of time. Its result is the batch's `data`.
        loaders: The processes that run `load`; with 0 it runs in this one, when it is needed.
        device: Default: what `shoal train` has assigned, else cluster.device.
        address: HOST:PORT, or the job's output_dir. Default: $SHOAL_JOIN.
        key_file: Default: $SHOAL_KEY_FILE, else the one that output_dir names.
        timeout: Seconds to wait for the job to appear. Default: $SHOAL_WAIT, else 600.

    Raises:
        Error: The job cannot be reached, or is not one for this script.
        Stopped: The job is done already.
    """
    address = address or os.environ.get("SHOAL_JOIN")
    if not address:
        raise Error(
            "no job to join: start this script with `shoal train CONFIG -- python ...`, or give "
            "address= or SHOAL_JOIN"
        )
    if not 1 <= operator.index(num_samples) <= _MAX_SAMPLES:
        raise ValueError(f"num_samples must be from 1 to {_MAX_SAMPLES}, not {num_samples}")
    if operator.index(loaders) < 0:
        raise ValueError(f"loaders must be 0 or more, not {loaders}")
    timeout = float(os.environ.get("SHOAL_WAIT") or 600) if timeout is None else timeout
    if not 0 < timeout <= 1e9:
        raise ValueError(f"timeout must be above 0 and at most 1e9 seconds, not {timeout}")
    inner = unwrapped(model)
    find_slots(inner)  # For its errors, which are better had before any wait.

    with contextlib.ExitStack() as cleanup:
        loader = None if load is None else Loader(load, loaders)
        if loader:
            cleanup.callback(loader.close)
        cleanup.enter_context(leaving_on_signals())
        client = Client()
        cleanup.push(lambda kind, error, trace: client.leave(failure_text(error)))
        settings = client.wait(
            "join",
            address=os.fsencode(address).hex(),
            key_file=os.fsencode(key_file or os.environ.get("SHOAL_KEY_FILE", "")).hex(),
            name=os.environ.get("SHOAL_NAME", ""),
            metrics=os.environ.get("SHOAL_METRICS", ""),
            timeout=timeout,
        )
        if settings is None:
            raise Stopped
        if settings["best_metric"] and evaluate is None:
            raise Error("train.best_metric is set, so shoal.join needs an evaluate callback")
        chosen = _devices.choose_device(device, settings["device"], inner)
        _devices.set_arithmetic(chosen, settings["precision"], settings["deterministic"])
        inner.to(chosen)

        slots = find_slots(inner)
        weights = Weights(slots)
        offered = client.wait(
            "offer",
            tensors=[slot.description() for slot in slots],
            weights=weights.address,
            samples=operator.index(num_samples),
            evaluates=evaluate is not None,
            cuda=chosen.type == "cuda",
            hardware=_devices.describe(chosen),
        )
        for slot, frozen in zip(slots, offered["frozen"], strict=True):
            slot.frozen = frozen
            if frozen:
                slot.tensor.requires_grad_(False)
        exact = settings["deterministic"]
        memory = client.memory(offered["gradient"], weights.size * (8 if exact else 4))
        sums = Sums(slots, memory, exact)
        cleanup.callback(sums.close)
        parts = Parts(
            client=client,
            model=model,
            weights=weights,
            sums=sums,
            watch=Watch(slots, find_empty(inner)),
            loader=loader,
            evaluate=evaluate,
            precision=settings["precision"],
            best_metric=settings["best_metric"],
            patience=settings["patience"],
            cleanup=cleanup.pop_all(),
        )
    output_dir = Path(os.fsdecode(bytes.fromhex(settings["output_dir"])))
    return Job(parts, chosen, offered["total_steps"], output_dir)
