"""Models with their data and loss, which both a worker's script and its plain peer train."""

import torch
from torch import nn

SAMPLES = 70


class Gpt2:
    """Tied weights, dropout, and rows that differ in their number of tokens."""

    def __init__(self):
        from transformers import GPT2Config, GPT2LMHeadModel

        torch.manual_seed(0)
        sizes = {"n_layer": 2, "n_embd": 32, "n_head": 2, "n_positions": 16, "vocab_size": 50}
        self.model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).train()
        self.rows = (
            torch.randint(50, (SAMPLES, 1)) + torch.randint(3, (SAMPLES, 16)).cumsum(1)
        ) % 50
        self.lengths = torch.randint(2, 17, (SAMPLES, 1))

    def loss(self, indices, step):
        rows = self.rows[indices]
        targets = rows.masked_fill(torch.arange(16) >= self.lengths[indices], -100)[:, 1:]
        logits = self.model(rows[:, :-1]).logits.transpose(1, 2)
        loss = nn.functional.cross_entropy(logits.float(), targets, reduction="sum")
        return loss, int((targets >= 0).sum())


class Medley:
    """Batch norm, other buffers, and parameters that are frozen, seldom used, or never."""

    def __init__(self):
        torch.manual_seed(0)
        parts = {
            "frozen": nn.Conv2d(2, 4, 1).requires_grad_(False),
            "conv": nn.Conv2d(4, 6, 3, bias=False).to(memory_format=torch.channels_last),
            "norm": nn.BatchNorm2d(6),
            "dropout": nn.Dropout(0.2),
            "head": nn.Linear(6, 3),
            "seldom": nn.Linear(6, 3),
            "never": nn.Linear(6, 3),
        }
        self.model = nn.ModuleDict(parts)
        self.model.register_buffer("allowed", torch.tensor([True, False, True]))
        self.model.register_buffer("mask", torch.tensor([0, -torch.inf]))
        self.model.register_buffer("scratch", torch.ones(1), persistent=False)
        self.labels = torch.randint(3, (SAMPLES,))
        self.pictures = torch.randn(SAMPLES, 2, 5, 5) + self.labels.view(-1, 1, 1, 1)

    def loss(self, indices, step):
        net = self.model
        features = net.norm(net.conv(net.frozen(self.pictures[indices]))).tanh().mean((2, 3))
        logits = net.head(net.dropout(features))
        if step % 3 == 2:
            logits = logits + net.seldom(features)
        loss = nn.functional.cross_entropy(logits.float(), self.labels[indices], reduction="sum")
        return loss, len(indices)


SUBJECTS = {"gpt2": Gpt2, "medley": Medley}
