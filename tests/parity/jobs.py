"""Small jobs that both Shoal and reference.py can run, from the same random weights.

A job writes its files into a folder, and has `config`, `model`, `batches` and `loss`.
"""

import itertools
import random
import struct
from collections import OrderedDict

import torch
from safetensors.torch import save_file
from torch import nn
from transformers import AutoModelForSequenceClassification

from tests.parity.families import BERT

CLASSES = ["first", "second", "third"]
WORDS = [f"w{i}" for i in range(122)]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", *WORDS]
MAX_LENGTH = 24


def make_texts(rows, columns, seed):
    """Returns rows of texts and a class, which the first word gives away."""
    generator = random.Random(seed)
    spellings = [*WORDS, "W7", "w8s", "w9ss", "unknown"]
    samples = []
    for _ in range(rows):
        label = generator.randrange(len(CLASSES))
        texts = [generator.choices(spellings, k=generator.randint(1, 19)) for _ in range(columns)]
        texts[0][0] = WORDS[label + len(CLASSES) * generator.randrange(4)]
        samples.append((*map(" ".join, texts), label))
    return samples


def encode(tokenizer, samples):
    """Returns a padded batch for transformers."""
    *texts, labels = map(list, zip(*samples, strict=True))
    inputs = tokenizer(
        *texts, padding=True, truncation=True, max_length=MAX_LENGTH, return_tensors="pt"
    )
    return {**inputs, "labels": torch.tensor(labels)}


def write_table(path, header, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in [header, *rows]))


class Job:
    def batches(self):
        """Yields each step's samples, in file order."""
        size = self.config["train"]["global_batch_size"]
        return itertools.cycle(itertools.batched(self.samples, size))

    def order_in_passes(self, batch):
        """The rows of `batch`, in the order in which `loss` gives them to the model."""
        return range(len(batch))


class TinyBertJob(Job):
    """A model of families.py. A subclass adds the data, and names its `eval_file`."""

    vocabulary = VOCABULARY
    positions = 32
    add_prefix_space = False

    def __init__(
        self,
        folder,
        task,
        auto_class,
        head,
        *,
        family=BERT,
        dropout=False,
        steps=20,
        batch=16,
        **optimizer,
    ):
        """`head` has the fields of config.json that shape the head."""
        self.auto_class, self.family, self.dropout = auto_class, family, dropout
        self.tokenizer = family.tokenizer(self.vocabulary, self.add_prefix_space)
        torch.manual_seed(1)
        self.model = auto_class.from_config(
            family.config(self.tokenizer, self.positions, dropout, **head)
        )
        # As initialised, biases are 0, norm weights are 1 and attention is nearly uniform, which
        # would hide mistakes in all three. Twice this noise is too much: the key biases have a true
        # gradient of 0, Adam magnifies its rounding, and PyTorch misses even its own fp64 run.
        with torch.no_grad():
            for weight in self.model.parameters():
                weight += 0.05 * torch.randn_like(weight)
        self.model.save_pretrained(folder / "initial")
        self.tokenizer.save_pretrained(folder / "initial")

        self.config = {
            "task": task,
            "model": {"pretrained": str(folder / "initial")},
            "data": {"max_length": MAX_LENGTH, "shuffle": False},
            "train": {"global_batch_size": batch, "max_steps": steps},
            "optimizer": {"lr": 2e-3, "weight_decay": 0.1, "clip_norm": 0.3, **optimizer},
            "cluster": {"device": "cpu"},
        }


class TableJob(TinyBertJob):
    """Texts and labels in a TSV file. The numbers of rows are primes."""

    def add_tables(self, folder, samples, eval_samples, spell):
        """`spell` gives a label's cell."""
        if self.family is not BERT:
            # RoBERTa's positions skip a pad token that the text spells.
            pad = f" {self.tokenizer.pad_token} "
            samples[::5] = [(text.replace(" ", pad, 2), *rest) for text, *rest in samples[::5]]
        self.samples, self.eval_samples = samples, eval_samples
        self.eval_file = folder / "dev.tsv"
        names = ["text", "other_text"][: len(samples[0]) - 1]
        for path, rows in [(folder / "train.tsv", samples), (self.eval_file, eval_samples)]:
            write_table(path, [*names, "label"], [(*texts, spell(label)) for *texts, label in rows])
        self.config["data"] |= {"train": str(folder / "train.tsv"), "text": names}

    def loss(self, model, batch):
        return model(**encode(self.tokenizer, batch)).loss


class BertJob(TableJob):
    """Classification."""

    def __init__(self, folder, *, columns=1, steps=50, rows=211, **settings):
        head = {"id2label": dict(enumerate(CLASSES))}
        auto_class = AutoModelForSequenceClassification
        super().__init__(folder, "classification", auto_class, head, steps=steps, **settings)
        samples = make_texts(rows, columns, seed=1), make_texts(53, columns, seed=2)
        self.add_tables(folder, *samples, spell=CLASSES.__getitem__)


class ConvnetJob(Job):
    """Five steps on noise in ten classes: an epoch with a short last batch, and one step more."""

    def __init__(self, folder, *, seed, side=28, rows=59, batch=16):
        torch.manual_seed(seed)
        last_side = ((side - 4) // 2 - 4) // 2
        self.model = nn.Sequential(
            OrderedDict(
                conv1=nn.Conv2d(1, 32, 5),
                relu1=nn.ReLU(),
                pool1=nn.MaxPool2d(2),
                conv2=nn.Conv2d(32, 64, 5),
                relu2=nn.ReLU(),
                pool2=nn.MaxPool2d(2),
                flatten=nn.Flatten(),
                fc=nn.Linear(64 * last_side**2, 10),
            )
        )
        (folder / "initial").mkdir(parents=True)
        save_file(self.model.state_dict(), folder / "initial/model.safetensors")

        pixels = torch.randint(256, (rows, 1, side, side), dtype=torch.uint8)
        labels = torch.randperm(rows) % 10
        self.samples = list(zip(pixels / 255, labels, strict=True))
        images = folder / "train-images-idx3-ubyte"
        images.write_bytes(struct.pack(">4I", 0x803, rows, side, side) + pixels.numpy().tobytes())
        labels_file = folder / "train-labels-idx1-ubyte"
        labels_file.write_bytes(struct.pack(">2I", 0x801, rows) + bytes(labels.tolist()))

        self.config = {
            "model": {"type": "convnet", "pretrained": str(folder / "initial")},
            "data": {"train": str(images), "shuffle": False},
            "train": {"global_batch_size": batch, "max_steps": 5},
            "optimizer": {"lr": 1e-3, "weight_decay": 0.5, "clip_norm": 0.5},
            "cluster": {"device": "cpu"},
        }

    def loss(self, model, batch):
        images, labels = map(torch.stack, zip(*batch, strict=True))
        return nn.functional.cross_entropy(model(images), labels)
