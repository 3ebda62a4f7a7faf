"""Trains TransE (Bordes et al. 2013) on a CoDEx knowledge graph (Safavi and Koutra 2020)."""

import argparse
import collections
import zlib
from pathlib import Path

import shoal
import torch
from torch import Tensor, nn

HEADERS = ("head relation tail", "subject predicate object")
WIDTH = 128
NEGATIVES = 128  # Random entities, which all samples of a micro-batch share.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="with train.txt, valid.txt and test.txt")
folder = parser.parse_args().folder
entities: dict[str, int] = {}
relations: dict[str, int] = {}


def read(file: Path) -> Tensor:
    """Gives each triple twice: as it stands, and backwards with a relation of its own."""
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        parser.error(f"{file}: {error}")
    triples = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        names = [name.strip().strip('"') for name in line.strip().split("\t")]
        if " ".join(names).lower() in HEADERS:
            continue
        if len(names) != 3 or not all(names):
            parser.error(f"{file}:{number}: expected head, relation and tail, with tabs between")
        head, tail = (entities.setdefault(name, len(entities)) for name in names[::2])
        relation = 2 * relations.setdefault(names[1], len(relations))
        triples += [(head, relation, tail), (tail, relation + 1, head)]
    if not triples:
        parser.error(f"{file} has no triples")
    return torch.tensor(triples)


train, valid, test = (read(folder / f"{name}.txt") for name in ["train", "valid", "test"])
true_tails = collections.defaultdict(list)
for head, relation, tail in torch.cat([train, valid, test]).tolist():
    true_tails[head, relation].append(tail)

model = nn.Module()
model.entities = shoal.Embedding(len(entities), WIDTH, init_std=0.03)
model.relations = shoal.Embedding(2 * len(relations), WIDTH, init_std=0.03)


def summed_loss(triples: Tensor) -> Tensor:
    """Head plus relation should be nearer to the tail than to the head or a random entity."""
    ends = model.entities(triples[:, ::2])
    steps = model.relations(triples[:, 1])
    negatives = model.entities(torch.randint(len(entities), [NEGATIVES]))
    guesses = ends[:, 0] + steps
    distances = [(guesses[:, None] - ends).norm(dim=2), torch.cdist(guesses, negatives)]
    return -torch.cat(distances, 1).neg().log_softmax(1)[:, 1].sum()


@torch.no_grad()  # type: ignore[untyped-decorator]
def score(triples: Tensor) -> dict[str, float]:
    """Ranks each tail among the entities that make no other true triple. A tie counts as lost."""
    points = model.entities(torch.arange(len(entities)))
    ranks = []
    for part in triples.split(256):
        distances = torch.cdist(points[part[:, 0]] + model.relations(part[:, 1]), points).cpu()
        not_ahead = distances > distances.gather(1, part[:, 2:])
        for row, (head, relation, _) in enumerate(part.tolist()):
            not_ahead[row, true_tails[head, relation]] = True
        ranks += (1 + len(entities) - not_ahead.sum(1)).tolist()
    return {
        "mrr": sum(1 / rank for rank in ranks) / len(ranks),
        "hits_at_10": sum(rank <= 10 for rank in ranks) / len(ranks),
    }


data_id = zlib.crc32(train.numpy())
with shoal.join(model, len(train), evaluate=lambda _: score(valid), data_id=data_id) as job:
    for batch in job:
        job.backward(summed_loss(train[batch.indices]), count=len(batch.indices))

if job.is_main:  # The tables now read the best model's rows.
    print("test: filtered MRR {mrr:.4f}, Hits@10 {hits_at_10:.4f}".format(**score(test)))
