"""Fits noise with batch norm and dropout, so that the best model is not the last."""

import shoal
import torch

torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Linear(4, 12, bias=False),
    torch.nn.BatchNorm1d(12),
    torch.nn.Tanh(),
    torch.nn.Dropout(0.1),
    torch.nn.Linear(12, 1),
)
x, y = torch.rand(48, 4), torch.rand(48, 1)


def evaluate(model: torch.nn.Module) -> dict[str, float]:
    return {"held_out_loss": (model(x[24:]) - y[24:]).square().mean().item()}


with shoal.join(model, num_samples=24, evaluate=evaluate) as job:
    for batch in job:
        loss = (model(x[batch.indices]) - y[batch.indices]).square().sum()
        job.backward(loss, count=len(batch.indices))
