"""What pytorch_peer.py trains. A new model is a function here and an entry in WORK.

Libraries other than PyTorch are imported by the work that needs them: the GPU check has none.
"""

import bisect
import csv
import dataclasses
import gzip
import json
import math
import random
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytorch_bert
import torch
from torch import nn
from torch.nn.functional import cross_entropy

IMAGE_SIDE = 28
# Some 65 MB of activations for a sample of BERT-base at length 128, and room for the rest.
BYTES_A_SAMPLE = 100e6
MAX_MICRO_BATCH = 512

Batch = dict[str, Any]
Row = tuple[str, int]


@dataclasses.dataclass
class Plan:
    """Where one rank runs, and for how long."""

    rank: int = 0
    ranks: int = 1
    gpus: Sequence[int] = ()  # The ordinal of each rank's GPU; empty on the CPU.
    precision: str = "fp32"
    batch_size: int = 1  # The samples of all ranks in a step.
    warm_up: int = 1
    steps: int = 1  # Timed steps, which follow the warm-up.

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    @property
    def all_steps(self) -> int:
        return self.warm_up + self.steps

    def shares(self, rows: Sequence[Any]) -> list[Any]:
        """This rank's rows in each step."""
        count = self.batch_size * self.all_steps
        if len(rows) < count:
            raise SystemExit(f"there are {len(rows)} samples, and these steps need {count}")
        return cut(rows[:count], self.batch_size // self.ranks)[self.rank :: self.ranks]

    def random_shares(self, limit: int, *shape: int) -> list[Any]:
        """This rank's random whole numbers below `limit` in each step; a sample has `shape`."""
        return self.shares(torch.randint(limit, (self.batch_size * self.all_steps, *shape)))


class Work(NamedTuple):
    model: Any
    steps: list[list[Batch]]  # This rank's micro-batches in each step.
    loss: Callable[[Any, Batch], Any]  # The mean loss of the model on a micro-batch.
    note: str = ""  # What a reader of the figures should know.


def cut(items: Sequence[Any], size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def random_bert(sizes: dict[str, int]) -> Any:
    from transformers import BertConfig, BertForSequenceClassification

    return BertForSequenceClassification(BertConfig(**sizes, attn_implementation="sdpa"))


def transformers_work(model: Any, batches: list[Batch], note: str = "") -> Work:
    """A classifier that users of PyTorch run, with a step for each of `batches`."""
    return Work(model, [[batch] for batch in batches], lambda m, batch: m(**batch).loss, note)


def full_rows(plan: Plan, sizes: dict[str, int], length: int) -> Work:
    """Rows of random tokens, with no padding to save."""
    batches = [
        {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids[:, 0] % 2}
        for ids in plan.random_shares(pytorch_bert.Sizes(**sizes).vocab_size, length)
    ]
    return transformers_work(random_bert(sizes), batches)


def read_sst2(path: str) -> list[Row]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        table = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [(row["sentence"], int(row["label"])) for row in table]


def group_by_length(plan: Plan, rows: list[Row], length: dict[Row, int], pool: list[Row]) -> Any:
    """Batches as a sort of the whole pool gives them, with about as many tokens as `rows` have."""
    pool = sorted(pool, key=length.__getitem__)
    size, first_timed = plan.batch_size, plan.batch_size * plan.warm_up
    grouped = []
    for part in (rows[:first_timed], rows[first_timed:]):
        batches = cut(sorted(length[row] for row in part), size)
        for lengths in random.Random(0).sample(batches, len(batches)):
            mean = round(statistics.mean(lengths))
            start = min(bisect.bisect_left(pool, mean, key=length.__getitem__), len(pool) - size)
            grouped += pool[start : start + size]
    return grouped


def sst2(
    plan: Plan, sizes: dict[str, int] | None, length: int, table: str, source: str, pool: str = ""
) -> Work:
    """The rows of `table`, padded to each batch's longest; or those of `pool`, by length.

    `source` has the tokenizer and, unless there are `sizes` for a random BERT, the model.
    """
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, BertTokenizer

    is_file = Path(source).is_file()
    tokenizer = BertTokenizer(source) if is_file else AutoTokenizer.from_pretrained(source)
    if sizes is None:
        model = AutoModelForSequenceClassification.from_pretrained(
            source, num_labels=2, dtype=torch.float32, attn_implementation="sdpa"
        )
    else:
        model = random_bert(sizes | {"vocab_size": len(tokenizer)})

    def encode(rows: list[Row], **options: Any) -> Any:
        return tokenizer([text for text, _ in rows], truncation=True, max_length=length, **options)

    rows = read_sst2(table)
    if pool:
        everything = read_sst2(pool)
        lengths = dict(zip(everything, map(len, encode(everything)["input_ids"]), strict=True))
        rows = group_by_length(plan, rows, lengths, everything)
    batches = [
        {**encode(share, padding=True, return_tensors="pt")}
        | {"labels": torch.tensor([label for _, label in share])}
        for share in plan.shares(rows)
    ]
    slots = torch.cat([batch["attention_mask"].flatten() for batch in batches[plan.warm_up :]])
    samples = plan.steps * plan.batch_size / plan.ranks
    note = f"{slots.sum() / samples:.1f} tokens a sample, {len(slots) / samples:.1f} with padding"
    return transformers_work(model, batches, note)


def lean_bert(
    plan: Plan, sizes: dict[str, int], length: int, classes: int | None, masked: int
) -> Work:
    """pytorch_bert.py on random tokens, of which pre-training predicts `masked` in a sample."""
    size = plan.batch_size // 2
    if plan.gpus:
        memory = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
        size = min(plan.batch_size, 1 << int(math.log2(memory / BYTES_A_SAMPLE)), MAX_MICRO_BATCH)
    with torch.device(plan.device):
        model = pytorch_bert.Bert(pytorch_bert.Sizes(**sizes), classes, dropout=0.1)

    def random_batch() -> Batch:
        wanted = torch.rand(size, length).argsort()[:, :masked].contiguous()
        if classes:
            wanted = torch.zeros(size, 1, dtype=torch.long)
        labels = torch.randint(model.decoder.out_features, wanted.shape)
        ids = torch.randint(model.word.num_embeddings, (size, length))
        return {"ids": ids, "wanted": wanted, "labels": labels}

    steps = [[random_batch() for _ in range(plan.batch_size // size)]] * plan.all_steps
    return Work(model, steps, lambda m, batch: m(**batch), f"in micro-batches of {size}")


def stored_bert(
    plan: Plan, sizes: dict[str, int], classes: int, weights: str, modules: Any, rows: Any
) -> Work:
    """pytorch_bert.py without dropout, on `rows` of token ids and a label.

    `weights` is a safetensors file in fp32. Each of `modules` begins with a module's name in the
    model and in the file; the file's modules of one name in the model are concatenated.
    """
    content = bytearray(Path(weights).read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    values = torch.frombuffer(content, dtype=torch.uint8, offset=start)
    stored = {
        name: values[slice(*entry["data_offsets"])].view(torch.float32).view(entry["shape"])
        for name, entry in json.loads(content[8:start]).items()
    }
    model = pytorch_bert.Bert(pytorch_bert.Sizes(**sizes), classes, dropout=0)
    for name, weight in model.state_dict().items():
        module, _, kind = name.rpartition(".")
        weight.copy_(torch.cat([stored[f"{m[1]}.{kind}"] for m in modules if m[0] == module]))
    steps = []
    for share in plan.shares(rows):
        ids = nn.utils.rnn.pad_sequence([torch.tensor(row) for row, _ in share], batch_first=True)
        labels = torch.tensor([[label] for _, label in share])
        mask = (ids != 0)[:, None, None]
        steps.append([{"ids": ids, "wanted": 0 * labels, "labels": labels, "mask": mask}])
    return Work(model, steps, lambda m, batch: m(**batch))


def summed_token_loss(model: Any, rows: Any) -> Any:
    logits = model(rows[:, :-1], use_cache=False).logits.flatten(0, 1)
    return cross_entropy(logits, rows[:, 1:].flatten(), reduction="sum")


def gpt2(plan: Plan, sizes: dict[str, int], length: int) -> Work:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    steps = [[{"rows": rows}] for rows in plan.random_shares(config.vocab_size, length + 1)]

    def loss(model: Any, batch: Batch) -> Any:
        return summed_token_loss(model, batch["rows"]) / batch["rows"][:, 1:].numel()

    return Work(GPT2LMHeadModel(config), steps, loss)


def image_loss(model: Any, batch: Batch) -> Any:
    return cross_entropy(model(batch["images"]), batch["labels"])


def read_idx(path: str, header_bytes: int) -> Any:
    content = Path(path).read_bytes()
    content = gzip.decompress(content) if path.endswith(".gz") else content
    return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header_bytes)


def convnet(plan: Plan, images: str, channels_last: bool = False) -> Work:
    """Shoal's convnet on the first of Fashion-MNIST's `images`."""
    model = nn.Sequential(
        *(nn.Conv2d(1, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 4 * 4, 10)),
    )
    if channels_last:
        model = model.to(memory_format=torch.channels_last)
    pixels = plan.shares(read_idx(images, 16).view(-1, 1, IMAGE_SIDE, IMAGE_SIDE))
    labels = plan.shares(read_idx(images.replace("images-idx3", "labels-idx1"), 8).long())
    steps = [[{"images": x / 255, "labels": y}] for x, y in zip(pixels, labels, strict=True)]
    return Work(model, steps, image_loss)


def image_network(plan: Plan, network: str, size: int) -> Work:
    """A network of Shoal's model.type `network`, in channels last, on one ready batch."""
    if network == "resnet101_v2":
        import timm

        model = timm.create_model("resnetv2_101", num_classes=10, zero_init_last=False)
    else:
        import torchvision

        model = torchvision.models.get_model(network, num_classes=10)
    images = torch.randn(plan.batch_size, 3, size, size).to(memory_format=torch.channels_last)
    steps = [[{"images": images, "labels": torch.randint(10, (plan.batch_size,))}]] * plan.all_steps
    return Work(model.to(memory_format=torch.channels_last), steps, image_loss)


WORK: dict[str, Callable[..., Work]] = {
    work.__name__: work
    for work in (full_rows, sst2, lean_bert, stored_bert, gpt2, convnet, image_network)
}
