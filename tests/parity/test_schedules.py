"""The learning rate of every step against the schedulers that transformers' Trainer makes."""

import pytest
import torch
from transformers import TrainingArguments, get_scheduler

from tests.parity.jobs import BertJob

STEPS = 25
LR = 1e-3
WSD = "warmup_stable_decay"
# A case has Trainer's lr_scheduler_type, warmup_steps and lr_scheduler_kwargs, and Shoal's keys.
# test_optimizer.py has the linear, constant, cosine and polynomial schedules.
CASES = {
    "cosine_with_min_lr": (
        "cosine_with_min_lr",
        0.28,  # 25 * 0.28 is just above 7 in floating point, so Trainer warms up for 8 steps.
        {"min_lr_rate": 0.1, "num_cycles": 1.25},
        {"schedule": "cosine", "warmup_ratio": 0.28, "lr_end": 0.1 * LR, "cycles": 1.25},
    ),
    "inverse_sqrt": ("inverse_sqrt", 4, {}, {"warmup_steps": 4}),
    "inverse_sqrt_without_warmup": ("inverse_sqrt", 0, {}, {}),
    "timescale": ("inverse_sqrt", 4, {"timescale": 9}, {"warmup_steps": 4, "timescale": 9}),
    WSD: (WSD, 4, {"num_decay_steps": 8}, {"warmup_steps": 4, "decay_steps": 8}),
    "decay_that_ends_early": (
        WSD,
        5,
        {
            "num_stable_steps": 3,
            "num_decay_steps": 9,
            "warmup_type": "cosine",
            "decay_type": "1-sqrt",
            "min_lr_ratio": 0.2,
        },
        {
            "warmup_steps": 5,
            "stable_steps": 3,
            "decay_steps": 9,
            "warmup_type": "cosine",
            "decay_type": "1-sqrt",
            "lr_end": 0.2 * LR,
        },
    ),
    "decay_that_overlaps_the_warmup": (
        WSD,
        10,
        {"num_decay_steps": 20, "warmup_type": "1-sqrt", "decay_type": "linear"},
        {"warmup_steps": 10, "decay_steps": 20, "warmup_type": "1-sqrt", "decay_type": "linear"},
    ),
}


def rates_of_trainer(name, warmup_steps, extras):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=LR)
    warmup = TrainingArguments(warmup_steps=warmup_steps, use_cpu=True).get_warmup_steps(STEPS)
    scheduler = get_scheduler(name, optimizer, warmup, STEPS, scheduler_specific_kwargs=extras)
    rates = []
    for _ in range(STEPS):
        rates += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    return rates


@pytest.mark.parametrize(("name", "warmup", "extras", "keys"), CASES.values(), ids=CASES)
def test_each_step_has_the_rate_that_trainer_gives_it(shoal, name, warmup, extras, keys):
    job = BertJob(shoal.folder, steps=STEPS, **{"lr": LR, "schedule": name, **keys})
    run = shoal.train(shoal.write_config(job.config))
    expected = rates_of_trainer(name, warmup, extras)
    assert [line["lr"] for line in run.metrics()] == pytest.approx(expected, rel=1e-12, abs=1e-18)
