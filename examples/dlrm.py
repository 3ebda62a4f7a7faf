"""Trains a DLRM (Naumov et al. 2019) on click logs in Criteo's format."""

import argparse
import array
import codecs
import gzip
import io
import re
import zlib
from pathlib import Path

import shoal
import torch
from torch import Tensor, nn

NUMBERS, CATEGORIES, WIDTH = 13, 26, 16
NO_CATEGORY = "f" * 16  # Stands for an empty cell, and is the id -1.
COLUMNS = [
    (re.compile(r"[01]"), "0 or 1"),
    *[(re.compile(r"(-?[0-9]{1,18}(\.0)?)?"), "an integer")] * NUMBERS,
    *[(re.compile(r"[0-9a-fA-F]{0,16}"), "a hexadecimal number of up to 16 digits")] * CATEGORIES,
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", type=Path, nargs="+", help="plain or compressed with gzip")
parser.add_argument("--min-count", type=int, default=5, help="sightings that earn an id its row")
options = parser.parse_args()
all_numbers, all_ids = array.array("f"), array.array("Q")


def read(file: Path) -> None:
    with file.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        is_utf16 = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = io.TextIOWrapper(stream, "utf-16" if is_utf16 else "utf-8-sig", errors="replace")
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        for index, (number, line) in enumerate(lines):
            cells, place = [cell.strip() for cell in line.split("\t")], f"{file}:{number}"
            if len(cells) != len(COLUMNS):
                parser.error(f"{place}: expected 40 cells with tabs between, found {len(cells)}")
            if index == 0 and all(re.search("[A-Za-z]", cell) for cell in cells):
                continue  # This line is a header.
            for column, (cell, (pattern, kind)) in enumerate(zip(cells, COLUMNS, strict=True), 1):
                if not pattern.fullmatch(cell):
                    parser.error(f"{place}: column {column} is {cell[:40]!r}, not {kind}")
            all_numbers.extend(float(cell or 0) for cell in cells[:-CATEGORIES])
            all_ids.extend(int(cell or NO_CATEGORY, 16) for cell in cells[-CATEGORIES:])


for file in options.files:
    try:
        read(file)
    except (OSError, EOFError, zlib.error) as error:
        parser.error(f"{file}: {error}")
if (samples := len(all_ids) // CATEGORIES) < 10:
    parser.error(f"the files have {samples} samples, and at least 10 are needed")
numbers = torch.frombuffer(all_numbers, dtype=torch.float32).view(samples, -1)
labels, counts = numbers[:, 0], numbers[:, 1:]
ids = torch.frombuffer(all_ids, dtype=torch.int64).view(samples, -1)
trained = samples - min(samples // 10, 100_000)  # The last samples are held out.


class Dlrm(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(
            shoal.Embedding(None, WIDTH, min_count=options.min_count) for _ in range(CATEGORIES)
        )
        self.bottom = nn.Sequential(nn.Linear(NUMBERS, 64), nn.ReLU(), nn.Linear(64, WIDTH))
        self.pairs = torch.triu_indices(CATEGORIES + 1, CATEGORIES + 1, offset=1)
        features = WIDTH + self.pairs.shape[1]
        self.top = nn.Sequential(nn.Linear(features, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, counts: Tensor, ids: Tensor) -> Tensor:
        rows = [table(column) for table, column in zip(self.tables, ids.T, strict=True)]
        dense = self.bottom(counts.asinh())
        vectors = torch.stack([dense, *rows], 1)
        products = (vectors @ vectors.mT)[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([dense, products], 1))[:, 0]


def summed_loss(indices: Tensor) -> tuple[Tensor, Tensor]:
    """Also returns the logits."""
    logits = model(counts[indices].to(job.device), ids[indices])
    targets = labels[indices].to(job.device)
    return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum"), logits


def evaluate(model: nn.Module) -> dict[str, float]:
    losses, parts = zip(*map(summed_loss, torch.arange(trained, samples).split(4096)), strict=True)
    logits, clicked = torch.cat(parts).cpu(), labels[trained:] == 1
    # The AUC is the chance that a click outranks a sample without one, where a tie counts half.
    others = logits[~clicked].sort().values
    beaten = sum(torch.searchsorted(others, logits[clicked], right=tie) for tie in [False, True])
    auc = torch.as_tensor(beaten).double().mean() / 2 / len(others)
    return {"loss": float(sum(losses)) / len(logits), "auc": float(auc)}


torch.manual_seed(0)
model = Dlrm()
data_id = zlib.crc32(all_ids, zlib.crc32(all_numbers))
with shoal.join(model, num_samples=trained, evaluate=evaluate, data_id=data_id) as job:
    for batch in job:
        loss, _ = summed_loss(torch.tensor(batch.indices))
        job.backward(loss, count=len(batch.indices))
