"""Translates Trainer's optimizer and schedule."""

from typing import Any

import torch
import transformers

from shoal._errors import SetupRefusal

_OPTIMIZERS = ("adamw_torch", "adamw_torch_fused", "sgd")
# These choose among PyTorch's kernels, or are replaced by the groups that Trainer makes.
_IDLE_OPTIONS = ("fused", "foreach", "weight_decay")
_KINDS = {
    torch.optim.AdamW: ("adamw", ("lr", "betas", "eps")),
    torch.optim.SGD: ("sgd", ("lr", "momentum", "nesterov")),
}
# For each lr_scheduler_type: Shoal's schedule, and its key for each of lr_scheduler_kwargs.
_SCHEDULES: dict[str, tuple[str, dict[str, str]]] = {
    "linear": ("linear", {}),
    "constant": ("constant", {}),
    "constant_with_warmup": ("constant", {}),
    "cosine": ("cosine", {"num_cycles": "cycles"}),
    "cosine_with_min_lr": (
        "cosine",
        {"num_cycles": "cycles", "min_lr": "lr_end", "min_lr_rate": "lr_end"},
    ),
    "polynomial": ("polynomial", {"lr_end": "lr_end", "power": "power"}),
    "inverse_sqrt": ("inverse_sqrt", {"timescale": "timescale"}),
    "warmup_stable_decay": (
        "warmup_stable_decay",
        {
            "num_decay_steps": "decay_steps",
            "num_stable_steps": "stable_steps",
            "warmup_type": "warmup_type",
            "decay_type": "decay_type",
            "min_lr_ratio": "lr_end",
            "num_cycles": "cycles",
        },
    ),
}
_SHARES_OF_THE_RATE = ("min_lr_rate", "min_lr_ratio")


def _update_rule(trainer: transformers.Trainer) -> dict[str, Any]:
    args = trainer.args
    # Asking for another optimizer's class could fail for lack of its library.
    if not trainer.optimizer_cls_and_kwargs and args.optim not in _OPTIMIZERS:
        name = getattr(args.optim, "value", args.optim)
        raise SetupRefusal(f"the servers do not have optim={name!r}; use one of {_OPTIMIZERS}")
    cls, options = trainer.optimizer_cls_and_kwargs or trainer.get_optimizer_cls_and_kwargs(
        args, trainer.model
    )
    if cls not in _KINDS:
        raise SetupRefusal(
            f"the servers do not have the optimizer {cls.__name__}; let optimizer_cls_and_kwargs "
            "name PyTorch's AdamW or SGD"
        )
    kind, keys = _KINDS[cls]
    for name, value in options.items():
        if value and name not in (*keys, *_IDLE_OPTIONS):
            raise SetupRefusal(f"the servers' {cls.__name__} has no option {name!r}; remove it")
    # PyTorch supplies the defaults, and refuses values that are out of range.
    given = {key: options[key] for key in keys if key in options}
    resolved = cls([torch.zeros(())], **given).defaults
    return {"type": kind} | {key: resolved[key] for key in keys}


def _schedule(args: transformers.TrainingArguments, rate: float) -> dict[str, Any]:
    name = transformers.SchedulerType(args.lr_scheduler_type).value
    if name not in _SCHEDULES:
        raise SetupRefusal(
            f"the servers do not have lr_scheduler_type={name!r}; use one of {tuple(_SCHEDULES)}"
        )
    schedule, keys = _SCHEDULES[name]
    settings: dict[str, Any] = {"schedule": schedule}
    for option, value in (args.lr_scheduler_kwargs or {}).items():
        if option not in keys:
            raise SetupRefusal(f"lr_scheduler_kwargs has {option!r}, which {name} does not take")
        if value is not None:
            settings[keys[option]] = value * rate if option in _SHARES_OF_THE_RATE else value
    if name == "cosine_with_min_lr" and "lr_end" not in settings:
        raise SetupRefusal("cosine_with_min_lr needs min_lr or min_lr_rate in lr_scheduler_kwargs")
    if name == "constant" or not args.warmup_steps:
        return settings
    if args.warmup_steps < 1:
        return settings | {"warmup_ratio": args.warmup_steps}
    return settings | {"warmup_steps": int(args.warmup_steps)}


def optimizer_settings(trainer: transformers.Trainer) -> dict[str, Any]:
    """Returns the section `optimizer` of the job's config."""
    args, rule = trainer.args, _update_rule(trainer)
    limits = {"weight_decay": args.weight_decay, "clip_norm": max(args.max_grad_norm, 0)}
    return rule | limits | _schedule(args, rule["lr"])


def undecayed_parameters(trainer: transformers.Trainer) -> list[torch.Tensor]:
    decayed = set(trainer.get_decay_parameter_names(trainer.model))
    return [tensor for name, tensor in trainer.model.named_parameters() if name not in decayed]
