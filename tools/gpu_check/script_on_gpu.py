"""Trains a small language model as a Shoal script, or alone in plain PyTorch as the reference.

    python script_on_gpu.py config [OPTIONS] > job.yaml
    shoal train job.yaml output_dir=RUN cluster.device=cuda cluster.workers=1 \\
        -- python script_on_gpu.py shoal [OPTIONS] --output shoal.pt
    python script_on_gpu.py alone [OPTIONS] --device cuda --output alone.pt
    python script_on_gpu.py compare shoal.pt alone.pt

Give the first three commands the same OPTIONS:

    --size small      20 steps of SGD, for `compare`; `large` is 30 steps of AdamW at BERT-base's
                      size and 32 x 128 tokens, for timing
    --precision fp32  or tf32 or bf16; `compare` is meant for fp32
    --no-buffers      leaves out batch norm, so that a push begins in the backward pass

`shoal` and `alone` print a line of JSON, with the median `seconds_per_step` and the rate that
follows from it. `compare` prints the `loss` and `weight_change` differences, which are relative,
and ends with status 1 if one is above its `limit`. The losses need a job with one worker.

The model has tied weights, a frozen table, an unused layer and no dropout. Only torch is needed.
"""

import argparse
import dataclasses
import itertools
import json
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

LIMIT = 1e-3
BATCH_SIZE = 32


@dataclasses.dataclass(frozen=True)
class Size:
    words: int
    width: int
    layers: int
    length: int
    steps: int
    optimizer: str
    lr: float


