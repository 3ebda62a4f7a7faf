"""What a training run computed, and how far two of them may differ."""

from dataclasses import dataclass

import torch
from safetensors.torch import load_file

LOSS_TOLERANCE = 1e-4
WEIGHT_CHANGE_TOLERANCE = 1e-3
GRAD_NORM_TOLERANCE = 1e-4
LR_TOLERANCE = 1e-12  # Both sides compute it in fp64.


@dataclass
class Outcome:
    steps: list  # As the lines of metrics.jsonl.
    weights: dict  # By tensor name.

    @classmethod
    def of(cls, run):
        return cls(run.metrics(), load_file(run.path / "model/model.safetensors"))

    def column(self, name):
        return torch.tensor([step[name] for step in self.steps], dtype=torch.float64)


@dataclass
class Difference:
    loss: float  # At the worst step, as are the next two.
    grad_norm: float  # Relative.
    lr: float  # Relative to the highest rate.
    weight_change: float  # In L2 norm, relative to how far the reference moved.

    @classmethod
    def between(cls, outcome, reference, initial):
        assert outcome.column("samples").tolist() == reference.column("samples").tolist()
        assert outcome.weights.keys() == reference.weights.keys()

        def error(name):
            return (outcome.column(name) - reference.column(name)).abs()

        def distance(weights):
            parts = [(weights[name].double() - end) for name, end in reference.weights.items()]
            return torch.cat([part.flatten() for part in parts]).norm()

        return cls(
            loss=error("loss").max().item(),
            grad_norm=(error("grad_norm") / reference.column("grad_norm")).max().item(),
            lr=(error("lr").max() / reference.column("lr").max()).item(),
            weight_change=(distance(outcome.weights) / distance(initial)).item(),
        )

    def __str__(self):
        return ", ".join(f"{name} {value:.1e}" for name, value in vars(self).items())

    def assert_small(self):
        assert self.loss <= LOSS_TOLERANCE
        assert self.weight_change <= WEIGHT_CHANGE_TOLERANCE
        assert self.grad_norm <= GRAD_NORM_TOLERANCE
        assert self.lr <= LR_TOLERANCE

    def assert_noticed(self):
        """Asserts that the weights alone would fail assert_small, with room to spare."""
        assert self.weight_change > 3 * WEIGHT_CHANGE_TOLERANCE
