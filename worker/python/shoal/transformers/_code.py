"""Reads which names a user's methods use, to refuse before training what would go wrong in it."""

import contextlib
import dis
import inspect
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch
import transformers

_NAMES_OF_LIVE_STATE = ("model", "optimizer", "lr_scheduler", "_get_learning_rate", "trainer")


def package_of(function: object) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def overrides(instance: object, method: str) -> list[Any]:
    """Returns the definitions of `method` that are neither transformers' nor Shoal's.

    `instance` may also be a class.
    """
    holders = (
        instance.__mro__ if isinstance(instance, type) else (instance, *type(instance).__mro__)
    )
    found = (getattr(holder, "__dict__", {}).get(method) for holder in holders[:-1])
    functions = (getattr(value, "__func__", value) for value in found)
    return [
        function
        for function in functions
        if callable(function) and package_of(function) not in ("transformers", "shoal")
    ]


def _names_in(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        if isinstance(value, types.CodeType):
            yield from _names_in(value)
        elif instruction.opname.startswith(("LOAD_", "STORE_")):
            values = value if isinstance(value, tuple) else (value,)
            yield from (name for name in values if isinstance(name, str))


def _scope_of(function: types.FunctionType, instance: object) -> dict[str, object]:
    scope = {**function.__globals__, **getattr(instance, "__dict__", {})}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable may have no value yet.
            scope[name] = cell.cell_contents
    return scope


def names_used(instance: object, methods: Iterable[str]) -> dict[str, object]:
    """Returns the variables, attributes and strings in the overrides of `methods`.

    Each comes with its value, if it names a variable around the method or an attribute of
    `instance`. The search follows other methods of `instance`, and functions of the same file.
    """
    used: dict[str, object] = {}
    waiting = [function for method in methods for function in overrides(instance, method)]
    while waiting:
        if not inspect.isfunction(function := waiting.pop()):
            continue
        if not inspect.isfunction(function := inspect.unwrap(function)):
            continue
        scope = _scope_of(function, instance)
        for name in set(_names_in(function.__code__)) - used.keys():
            value = used[name] = scope.get(name)
            waiting += overrides(instance, name)
            if inspect.isfunction(value) and value.__globals__ is function.__globals__:
                waiting.append(value)
    return used


def live_state_in(used: dict[str, object], model: torch.nn.Module) -> list[str]:
    """Returns those of the names that stand for something which changes during training."""
    parts = set(map(id, [*model.modules(), *model.parameters()]))
    return sorted(
        name
        for name, value in used.items()
        if name in _NAMES_OF_LIVE_STATE
        or name in vars(transformers.TrainerControl())
        or id(value) in parts
        or isinstance(value, transformers.Trainer)
    )
