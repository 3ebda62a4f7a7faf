"""The same training, as a config for Shoal and as batches for PyTorch."""

import bisect
import csv
import dataclasses
import gzip
import os
import random
import statistics
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from pytorch_peer import LR

MAX_LENGTH = 128
BERT_SIZES: dict[str, dict[str, int]] = {
    "4x256": {
        "num_hidden_layers": 4,
        "hidden_size": 256,
        "num_attention_heads": 4,
        "intermediate_size": 1024,
    },
    "base": {},
}
IMAGE_SIDE = 28

Row = tuple[str, int]
Batch = dict[str, Any]


@dataclasses.dataclass
class Shape:
    batch_size: int  # Global.
    warm_up: int
    steps: int
    workers: int

    @property
    def rows(self) -> int:
        return self.batch_size * (self.warm_up + self.steps)


@dataclasses.dataclass
class Workload:
    config: dict[str, Any]
    peers: dict[str, dict[str, Any]]  # Arguments of pytorch_peer.train, by the name to print.
    notes: list[str]


def cut(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def save_batches(
    path: Path, shape: Shape, rows: Sequence[Any], collate: Callable[[Sequence[Any]], Batch]
) -> list[Batch]:
    """Deals each step's rows to the ranks. Returns the batches of the timed steps."""
    steps = [
        [collate(share) for share in cut(step, shape.batch_size // shape.workers)]
        for step in cut(rows, shape.batch_size)
    ]
    torch.save(steps, path)
    return [batch for step in steps[shape.warm_up :] for batch in step]


def shoal_config(shape: Shape, model: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    return {
        "model": model,
        "data": data | {"shuffle": False},
        "train": {"global_batch_size": shape.batch_size, "max_steps": shape.warm_up + shape.steps},
        "optimizer": {"lr": LR},
    }


def read_sst2(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        table = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        if not {"sentence", "label"} <= set(table.fieldnames or []):
            raise SystemExit(f"{path}: expected SST-2's columns, sentence and label")
        return [(row["sentence"], int(row["label"])) for row in table]


def tokenizer_of(tokens: list[str]) -> Any:
    return transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def load_tokenizer(source: str) -> Any:
    if not Path(source).is_file():
        return transformers.AutoTokenizer.from_pretrained(source)
    return tokenizer_of(Path(source).read_text(encoding="utf-8").removesuffix("\n").split("\n"))


def group_by_length(tokenizer: Any, rows: list[Row], pool: list[Row], shape: Shape) -> list[Row]:
    """Batches as a sort of the whole pool gives them, with about as many tokens as `rows` have."""
    encoded = tokenizer([text for text, _ in pool], truncation=True, max_length=MAX_LENGTH)
    length = dict(zip(pool, map(len, encoded["input_ids"]), strict=True))
    pool = sorted(pool, key=length.__getitem__)
    size, first_timed = shape.batch_size, shape.batch_size * shape.warm_up
    grouped = []
    for part in (rows[:first_timed], rows[first_timed:]):
        batches = cut(sorted(length[row] for row in part), size)
        for lengths in random.Random(0).sample(batches, len(batches)):
            start = bisect.bisect_left(
                pool, round(statistics.mean(lengths)), key=length.__getitem__
            )
            start = min(start, len(pool) - size)
            grouped += pool[start : start + size]
    return grouped


def bert(
    folder: Path, size: str, shape: Shape, tokenizer: Any, orders: dict[str, list[Row]]
) -> Workload:
    """Each order of rows makes a peer. Shoal gets the first."""
    model = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=len(tokenizer), **BERT_SIZES[size])
    )
    model_dir = folder / "model"
    model.save_pretrained(model_dir)
    tokenizer.save_pretrained(model_dir)
    table = folder / "train.tsv"
    lines = [f"{text}\t{label}\n" for text, label in next(iter(orders.values()))]
    table.write_text("".join(["sentence\tlabel\n", *lines]), encoding="utf-8")
    data = {"train": str(table), "quoting": "none", "labels": ["0", "1"], "max_length": MAX_LENGTH}
    config = shoal_config(shape, {"pretrained": str(model_dir)}, data)
    workload = Workload(config, {}, [f"BERT {size}, {model.num_parameters():,} parameters"])

    def collate(rows: Sequence[Row]) -> Batch:
        texts, labels = zip(*rows, strict=True)
        inputs = tokenizer(
            list(texts), padding=True, truncation=True, max_length=MAX_LENGTH, return_tensors="pt"
        )
        return {**inputs, "labels": torch.tensor(labels)}

    for name, rows in orders.items():
        path = folder / f"batches-{len(workload.peers)}.pt"
        batches = save_batches(path, shape, rows, collate)
        workload.peers[name] = {"batches": str(path), "bert": str(model_dir)}
        slots = torch.cat([batch["attention_mask"].flatten() for batch in batches])
        samples = shape.batch_size * shape.steps
        tokens, padded = slots.sum() / samples, len(slots) / samples
        workload.notes.append(f"{name}: {tokens:.1f} tokens a sample, {padded:.1f} with padding")
    return workload


def sst2(folder: Path, size: str, shape: Shape, data: Path, vocab: str) -> Workload:
    pool = read_sst2(data)
    if len(pool) < shape.rows:
        raise SystemExit(f"{data}: has {len(pool)} rows, and these steps need {shape.rows}")
    rows = random.Random(0).sample(pool, shape.rows)
    tokenizer = load_tokenizer(vocab)
    grouped = group_by_length(tokenizer, rows, pool, shape)
    return bert(folder, size, shape, tokenizer, {"PyTorch": rows, "PyTorch by length": grouped})


def full_rows(folder: Path, size: str, shape: Shape) -> Workload:
    """Random words of a made-up vocabulary as large as BERT's, with no padding to save."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = [f"w{index}" for index in range(30522 - len(special))]
    generator = random.Random(0)
    rows = [
        (" ".join(generator.choices(words, k=MAX_LENGTH - 2)), row % 2) for row in range(shape.rows)
    ]
    return bert(folder, size, shape, tokenizer_of(special + words), {"PyTorch": rows})


def read_fashion_mnist(name: str, folder: Path | None) -> bytes:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    usual = [cache / "shoal/fashion_mnist", Path("/usr/share/datasets/fashion-mnist")]
    for place in [folder] if folder else usual:
        if (place / name).is_file():
            return (place / name).read_bytes()
        if (place / f"{name}.gz").is_file():
            return gzip.decompress((place / f"{name}.gz").read_bytes())
    raise SystemExit(f"{name} was not found; run `shoal prepare configs/quickstart.yaml` first")


def convnet(folder: Path, shape: Shape, data: Path | None) -> Workload:
    count = shape.rows
    pixels = read_fashion_mnist("train-images-idx3-ubyte", data)[16:][: count * IMAGE_SIDE**2]
    classes = read_fashion_mnist("train-labels-idx1-ubyte", data)[8:][:count]
    if len(classes) < count:
        raise SystemExit(f"there are {len(classes)} images, and these steps need {count}")
    file = folder / "train-images-idx3-ubyte"
    file.write_bytes(struct.pack(">4I", 0x803, count, IMAGE_SIDE, IMAGE_SIDE) + pixels)
    (folder / "train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + classes)
    images = torch.frombuffer(bytearray(pixels), dtype=torch.uint8).view(count, 1, IMAGE_SIDE, -1)
    labels = torch.tensor(list(classes))
    path = folder / "batches.pt"
    save_batches(
        path,
        shape,
        range(count),
        lambda rows: {"images": images[list(rows)] / 255, "labels": labels[list(rows)]},
    )
    peer: dict[str, Any] = {"batches": str(path)}
    return Workload(
        shoal_config(
            shape, {"type": "convnet"}, {"train": str(file), "labels": list("0123456789")}
        ),
        {"PyTorch": peer, "PyTorch channels last": peer | {"channels_last": True}},
        ["The convnet on Fashion-MNIST"],
    )