SIZES = {
    "small": Size(words=101, width=64, layers=2, length=16, steps=20, optimizer="sgd", lr=0.3),
    "large": Size(30522, 768, layers=12, length=128, steps=30, optimizer="adamw", lr=1e-4),
}


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self, size: Size, buffers: bool) -> None:
        super().__init__()
        self.words = nn.Embedding(size.words, size.width)
        nn.init.normal_(self.words.weight, std=0.05)
        self.places = nn.Embedding(size.length, size.width).requires_grad_(False)
        nn.init.normal_(self.places.weight, std=0.05)
        self.convolution = nn.Conv1d(size.width, size.width, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm1d(size.width) if buffers else nn.Identity()
        self.layers = nn.Sequential()
        for _ in range(size.layers):
            self.layers.append(
                nn.TransformerEncoderLayer(
                    size.width, size.width // 64, 4 * size.width, 0, "gelu", batch_first=True
                )
            )
        self.unused = nn.Linear(size.width, 3)
        self.decoder = nn.Linear(size.width, size.words)
        self.decoder.weight = self.words.weight

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """Returns the summed loss of naming each row's second word at its first place."""
        values = (self.words(rows) + self.places.weight).transpose(1, 2)
        values = self.layers(self.norm(self.convolution(values)).transpose(1, 2))
        logits = self.decoder(values[:, 0]).float()
        return nn.functional.cross_entropy(logits, rows[:, 1], reduction="sum")


class Training:
    """The model and its data, and what a run has measured."""

    def __init__(self, options: argparse.Namespace) -> None:
        torch.manual_seed(0)
        self.size = size = SIZES[options.size]
        self.model = Model(size, buffers=not options.no_buffers)
        self.rows = torch.randint(size.words, (size.steps * BATCH_SIZE, size.length))
        self._output: Path | None = options.output
        self._initial = self._state() if self._output else {}
        self._losses: list[torch.Tensor] = []
        self._times: list[float] = []

    def _state(self) -> dict[str, torch.Tensor]:
        return {name: t.to("cpu", copy=True) for name, t in self.model.state_dict().items()}

    def loss(self, indices: list[int], device: torch.device) -> torch.Tensor:
        # The copy waits for the GPU, so a time is taken only once the last step's work is done.
        rows = self.rows[indices].to(device)
        self._times.append(time.perf_counter())
        loss: torch.Tensor = self.model(rows)
        self._losses.append(loss.detach() / len(indices))
        return loss

    def report(self, device: torch.device) -> None:
        losses = torch.stack(self._losses).cpu()
        if self._output:
            results = {"losses": losses, "initial": self._initial, "final": self._state()}
            torch.save(results, self._output)
        seconds = statistics.median(b - a for a, b in itertools.pairwise(self._times))
        line = {
            "device": str(device),
            "steps": len(losses),
            "last_loss": float(losses[-1]),
            "seconds_per_step": seconds,
            "samples_per_second": BATCH_SIZE / seconds,
        }
        print(json.dumps(line))


def print_config(options: argparse.Namespace) -> None:
    size = SIZES[options.size]
    config = {
        "model": {"type": "external"},
        "data": {"shuffle": False},
        "train": {
            "global_batch_size": BATCH_SIZE,
            "micro_batch_size": BATCH_SIZE,
            "epochs": 1,
            "precision": options.precision,
        },
        "optimizer": {
            "type": size.optimizer,
            "lr": size.lr,
            "weight_decay": 0,
            "schedule": "constant",
            "clip_norm": 1,
        },
    }
    print(json.dumps(config))  # JSON is YAML.


def train_with_shoal(options: argparse.Namespace) -> None:
    import shoal

    training = Training(options)
    with shoal.join(training.model, len(training.rows), device=options.device) as job:
        for batch in job:
            with job.autocast():
                loss = training.loss(batch.indices, job.device)
            job.backward(loss, count=len(batch.indices))
    if job.is_main:
        training.report(job.device)


def train_alone(options: argparse.Namespace) -> None:
    device = torch.device(options.device or ("cuda" if torch.cuda.is_available() else "cpu"))
    torch.backends.cudnn.allow_tf32 = options.precision == "tf32"
    torch.set_float32_matmul_precision("high" if options.precision == "tf32" else "highest")
    training = Training(options)
    size = training.size
    trained = [p for p in training.model.to(device).parameters() if p.requires_grad]
    optimizer = (
        torch.optim.SGD(trained, size.lr)
        if size.optimizer == "sgd"
        else torch.optim.AdamW(trained, size.lr, weight_decay=0, fused=device.type == "cuda")
    )
    for indices in torch.arange(len(training.rows)).view(-1, BATCH_SIZE).tolist():
        with torch.autocast(device.type, torch.bfloat16, enabled=options.precision == "bf16"):
            loss = training.loss(indices, device)
        (loss / BATCH_SIZE).backward()
        nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        optimizer.zero_grad()
    training.report(device)


def compare(options: argparse.Namespace) -> None:
    ours, reference = (torch.load(path) for path in options.files)

    def weight_differences() -> Iterator[torch.Tensor]:
        for name, expected in reference["final"].items():
            change = (expected.double() - reference["initial"][name].double()).norm()
            yield (ours["final"][name].double() - expected.double()).norm() / change.clamp(min=1e-3)

    differences = {
        "loss": float((ours["losses"] / reference["losses"] - 1).abs().max()),
        "weight_change": float(torch.stack(list(weight_differences())).max()),
    }
    print(json.dumps(differences | {"limit": LIMIT}))
    if not all(difference <= LIMIT for difference in differences.values()):
        raise SystemExit(1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for name, run in {
        "config": print_config,
        "shoal": train_with_shoal,
        "alone": train_alone,
    }.items():
        command = commands.add_parser(name)
        command.set_defaults(run=run)
        command.add_argument("--size", choices=SIZES, default="small")
        command.add_argument("--precision", choices=["fp32", "tf32", "bf16"], default="fp32")
        command.add_argument("--no-buffers", action="store_true")
        command.add_argument("--device")
        command.add_argument("--output", type=Path, help="a file for `compare`")
    command = commands.add_parser("compare")
    command.set_defaults(run=compare)
    command.add_argument("files", type=Path, nargs=2)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
