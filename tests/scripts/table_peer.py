"""Plain PyTorch on the steps of a job with tables, whose samples are not shuffled."""

import torch

from tests.scripts.in_process import CONFIG, SAMPLES


class RowwiseAdagrad(torch.optim.Optimizer):
    """FBGEMM's formula: a row keeps the running sum of its mean squared gradient."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                gradient = weight.grad.coalesce()
                ids, rows = gradient.indices()[0], gradient.values()
                sums = self.state[weight].setdefault("sums", torch.zeros(len(weight), 1))
                sums[ids] += rows.square().mean(1, keepdim=True)
                weight[ids] -= group["lr"] * rows / (sums[ids].sqrt() + 1e-8)


OPTIMIZERS = {
    "sparse_adam": torch.optim.SparseAdam,
    "adagrad": torch.optim.Adagrad,
    "rowwise_adagrad": RowwiseAdagrad,
    "sgd": torch.optim.SGD,
}


def clip(parameters, limit):
    """As clip_grad_norm_, which takes no sparse gradients. Returns the norm."""
    gradients = [weight.grad for weight in parameters if weight.grad is not None]
    norm = torch.stack([gradient.to_dense().norm() for gradient in gradients]).norm().item()
    for gradient in gradients:
        gradient.mul_(min(1, limit / (norm + 1e-6)))
    return norm


def train_plainly(model, loss, optimizers, config=CONFIG, samples=SAMPLES, before_step=None):
    """Returns the state dict. `loss(indices, step)` is the summed loss of a micro-batch."""
    train = config["train"]
    steps = torch.arange(samples).split(train["global_batch_size"]) * train["epochs"]
    for step, rows in enumerate(steps, 1):
        model.zero_grad()
        for indices in rows.split(train["micro_batch_size"]):
            (loss(indices.tolist(), step) / len(rows)).backward()
        for weight in model.parameters():
            # SGD would add a row's terms one by one, and round the row after each.
            if weight.grad is not None and weight.grad.is_sparse:
                weight.grad = weight.grad.coalesce()
        if before_step:
            before_step()
        for optimizer in optimizers:
            optimizer.step()
    return dict(model.state_dict())
