"""The archive's tiny model and data, and the jobs that train on them."""

import array
import json
import math
import random
import struct
from pathlib import Path
from typing import Any

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [f"w{index}" for index in range(123)]
CLASSES = 2
BATCH_SIZE = 8
STEPS = 4
LR = 1e-3
IMAGE_SIDE = 20
# These sizes give heads of size 32, which take the fused attention.
SIZES = {
    "vocab_size": len(SPECIAL) + len(WORDS),
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 96,
    "max_position_embeddings": 48,
}


def modules() -> list[tuple[str, str, list[int]]]:
    """Each module's name in pytorch_bert.py and in transformers, and the shape of its weight."""
    hidden, inner = SIZES["hidden_size"], SIZES["intermediate_size"]
    positions = SIZES["max_position_embeddings"]
    layer = [
        ("qkv", "attention.self.query", [hidden, hidden]),
        ("qkv", "attention.self.key", [hidden, hidden]),
        ("qkv", "attention.self.value", [hidden, hidden]),
        ("mix", "attention.output.dense", [hidden, hidden]),
        ("mix_norm", "attention.output.LayerNorm", [hidden]),
        ("up", "intermediate.dense", [inner, hidden]),
        ("down", "output.dense", [hidden, inner]),
        ("down_norm", "output.LayerNorm", [hidden]),
    ]
    return [
        ("word", "bert.embeddings.word_embeddings", [SIZES["vocab_size"], hidden]),
        ("position", "bert.embeddings.position_embeddings", [positions, hidden]),
        ("token_type", "bert.embeddings.token_type_embeddings", [2, hidden]),
        ("norm", "bert.embeddings.LayerNorm", [hidden]),
        ("dense", "bert.pooler.dense", [hidden, hidden]),
        ("decoder", "classifier", [CLASSES, hidden]),
    ] + [
        (f"layers.{index}.{ours}", f"bert.encoder.layer.{index}.{theirs}", shape)
        for index in range(SIZES["num_hidden_layers"])
        for ours, theirs, shape in layer
    ]


def write_model(folder: Path, generator: random.Random) -> None:
    """Writes noisy weights, so that no bias is 0, no norm weight 1 and no attention uniform."""
    folder.mkdir(parents=True)
    header, values = {}, array.array("f")
    shapes = {}
    for _, name, shape in modules():
        shapes[f"{name}.weight"] = shape
        if not name.endswith("_embeddings"):
            shapes[f"{name}.bias"] = shape[:1]
    for name, shape in shapes.items():
        begin, mean = 4 * len(values), name.endswith("LayerNorm.weight")
        values.extend(generator.gauss(mean, 0.07) for _ in range(math.prod(shape)))
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [begin, 4 * len(values)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    content = struct.pack("<Q", len(text)) + text + values.tobytes()
    (folder / "model.safetensors").write_bytes(content)
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **SIZES}))
    (folder / "vocab.txt").write_text("\n".join(SPECIAL + WORDS) + "\n")


def write(folder: Path) -> None:
    """Every class draws on words of its own, so that the loss moves within a few steps."""
    generator = random.Random(0)
    write_model(folder / "bert", generator)
    count = BATCH_SIZE * STEPS
    labels = [generator.randrange(CLASSES) for _ in range(count)]
    longest = SIZES["max_position_embeddings"] - 2
    texts = [
        " ".join(generator.choices(WORDS[8 * label :][:8], k=generator.randint(1, longest)))
        for label in labels
    ]
    rows = (f"{text}\t{label}\n" for text, label in zip(texts, labels, strict=True))
    (folder / "rows.tsv").write_text("".join(["sentence\tlabel\n", *rows]))
    (folder / "corpus.txt").write_text("\n\n".join(texts) + "\n")
    pixels = generator.randbytes(count * IMAGE_SIDE**2)
    images = struct.pack(">4I", 0x803, count, IMAGE_SIDE, IMAGE_SIDE) + pixels
    (folder / "train-images-idx3-ubyte").write_bytes(images)
    (folder / "train-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 0x801, count) + bytes(labels)
    )


def read_rows(folder: Path) -> list[tuple[list[int], int]]:
    """The token ids and the label of each sample of the classification job."""
    ids = {token: index for index, token in enumerate(SPECIAL + WORDS)}
    lines = (line.split("\t") for line in (folder / "rows.tsv").read_text().splitlines()[1:])
    return [
        ([ids[token] for token in ["[CLS]", *text.split(), "[SEP]"]], int(label))
        for text, label in lines
    ]


def jobs(folder: Path) -> dict[str, dict[str, Any]]:
    """Configs by name, for what `write` left in folder. BERT's jobs have dropout."""
    common: dict[str, dict[str, Any]] = {
        "train": {"global_batch_size": BATCH_SIZE, "max_steps": STEPS},
        "optimizer": {"lr": LR},
    }
    text = {"max_length": SIZES["max_position_embeddings"], "shuffle": False}
    bert = {"pretrained": str(folder / "bert")}
    configs: dict[str, dict[str, Any]] = {
        "classification": {
            "model": bert,
            "data": {"train": str(folder / "rows.tsv"), "text": ["sentence"], **text},
            **common,
        },
        "pre-training": {
            "task": "pretraining",
            # One head gives the other size that the fused attention takes.
            "model": bert | {"config": {"num_attention_heads": 1}},
            "data": {"train": str(folder / "corpus.txt"), **text},
            **common,
        },
        "convnet": {
            "model": {"type": "convnet"},
            "data": {"train": str(folder / "train-images-idx3-ubyte")},
            **common,
        },
    }
    return configs | {
        # Like two layers of BERT, these round some thirty times on the way to the loss.
        network: {
            "model": {"type": network, "config": {"depths": depths}},
            "data": {"train": str(folder / "train-images-idx3-ubyte"), "image_size": 16},
            "train": common["train"] | {"micro_batch_size": BATCH_SIZE},
            "optimizer": {"type": "sgd", "lr": LR, "momentum": 0.9},
        }
        for network, depths in {"resnet50": [2], "mobilenet_v2": [1, 2]}.items()
    }
