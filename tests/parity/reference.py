"""Trains in PyTorch as a Shoal config says to."""

import copy
import itertools
import math
from fnmatch import fnmatchcase

import torch
from transformers import get_scheduler

from tests.parity.outcome import Outcome

DEFAULTS = {
    "type": "adamw",
    "betas": [0.9, 0.999],
    "eps": 1e-8,
    "weight_decay": 0.01,
    "no_decay": ["*.bias", "*.LayerNorm.weight", "*layer_norm.weight"],
    "groups": [],
    "bias_correction": True,
    "clip_norm": 1.0,
    "schedule": "linear",
    "warmup_steps": 0,
}

# The models are so small that more threads only wait for each other.
torch.set_num_threads(1)


class UncorrectedAdamW(torch.optim.Optimizer):
    """The original BERT optimizer, which PyTorch lacks."""

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for weight in group["params"]:
                state = self.state[weight]
                state["first"] = beta1 * state.get("first", 0) + (1 - beta1) * weight.grad
                state["second"] = beta2 * state.get("second", 0) + (1 - beta2) * weight.grad**2
                direction = state["first"] / (state["second"].sqrt() + group["eps"])
                weight -= group["lr"] * (direction + group["weight_decay"] * weight)


class Lamb(torch.optim.Optimizer):
    """You et al. 2020, with no limit on the trust ratio, which is 1 in groups not `adaptive`."""

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for weight in group["params"]:
                state = self.state[weight]
                state["step"] = state.get("step", 0) + 1
                state["first"] = beta1 * state.get("first", 0) + (1 - beta1) * weight.grad
                state["second"] = beta2 * state.get("second", 0) + (1 - beta2) * weight.grad**2
                first, second = state["first"], state["second"]
                if group["bias_correction"]:
                    first = first / (1 - beta1 ** state["step"])
                    second = second / (1 - beta2 ** state["step"])
                update = first / (second.sqrt() + group["eps"]) + group["weight_decay"] * weight
                adapts = group["adaptive"] and weight.any() and update.any()
                ratio = weight.norm() / update.norm() if adapts else 1
                weight -= group["lr"] * ratio * update


def matches(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def make_optimizer(model, settings):
    # The first group is empty and unscaled: its rate is the one that metrics.jsonl reports.
    groups = [{"params": []}]
    for name, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        group = next((g for g in settings["groups"] if fnmatchcase(name, g["match"])), {})
        exempt = matches(name, settings["no_decay"])
        decay = 0 if exempt else group.get("weight_decay", settings["weight_decay"])
        lr = settings["lr"] * group.get("lr_scale", 1)
        groups.append({"params": [weight], "lr": lr, "weight_decay": decay, "adaptive": not exempt})
    shared = {"lr": settings["lr"], "betas": tuple(settings["betas"]), "eps": settings["eps"]}
    if settings["type"] == "sgd":
        extras = {key: settings[key] for key in ("momentum", "nesterov") if key in settings}
        return torch.optim.SGD(groups, lr=settings["lr"], **extras)
    if settings["type"] == "lamb":
        return Lamb(groups, {**shared, "bias_correction": settings["bias_correction"]})
    if settings["bias_correction"]:
        return torch.optim.AdamW(groups, **shared)
    return UncorrectedAdamW(groups, shared)


def make_scheduler(optimizer, settings, steps):
    warmup = settings["warmup_steps"] or math.ceil(steps * settings.get("warmup_ratio", 0))
    name = "constant_with_warmup" if settings["schedule"] == "constant" else settings["schedule"]
    extras = {key: settings[key] for key in ("power", "lr_end") if key in settings}
    return get_scheduler(name, optimizer, warmup, steps, scheduler_specific_kwargs=extras)


def train(job, **optimizer_changes):
    """Returns the Outcome of a job of jobs.py, whose model stays as it is."""
    settings = {**DEFAULTS, **job.config["optimizer"], **optimizer_changes}
    steps = job.config["train"]["max_steps"]
    model = copy.deepcopy(job.model).train()
    for name, weight in model.named_parameters():
        weight.requires_grad = not matches(name, job.config["model"].get("freeze", []))
    optimizer = make_optimizer(model, settings)
    scheduler = make_scheduler(optimizer, settings, steps)
    lines = []
    for batch in itertools.islice(job.batches(), steps):
        optimizer.zero_grad()
        loss = job.loss(model, batch)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings["clip_norm"] or math.inf)
        lr = scheduler.get_last_lr()[0]
        lines.append(
            {"loss": loss.item(), "lr": lr, "grad_norm": norm.item(), "samples": len(batch)}
        )
        optimizer.step()
        scheduler.step()
    # An export has a tied tensor once, under the name of the tensor that it is tied to.
    tied = getattr(model, "all_tied_weights_keys", {})
    weights = {tied.get(name, name): weight.detach() for name, weight in model.named_parameters()}
    return Outcome(lines, weights)
