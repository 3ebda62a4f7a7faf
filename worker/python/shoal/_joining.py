"""Takes a model into a job."""

import contextlib
import hashlib
import operator
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from shoal import _cuda, _devices
from shoal._adapters import Adapter, find_adapter
from shoal._base import Base
from shoal._buffers import Buffers, stated_rules
from shoal._errors import Refusal, Stopped
from shoal._evaluation import Evaluate, EvaluateRows
from shoal._gradients import GradientSums
from shoal._job import Job
from shoal._job_rows import JobRows
from shoal._joined_tables import JoinedTables, forget_tables, weights_of_tables
from shoal._launching import job_to_join, settings_text
from shoal._leases import Leases, Parts
from shoal._leaving import Departure, exit_with_status_2_on_refusal
from shoal._loading import Load, Loader
from shoal._native import Client
from shoal._outdated import Rejoining
from shoal._samples import Lengths, Order, Samples
from shoal._shortcuts import Shortcuts
from shoal._signals import leaving_on_signals
from shoal._staging import Staging
from shoal._structure import Structure
from shoal._takeover import future_tables, take_over, warn_of_dense_embeddings
from shoal._tensors import find_slots, unwrapped
from shoal._weights import Weights
from shoal._writes import Writes

_MAX_SAMPLES = 2**62
_MAX_EVAL_SAMPLES = 2**31 - 1


def _fingerprint(data_id: str | bytes | int | None) -> int:
    if data_id is None:
        return 0
    if not isinstance(data_id, str | bytes | int):
        raise TypeError(f"data_id must be a str, bytes or an int, not {type(data_id).__name__}")
    content = data_id if isinstance(data_id, bytes) else os.fsencode(str(data_id))
    return int.from_bytes(hashlib.sha256(content).digest()[:8]) or 1


def _ids_of_parameters(parameters: Iterable[torch.Tensor], model: torch.nn.Module) -> set[int]:
    ids = set(map(id, list(parameters)))
    if not ids <= set(map(id, model.parameters())):
        raise ValueError("no_decay must hold parameters of the model, not names or other tensors")
    return ids


def _in_hexadecimal(files: Mapping[str, str | bytes]) -> dict[str, str]:
    return {
        name: (content.encode() if isinstance(content, str) else content).hex()
        for name, content in files.items()
    }


