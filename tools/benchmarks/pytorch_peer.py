"""PyTorch's side of a comparison. Each measurement gets fresh processes, which run this file."""

import dataclasses
import datetime
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from support import DEADLINE_S, cores, memory, run_together
from torch import distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

LR = 1e-4
BUCKET_VALUES = 25 * 2**20 // 4  # As DDP cuts a gradient.
SGEMM_SIDE = 3072


@dataclasses.dataclass
class Rank:
    index: int
    count: int
    device: Any

    def now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


class Convnet(nn.Sequential):  # type: ignore[misc]
    """Shoal's, for Fashion-MNIST."""

    def __init__(self) -> None:
        super().__init__(
            *(nn.Conv2d(1, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 5), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(64 * 4 * 4, 10)),
        )

    def forward(self, images: Any, labels: Any) -> dict[str, Any]:
        return {"loss": nn.functional.cross_entropy(super().forward(images), labels)}


def load_model(bert: str | None) -> Any:
    if bert is None:
        return Convnet()
    import transformers  # It takes seconds, which the other measurements need not pay.

    return transformers.AutoModelForSequenceClassification.from_pretrained(
        bert, attn_implementation="sdpa"
    )


def make_optimizer(model: Any, steps: int, lr: float = LR) -> tuple[Any, Any]:
    """Fused AdamW and its scheduler, with Shoal's defaults."""
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.01},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=lr, fused=True)
    return optimizer, torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)


def train(
    rank: Rank,
    batches: str,
    warm_up: int,
    bert: str | None = None,
    channels_last: bool = False,
    bf16_hook: bool = False,
) -> float:
    """Samples a second. The file `batches` holds, for each step, a batch for each rank."""
    steps = torch.load(batches)
    model = load_model(bert).to(rank.device).train()
    if channels_last:
        model = model.to(memory_format=torch.channels_last)
    if rank.count > 1:
        model = nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, broadcast_buffers=False
        )
        if bf16_hook:
            # Under its own name, DDP accepts this hook only with NCCL.
            model.register_comm_hook(
                None, lambda state, bucket: default_hooks.bf16_compress_hook(state, bucket)
            )
    optimizer, scheduler = make_optimizer(model, len(steps))

    def run(some_steps: list[Any]) -> float:
        for step in some_steps:
            batch = {name: values.to(rank.device) for name, values in step[rank.index].items()}
            model(**batch)["loss"].backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        return rank.now()

    began = run(steps[:warm_up])
    seconds = run(steps[warm_up:]) - began
    return sum(len(batch["labels"]) for step in steps[warm_up:] for batch in step) / seconds


def train_images(
    rank: Rank, network: str, batch_size: int, size: int, warm_up: int, steps: int
) -> list[float]:
    """Samples a second and peak bytes, in channels last with fused SGD, on a ready batch."""
    if network == "resnet101_v2":
        import timm

        model = timm.create_model("resnetv2_101", num_classes=10, zero_init_last=False)
    else:
        import torchvision

        model = torchvision.models.get_model(network, num_classes=10)
    model = model.to(memory_format=torch.channels_last)
    images = torch.randn(batch_size, 3, size, size).to(memory_format=torch.channels_last)
    labels = torch.randint(10, (batch_size,))
    optimizer = torch.optim.SGD(
        model.parameters(), lr=LR, momentum=0.9, weight_decay=5e-4, fused=True
    )
    times = []
    for _ in range(warm_up + steps):
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(rank.now())
    # Without the libraries' pages, which `shoal bench` leaves out too.
    peak = memory(os.getpid(), "VmHWM") - memory(os.getpid(), "RssFile")
    return [steps * batch_size / (times[-1] - times[warm_up - 1]), peak]


def exchange(rank: Rank, parameters: int, warm_up: int, steps: int) -> list[float]:
    """The seconds of each step: all-reduce, unless it is alone, then clip and fused AdamW."""
    weights = [nn.Parameter(part) for part in torch.randn(parameters).split(BUCKET_VALUES)]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    optimizer = torch.optim.AdamW(weights, lr=LR, fused=True)
    seconds = []
    for _ in range(warm_up + steps):
        began = rank.now()
        if rank.count > 1:
            for work in [distributed.all_reduce(w.grad, async_op=True) for w in weights]:
                work.wait()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        seconds.append(rank.now() - began)
    return seconds[warm_up:]


def sgemm(rank: Rank) -> float:
    """The best FLOP/s of a large fp32 product, by PyTorch's BLAS or by its oneDNN."""
    pairs = [[torch.randn(SGEMM_SIDE, SGEMM_SIDE, device=rank.device) for _ in range(2)]]
    if rank.device.type == "cpu" and torch.backends.mkldnn.is_available():
        pairs.append([matrix.to_mkldnn() for matrix in pairs[0]])
    seconds = []
    for a, b in pairs * 3:
        began = rank.now()
        nn.functional.linear(a, b)
        seconds.append(rank.now() - began)
    return 2 * SGEMM_SIDE**3 / min(seconds)


def measure(
    function: Callable[..., Any],
    *,
    ranks: int = 1,
    device: str = "cpu",
    prefixes: Sequence[Sequence[str]] | None = None,
    **arguments: object,
) -> Any:
    """Runs a function above in `ranks` processes, which split the cores; gives rank 0's result.

    Each process's command begins with its prefix. By default they meet on the loopback interface.
    """
    prefixes = prefixes or [["env", "GLOO_SOCKET_IFNAME=lo"]] * ranks
    with tempfile.TemporaryDirectory() as folder:
        job = {"function": function.__name__, "ranks": ranks, "device": device, **arguments}
        command = [sys.executable, __file__, folder, json.dumps(job)]
        run_together([[*prefix, *command, str(index)] for index, prefix in enumerate(prefixes)])
        return json.loads((Path(folder) / "result-0.json").read_text())


def run_rank(folder: Path, job: dict[str, Any], index: int) -> None:
    count, cuda = job.pop("ranks"), job.pop("device") == "cuda"
    torch.manual_seed(0)
    torch.set_num_threads(max(1, cores() * (index + 1) // count - cores() * index // count))
    if cuda:
        torch.cuda.set_device(index)
        torch.backends.cudnn.allow_tf32 = False
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    if count > 1:
        distributed.init_process_group(
            "nccl" if cuda else "gloo",
            init_method=(folder / "rendezvous").as_uri(),
            rank=index,
            world_size=count,
            timeout=datetime.timedelta(seconds=DEADLINE_S),
        )
    functions: dict[str, Callable[..., Any]] = {
        "train": train,
        "train_images": train_images,
        "exchange": exchange,
        "sgemm": sgemm,
    }
    rank = Rank(index, count, torch.device("cuda" if cuda else "cpu"))
    result = functions[job.pop("function")](rank, **job)
    (folder / f"result-{index}.json").write_text(json.dumps(result))
    if count > 1:
        distributed.barrier()
        distributed.destroy_process_group()


if __name__ == "__main__":
    run_rank(Path(sys.argv[1]), json.loads(sys.argv[2]), int(sys.argv[3]))
