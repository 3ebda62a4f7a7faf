"""A model with weighted bags of ids, and its data. As a script, it is a worker that trains them."""

import torch
from torch import nn

STEPS = 100
BATCH_SIZE = 24
SAMPLES = STEPS * BATCH_SIZE
SHAPES = [(400, 32), (60, 12)]  # The rows and the width of each table.
TABLE_OF_FEATURE = [0, 0, 1]
LONGEST_BAG = 4


def make_model():
    torch.manual_seed(0)
    model = nn.Module()
    model.tables = nn.ModuleList(
        nn.EmbeddingBag(*shape, mode="sum", sparse=True) for shape in SHAPES
    )
    model.head = nn.Linear(sum(SHAPES[table][1] for table in TABLE_OF_FEATURE), 1)
    return model


def make_feature(rows, generator):
    """Low ids are frequent, and repeat within a bag. Odd ids never occur. Some bags are empty."""
    shape = (SAMPLES, LONGEST_BAG)
    ids = 2 * (torch.rand(shape, generator=generator) ** 4 * (rows // 2)).long()
    lengths = torch.randint(LONGEST_BAG + 1, [SAMPLES], generator=generator)
    return ids, lengths, torch.rand(shape, generator=generator)


generator = torch.Generator().manual_seed(1)
FEATURES = [make_feature(SHAPES[table][0], generator) for table in TABLE_OF_FEATURE]
TARGETS = torch.randn(SAMPLES, generator=generator)


def bags_of(indices):
    """Yields each feature's ids, the lengths of its bags, and the weights of its ids."""
    for ids, lengths, weights in FEATURES:
        present = torch.arange(LONGEST_BAG) < lengths[indices, None]
        yield ids[indices][present], lengths[indices], weights[indices][present]


def summed_loss(model, pooled, indices):
    return (model.head(pooled.tanh())[:, 0] - TARGETS[indices]).square().sum()


if __name__ == "__main__":
    import shoal

    model = make_model()
    with shoal.join(model, num_samples=SAMPLES) as job:
        for batch in job:
            features = zip(TABLE_OF_FEATURE, bags_of(batch.indices), strict=True)
            pooled = [
                model.tables[table](ids, lengths.cumsum(0) - lengths, weights)
                for table, (ids, lengths, weights) in features
            ]
            loss = summed_loss(model, torch.cat(pooled, 1), batch.indices)
            job.backward(loss, count=len(batch.indices))