def join(
    model: torch.nn.Module,
    num_samples: int,
    *,
    config: Mapping[str, Any] | None = None,
    evaluate: Evaluate | EvaluateRows | None = None,
    eval_samples: int | None = None,
    load: Load | None = None,
    loaders: int = 2,
    order: Order | None = None,
    lengths: Lengths | None = None,
    buffers: Mapping[str, str] | None = None,
    no_decay: Iterable[torch.Tensor] | None = None,
    export_files: Mapping[str, str | bytes] | None = None,
    data_id: str | bytes | int | None = None,
    device: str | torch.device | None = None,
    address: str | os.PathLike[str] | None = None,
    key_file: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
) -> Job:
    """Makes this process a worker of a job whose model.type is external.

    The model is moved to the job's device. The job begins from the weights of one of its first
    workers, so seed the generator before making a model with random weights. PyTorch's embeddings
    with sparse=True become tables, whose rows live on the servers until the loop ends. Of a model
    of the PEFT library, the job holds and exports only the adapter.

    Args:
        model: The same in every worker: the same tensors, with the same shapes.
        num_samples: The size of the training data. Batches are indices below it.
        config: The job's settings, as a config file has them. With no job to join, one is started.
        evaluate: Called with the model on one worker, at train.eval_every_steps and at the end.
            The numbers that it returns, by name, are logged.
        eval_samples: If given, all workers share an evaluation. `evaluate` is then called with the
            model and a list of rows below this number, and returns a sum and a count by name.
        load: Called with a batch's indices, ahead of time. Its result is the batch's `data`.
            If it requires an argument named `seed`, that is the batch's seed for loading.
        loaders: The processes that run `load`; with 0 it runs in this one, when it is needed.
        order: Called with an epoch, it gives the permutation of the samples in which that epoch
            trains on them. It takes the place of data.shuffle.
        lengths: Each sample's number of tokens, by which steps are divided among workers.
        buffers: For buffers' names or patterns, whether a step applies the "sum" or the "mean" of
            the changes that its micro-batches make. Default: found by trial, or refused.
        no_decay: The parameters that get no weight decay, unless optimizer.no_decay is set.
            Default: biases, and the parameters of normalisation layers.
        export_files: The contents of further files of the export, by their names.
        data_id: Names the training data, as its hash or version does. A worker or a resumed run
            with another one is refused.
        device: Default: what `shoal train` has assigned, else cluster.device.
        address: HOST:PORT, or the job's output_dir. Default: $SHOAL_JOIN.
        key_file: Default: $SHOAL_KEY_FILE, else the one that output_dir names.
        timeout: Seconds to wait for the job to appear. Default: $SHOAL_WAIT, else 600.

    Raises:
        Error: The job cannot be reached, or is not one for this script.
        Stopped: The job is done already.
    """
    exit_with_status_2_on_refusal()
    address = address or os.environ.get("SHOAL_JOIN")
    script_settings = settings_text(config)
    if not 1 <= operator.index(num_samples) <= _MAX_SAMPLES:
        raise ValueError(f"num_samples must be from 1 to {_MAX_SAMPLES}, not {num_samples}")
    if eval_samples is not None and evaluate is None:
        raise ValueError("eval_samples needs an evaluate callback")
    if eval_samples is not None and not 1 <= operator.index(eval_samples) <= _MAX_EVAL_SAMPLES:
        raise ValueError(f"eval_samples must be from 1 to {_MAX_EVAL_SAMPLES}, not {eval_samples}")
    if operator.index(loaders) < 0:
        raise ValueError(f"loaders must be 0 or more, not {loaders}")
    timeout = float(os.environ.get("SHOAL_WAIT") or 600) if timeout is None else timeout
    if not 0 < timeout <= 1e9:
        raise ValueError(f"timeout must be above 0 and at most 1e9 seconds, not {timeout}")
    inner = unwrapped(model)
    rejoining = Rejoining(inner)
    data_fingerprint = _fingerprint(data_id)
    undecayed = None if no_decay is None else _ids_of_parameters(no_decay, inner)
    all_tables = weights_of_tables(inner, sparse_too=True)
    adapter = find_adapter(inner, all_tables)
    first_slots = find_slots(inner, all_tables | adapter.base_ids)
    # The rules are made here only to raise their errors before any wait.
    stated_rules(first_slots, buffers or {})

    with contextlib.ExitStack() as cleanup:
        loader = None if load is None else Loader(load, loaders, lambda: forget_tables(inner))
        if loader:
            cleanup.callback(loader.close)
        target = cleanup.enter_context(
            job_to_join(
                os.fsdecode(address) if address else None,
                script_settings,
                os.fsdecode(key_file) if key_file else None,
                tensors=(slot.tensor for slot in first_slots),
                data=(operator.index(num_samples), data_fingerprint),
            )
        )
        first_slots.clear()  # A parameter that anything else refers to cannot be guarded.
        client = Client()
        departure = Departure(client)
        cleanup.enter_context(leaving_on_signals(departure.note_signal))
        cleanup.push(lambda kind, error, trace: departure.leave(error))
        settings = client.wait(
            "join",
            address=os.fsencode(target.address).hex(),
            key_file=os.fsencode(key_file or os.environ.get("SHOAL_KEY_FILE", "")).hex(),
            name=target.name or os.environ.get("SHOAL_NAME", ""),
            supervised=target.supervised or bool(os.environ.get("SHOAL_SUPERVISED")),
            settings=script_settings,
            metrics=os.environ.get("SHOAL_METRICS", ""),
            timeout=min(timeout, 60) if target.supervised else timeout,
        )
        if settings is None:
            raise Stopped
        if settings["best_metric"] and evaluate is None:
            raise Refusal("train.best_metric is set, so shoal.join needs an evaluate callback")
        chosen = _devices.choose_device(device, settings["device"], inner)
        _devices.set_arithmetic(chosen, settings["precision"], settings["deterministic"])
        if settings["began_under_earlier_release"]:
            adapter = Adapter()  # Its checkpoint has the base, and its sparse embeddings are dense.
        else:
            warn_of_dense_embeddings(inner)
            take_over(future_tables(inner), chosen)
        tables = JoinedTables(inner, settings["seed"])
        cleanup.callback(tables.give_back)
        inner.to(chosen)

        slots = find_slots(inner, weights_of_tables(inner, sparse_too=False) | adapter.base_ids)
        stream = _cuda.copy_stream_for(chosen)
        weights = Weights(slots, staged=stream is not None)
        offered = client.wait(
            "offer",
            tensors=[
                slot.description(adapter.export_names.get(slot.name), undecayed) for slot in slots
            ],
            weights=weights.address,
            tables=tables.descriptions(),
            prefetches=loader is not None,
            samples=operator.index(num_samples),
            data_fingerprint=data_fingerprint,
            evaluates=evaluate is not None,
            eval_rows=operator.index(eval_samples or 0),
            gives_order=order is not None,
            gives_lengths=lengths is not None,
            export_files=_in_hexadecimal({**(export_files or {}), **adapter.files}),
            cuda=stream is not None,
            hardware=_devices.describe(chosen),
            kernels=_devices.describe_kernels(chosen),
            **adapter.offer(),
        )
        all_frozen = offered["frozen"] + offered["frozen_tables"]
        for slot, frozen in zip(slots + tables.slots, all_frozen, strict=True):
            slot.frozen = frozen
            if frozen:
                slot.tensor.requires_grad_(False)
        exact = settings["deterministic"]
        memory = client.memory(offered["gradient"], weights.size * (8 if exact else 4))
        staging = None
        if stream and not all(slot.frozen for slot in slots):
            cleanup.callback(stream.close)
            flat_sums = torch.frombuffer(memory, dtype=torch.int64 if exact else torch.float32)
            staging = Staging(stream, slots, weights.flat, flat_sums)
            weights.read_from(staging)
        sums = GradientSums(slots, memory, exact, staging)
        cleanup.callback(sums.close)
        rows = JobRows(client, tables.slots, tables.tables)
        cleanup.callback(rows.close)
        rules = stated_rules(slots, buffers or {})
        writes = Writes(slots, exact)
        shortcuts = Shortcuts(slots, sums, exact)
        cleanup.push(lambda kind, error, trace: shortcuts.close(error))
        if chosen.type == "cpu" and stream is None:
            shortcuts.choose_for_cpu(
                client,
                inner,
                writes,
                in_flat_space=weights.moved,
                chunks=[(begin, end) for begin, end in offered["trained_chunks"]],
                has_base=bool(adapter.base),
                has_tables=bool(tables.slots),
            )
        parts = Parts(
            client=client,
            model=model,
            weights=weights,
            sums=sums,
            rows=rows,
            staging=staging,
            buffers=Buffers(slots, weights.pulled, rules, staged=staging is not None),
            structure=Structure(inner, slots + adapter.base, tables.slots),
            writes=writes,
            shortcuts=shortcuts,
            rejoining=rejoining,
            base=Base(adapter.base),
            samples=Samples(operator.index(num_samples), settings["seed"], order, lengths),
            loader=loader,
            evaluate=evaluate,
            device=chosen,
            deterministic=exact,
            global_batch_size=settings["global_batch_size"],
            best_metric=settings["best_metric"],
            load_timeout=settings["load_timeout"],
        )
        leases = Leases(parts)
        cleanup.enter_context(leases.refusing_own_optimizers(slots + tables.slots))
        return Job(
            leases,
            cleanup.pop_all(),
            device=chosen,
            precision=settings["precision"],
            total_steps=offered["total_steps"],
            global_batch_size=settings["global_batch_size"],
            micro_batch_size=settings["micro_batch_size"],
            output_dir=Path(os.fsdecode(bytes.fromhex(settings["output_dir"]))),
        )
