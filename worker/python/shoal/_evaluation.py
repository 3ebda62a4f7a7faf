"""Runs a script's evaluate callback."""

from collections.abc import Callable, Mapping
from typing import Any, SupportsFloat

import torch

Evaluate = Callable[[Any], Mapping[str, SupportsFloat] | None]

_MAX_RESULTS = 1000
_MAX_NAME_LENGTH = 200


def _checked(results: object, best_metric: str) -> dict[str, float]:
    if not isinstance(results, Mapping):
        raise TypeError(f"evaluate must return a dict of numbers, not {type(results).__name__}")
    if len(results) > _MAX_RESULTS:
        raise ValueError(f"evaluate returned {len(results)} results; the limit is {_MAX_RESULTS}")
    numbers = {}
    for name, value in results.items():
        fits = isinstance(name, str) and name.isprintable() and 0 < len(name) <= _MAX_NAME_LENGTH
        if not fits or name in ("step", "time"):
            raise ValueError(
                f"evaluate returned the name {name!r:.60}; a name is one line of up to "
                f"{_MAX_NAME_LENGTH} characters, other than 'step' and 'time'"
            )
        try:
            numbers[name] = float(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(f"evaluate's result {name!r} is not one number: {error}") from error
    if best_metric and best_metric not in numbers:
        raise ValueError(f"train.best_metric is {best_metric!r}; evaluate returned {list(numbers)}")
    return numbers


def run_evaluation(
    evaluate: Evaluate, model: torch.nn.Module, best_metric: str
) -> dict[str, float]:
    """Calls it in evaluation mode and without gradients, and gives each module its mode back."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            results = evaluate(model)
    finally:
        for module, training in modes:
            module.training = training
    return _checked({} if results is None else results, best_metric)
