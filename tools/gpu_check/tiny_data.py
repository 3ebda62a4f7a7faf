"""The archive's tiny model and data, and the jobs that train on them."""

import array
import json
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


def tensor_shapes() -> dict[str, list[int]]:
    """The shape of each tensor of transformers' BertForSequenceClassification, by name."""
    hidden, inner = SIZES["hidden_size"], SIZES["intermediate_size"]
    tables = {
        "word": SIZES["vocab_size"],
        "position": SIZES["max_position_embeddings"],
        "token_type": 2,
    }
    layer = {
        "attention.self.query": [hidden, hidden],
        "attention.self.key": [hidden, hidden],
        "attention.self.value": [hidden, hidden],
        "attention.output.dense": [hidden, hidden],
        "attention.output.LayerNorm": [hidden],
        "intermediate.dense": [inner, hidden],
        "output.dense": [hidden, inner],
        "output.LayerNorm": [hidden],
    }
    affine = {
        "bert.embeddings.LayerNorm": [hidden],
        "bert.pooler.dense": [hidden, hidden],
        "classifier": [CLASSES, hidden],
    }
    for index in range(SIZES["num_hidden_layers"]):
        affine |= {f"bert.encoder.layer.{index}.{name}": shape for name, shape in layer.items()}
    shapes = {
        f"bert.embeddings.{name}_embeddings.weight": [n, hidden] for name, n in tables.items()
    }
    for name, shape in affine.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def write_model(folder: Path, generator: random.Random) -> None:
    """Writes noisy weights, so that no bias is 0, no norm weight 1 and no attention uniform."""
    folder.mkdir(parents=True)
    header, values = {}, array.array("f")
    for name, shape in tensor_shapes().items():
        begin, mean = 4 * len(values), name.endswith("LayerNorm.weight")
        count = shape[0] * (shape[1] if len(shape) > 1 else 1)
        values.extend(generator.gauss(mean, 0.07) for _ in range(count))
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
    common = {
        "train": {"global_batch_size": BATCH_SIZE, "max_steps": STEPS},
        "optimizer": {"lr": LR},
    }
    text = {"max_length": SIZES["max_position_embeddings"], "shuffle": False}
    bert = {"pretrained": str(folder / "bert")}
    return {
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
