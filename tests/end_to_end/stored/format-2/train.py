"""Trains two tables with constant gradients, so that every CPU gives the same bits."""

import shoal
import torch

# Step s uses the ids of row s - 1.
IDS = torch.tensor(
    [
        [-7, -7, 100, 2**40],
        [5, 100, 2**40, 2**40],
        [5, 11, 2**40, 2**40],
        [5, 12, 13, 13],
        [5, 14, -(2**62), -(2**62)],
        [5, 11, 14, 100],
        [5, 12, 12, 13],
        [5, 15, 15, -7],
    ]
).flatten()

model = torch.nn.Module()
model.items = shoal.Embedding(None, 2, min_count=2, expire_after_steps=3)
model.kinds = shoal.Embedding(16, 2)
model.bias = torch.nn.Parameter(torch.zeros(2))

with shoal.join(model, num_samples=len(IDS)) as job:
    for batch in job:
        ids = IDS[batch.indices]
        rows = model.items(ids) + model.kinds(ids % 16) + model.bias
        job.backward((rows * torch.tensor([1.0, -2.0])).sum(), count=len(ids))
