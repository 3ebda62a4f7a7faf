"""PyTorch's side of the checks and of the benchmark."""

import math
from pathlib import Path
from typing import Any

import tiny_data
import torch
from pytorch_peer import Rank, make_optimizer
from torch import nn
from pytorch_bert import Bert, Sizes
from work import Work

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Some 65 MB of activations for a sample of BERT-base at length 128, and room for the rest.
BYTES_A_SAMPLE = 100e6
MAX_MICRO_BATCH = 512


def tiny_classification(data: Path) -> list[dict[str, float]]:
    """Trains that job of tiny_data without dropout. Returns lines like those of metrics.jsonl."""
    model = Bert(Sizes(**tiny_data.SIZES), tiny_data.CLASSES, dropout=0)
    model.load_classifier(data / "bert/model.safetensors")
    optimizer, scheduler = make_optimizer(model, tiny_data.STEPS, tiny_data.LR)
    rows, lines = tiny_data.read_rows(data), []
    for step in range(tiny_data.STEPS):
        batch = rows[step * tiny_data.BATCH_SIZE :][: tiny_data.BATCH_SIZE]
        ids = nn.utils.rnn.pad_sequence([torch.tensor(row) for row, _ in batch], batch_first=True)
        labels = torch.tensor([[label] for _, label in batch])
        loss = model(ids, torch.zeros_like(labels), labels, mask=(ids != 0)[:, None, None])
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        lines.append({"step": step + 1, "loss": loss.item(), "grad_norm": norm.item()})
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return lines


class Peer:
    """On the GPU of that ordinal; with None, on the CPU in fp32."""

    def __init__(self, gpu: int | None, precision: str) -> None:
        self.on_gpu = gpu is not None
        if self.on_gpu:
            torch.cuda.set_device(gpu)
        self.rank = Rank(0, 1, torch.device("cuda" if self.on_gpu else "cpu"))
        self.dtype = DTYPES[precision if self.on_gpu else "fp32"]

    def matmul_rate(self, side: int, products: int = 20) -> float:
        """FLOP/s of square products of random numbers, in the best of three rounds."""
        a, b = torch.randn(2, side, side, device=self.rank.device, dtype=self.dtype)
        seconds = []
        for _ in range(3):
            began = self.rank.now()
            for _ in range(products):
                nn.functional.linear(a, b)
            seconds.append(self.rank.now() - began)
        return products * 2 * side**3 / min(seconds)

    def micro_batch_size(self, work: Work) -> int:
        if not self.on_gpu:
            return work.batch_size // 2
        memory = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
        fitting = 1 << int(math.log2(memory / BYTES_A_SAMPLE))
        return min(work.batch_size, fitting, MAX_MICRO_BATCH)

    def random_batch(self, work: Work, vocabulary: int, samples: int) -> list[Any]:
        ids = torch.randint(vocabulary, (samples, work.length))
        if work.classes:
            wanted = torch.zeros(samples, 1, dtype=torch.long)
        else:
            wanted = torch.rand(samples, work.length).argsort()[:, : work.targets]
        labels = torch.randint(work.classes or vocabulary, wanted.shape)
        return [part.contiguous().to(self.rank.device) for part in (ids, wanted, labels)]

    def train(self, work: Work, compiled: bool) -> tuple[float, int]:
        """Samples a second, and the number of parameters."""
        torch.manual_seed(0)
        sizes, device = Sizes(**work.sizes), self.rank.device
        with device:
            model = Bert(sizes, work.classes, dropout=0.1)
        optimizer, scheduler = make_optimizer(model, work.warm_up + work.steps)
        scaler = torch.amp.GradScaler(device.type, 1024, enabled=self.dtype == torch.float16)
        forward = model
        if compiled:
            # On a CPU, Inductor would need a C++ compiler and a minute.
            backend = "inductor" if self.on_gpu else "aot_eager"
            forward = torch.compile(model, fullgraph=True, dynamic=False, backend=backend)
        size = self.micro_batch_size(work)
        count = work.batch_size // size
        batches = [self.random_batch(work, sizes.vocab_size, size) for _ in range(count)]

        def run(steps: int) -> float:
            for _ in range(steps):
                for batch in batches:
                    with torch.autocast(device.type, self.dtype, enabled=self.on_gpu):
                        loss = forward(*batch)
                    scaler.scale(loss / count).backward()
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
                scheduler.step()
                optimizer.zero_grad()
            ended = self.rank.now()
            if not loss.isfinite():
                raise ArithmeticError(f"PyTorch's loss is {loss.item()}")
            return ended

        began = run(work.warm_up)
        rate = work.steps * count * size / (run(work.steps) - began)
        return rate, sum(weight.numel() for weight in model.parameters())
