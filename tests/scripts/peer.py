"""A plain PyTorch loop over the batches that train.py has noted.

python -m tests.scripts.peer RUN_DIR SUBJECT
"""

import itertools
import json
import sys
from pathlib import Path

import torch

from tests.harness import Run
from tests.parity import reference
from tests.parity.outcome import Difference, Outcome
from tests.scripts.job import OPTIMIZER
from tests.scripts.subjects import SAMPLES, SUBJECTS

NO_DECAY = {"gpt2": ["*.bias", "*.ln_*"], "medley": ["*.bias", "norm.*"]}


def noted_steps(run):
    """Each step's batches. Asserts that repeats are equal, and that each epoch has all samples."""
    batches = {}
    for path in run.path.glob("notes/*.batches"):
        for batch in map(json.loads, path.read_text().splitlines()):
            assert batches.setdefault((batch["step"], batch["position"]), batch) == batch
    ordered = [batches[key] for key in sorted(batches)]
    for _, epoch in itertools.groupby(ordered, lambda batch: batch["epoch"]):
        assert sorted(i for batch in epoch for i in batch["indices"]) == list(range(SAMPLES))
    assert len({batch["seed"] for batch in ordered}) == len(ordered)
    return [list(step) for _, step in itertools.groupby(ordered, lambda batch: batch["step"])]


def difference(run, name, autocast=None, loss_scale=1, **optimizer_changes):
    """Of a run of that subject from its peer."""
    subject, steps = SUBJECTS[name](), noted_steps(run)
    model = subject.model
    initial = numbers(model.state_dict())
    settings = {**reference.DEFAULTS, "no_decay": NO_DECAY[name], **OPTIMIZER, **optimizer_changes}
    optimizer = reference.make_optimizer(model, settings)
    scheduler = reference.make_scheduler(optimizer, settings, len(steps))
    lines = []
    for step in steps:
        optimizer.zero_grad()
        total = count = 0
        for batch in step:
            torch.manual_seed(batch["seed"])
            with torch.autocast("cpu", autocast, enabled=autocast is not None):
                loss, targets = subject.loss(batch["indices"], batch["step"])
            (loss * loss_scale).backward()
            total, count = total + loss.item(), count + targets
        for weight in model.parameters():
            if weight.grad is not None:
                weight.grad /= count * loss_scale
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings["clip_norm"]).item()
        samples, lr = sum(len(batch["indices"]) for batch in step), scheduler.get_last_lr()[0]
        lines.append({"loss": total / count, "lr": lr, "grad_norm": norm, "samples": samples})
        optimizer.step()
        scheduler.step()
    ours = Outcome.of(run)
    ours.weights = numbers(ours.weights)
    return Difference.between(ours, Outcome(lines, numbers(model.state_dict())), initial)


def numbers(state):
    """Without infinities, which have no distance, and counters, whose would dwarf all others."""
    return {
        name: tensor.clone()
        for name, tensor in state.items()
        if tensor.is_floating_point() and tensor.isfinite().all()
    }


if __name__ == "__main__":
    found = difference(Run(Path(sys.argv[1])), sys.argv[2])
    print(found)
    found.assert_small()
