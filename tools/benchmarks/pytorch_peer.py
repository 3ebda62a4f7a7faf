"""PyTorch's side of every comparison: one timer, one training loop and one JSON result.

`support.pytorch` starts this file once for each rank, with a JSON object as its argument. The
object names one of MEASUREMENTS, and has the fields of a Plan and the measurement's own arguments.
pytorch_work.py has the models and their data.
"""

import dataclasses
import datetime
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from pytorch_work import WORK, Batch, Plan
from support import DEADLINE_S, LR, Run, cores, memory
from torch import distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
BUCKET_VALUES = 25 * 2**20 // 4  # DDP all-reduces a gradient in buckets of this size.


def time_steps(plan: Plan, step: Callable[[], object]) -> list[float]:
    """The seconds of each call of `step` after the warm-up.

    A GPU is awaited only before the first of those calls and after the last, so that timing does
    not slow it. There, only the sum is meaningful.
    """
    ends = []
    for number in range(1, plan.all_steps + 1):
        step()
        if plan.gpus and number in (plan.warm_up, plan.all_steps):
            torch.cuda.synchronize()
        ends.append(time.perf_counter())
    return [after - before for before, after in itertools.pairwise(ends[plan.warm_up - 1 :])]


def until_now(seconds: float) -> Run:
    """Says when steps that have just ended, and took `seconds` together, were timed."""
    return {"timed_between": [time.time() - seconds, time.time()]}


def make_optimizer(model: Any, lr: float, sgd: bool) -> Any:
    """Fused SGD with momentum, or fused AdamW with Shoal's defaults."""
    if sgd:
        return torch.optim.SGD(model.parameters(), lr, momentum=0.9, weight_decay=5e-4, fused=True)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.01},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, lr, fused=True)


def distribute(model: Any, bf16_hook: bool) -> Any:
    model = nn.parallel.DistributedDataParallel(
        model, gradient_as_bucket_view=True, broadcast_buffers=False
    )
    if bf16_hook:
        # Under its own name, DDP accepts this hook only with NCCL.
        model.register_comm_hook(
            None, lambda state, bucket: default_hooks.bf16_compress_hook(state, bucket)
        )
    return model


def train(
    plan: Plan,
    work: str,
    lr: float = LR,
    sgd: bool = False,
    compiled: bool = False,
    bf16_hook: bool = False,
    **arguments: Any,
) -> Run:
    """Trains WORK[work], which gets `arguments`: with clipping and AdamW, or with SGD alone."""
    model, steps, loss_of, note = WORK[work](plan, **arguments)
    model = model.to(plan.device).train()
    if plan.ranks > 1:
        model = distribute(model, bf16_hook)
    if compiled:
        # On a CPU, Inductor would need a C++ compiler and a minute.
        backend = "inductor" if plan.gpus else "aot_eager"
        model = torch.compile(model, fullgraph=True, dynamic=False, backend=backend)
    optimizer = make_optimizer(model, lr, sgd)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, plan.all_steps)
    scaler = torch.amp.GradScaler(plan.device, 1024, enabled=plan.precision == "fp16")

    def on_device(batch: Batch) -> Batch:
        return {name: values.to(plan.device) for name, values in batch.items()}

    remaining = iter([list(map(on_device, batches)) for batches in steps])
    history = []  # Tensors, because reading a value would wait for the GPU.

    def step() -> None:
        batches = next(remaining)
        for batch in batches:
            with torch.autocast(plan.device, DTYPES[plan.precision], plan.precision != "fp32"):
                loss = loss_of(model, batch)
            scaler.scale(loss / len(batches)).backward()
        scaler.unscale_(optimizer)
        norm = math.nan if sgd else nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()
        optimizer.zero_grad()
        history.append((loss.detach(), norm))

    seconds = sum(time_steps(plan, step)) / plan.steps
    if not history[-1][0].isfinite():
        raise ArithmeticError(f"PyTorch's loss is {history[-1][0]}")
    return {
        "samples_per_second": plan.batch_size / seconds,
        "step_seconds": seconds,
        # The libraries' pages are left out, as in `shoal bench`.
        "peak_memory_bytes": memory(os.getpid(), "VmHWM") - memory(os.getpid(), "RssFile"),
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "metrics": [
            {"step": number, "loss": float(loss), "grad_norm": float(norm)}
            for number, (loss, norm) in enumerate(history, 1)
        ],
        "note": note,
        **until_now(seconds * plan.steps),
    }


def exchange(plan: Plan, parameters: int) -> Run:
    """Times steps with no model: an all-reduce if there are other ranks, clipping and AdamW."""
    weights = [nn.Parameter(part) for part in torch.randn(parameters).split(BUCKET_VALUES)]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    optimizer = torch.optim.AdamW(weights, lr=LR, fused=True)

    def step() -> None:
        if plan.ranks > 1:
            for pending in [distributed.all_reduce(w.grad, async_op=True) for w in weights]:
                pending.wait()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()

    seconds = time_steps(plan, step)
    return {"seconds": seconds, **until_now(sum(seconds))}


def matmul(plan: Plan, side: int) -> Run:
    """Times square products in the best of three rounds; on a CPU, by BLAS and by oneDNN."""
    pairs = [torch.randn(2, side, side, device=plan.device, dtype=DTYPES[plan.precision]).unbind()]
    if not plan.gpus and torch.backends.mkldnn.is_available():
        pairs.append([matrix.to_mkldnn() for matrix in pairs[0]])

    def seconds(pair: Any) -> float:
        return sum(time_steps(plan, lambda: nn.functional.linear(*pair)))

    return {"flops_per_second": plan.steps * 2 * side**3 / min(map(seconds, pairs * 3))}


def describe(plan: Plan) -> Run:
    """PyTorch's version, and the name and major compute capability of each GPU that it sees."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = map(torch.cuda.get_device_properties, range(count))
    return {"version": torch.__version__, "gpus": [[gpu.name, gpu.major] for gpu in gpus]}


MEASUREMENTS: dict[str, Callable[..., Run]] = {
    "train": train,
    "exchange": exchange,
    "matmul": matmul,
    "describe": describe,
}


def main(measurement: str, rendezvous: str = "", **arguments: Any) -> None:
    fields = arguments.keys() & {field.name for field in dataclasses.fields(Plan)}
    plan = Plan(**{name: arguments.pop(name) for name in fields})
    torch.manual_seed(plan.rank)
    first, end = (cores() * rank // plan.ranks for rank in (plan.rank, plan.rank + 1))
    torch.set_num_threads(max(1, end - first))
    if plan.gpus:
        torch.cuda.set_device(plan.gpus[plan.rank])
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    if plan.ranks > 1:
        backend, timeout = "nccl" if plan.gpus else "gloo", datetime.timedelta(seconds=DEADLINE_S)
        distributed.init_process_group(backend, rendezvous, timeout, plan.ranks, plan.rank)
    # The line break keeps the result apart from a library's unfinished line.
    print("\n" + json.dumps(MEASUREMENTS[measurement](plan, **arguments)), flush=True)
    if plan.ranks > 1:
        distributed.barrier()
        distributed.destroy_process_group()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
