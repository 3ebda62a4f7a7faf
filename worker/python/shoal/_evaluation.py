"""Runs a script's evaluate callback."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, SupportsFloat

import torch

from shoal._errors import Refusal

Evaluate = Callable[[Any], Mapping[str, SupportsFloat] | None]

_MAX_RESULTS = 1000
_MAX_NAME_LENGTH = 200


def _checked(results: object, best_metric: str) -> dict[str, float]:
    if not isinstance(results, Mapping):
        raise Refusal(f"evaluate must return a dict of numbers, not {type(results).__name__}")
    if len(results) > _MAX_RESULTS:
        raise Refusal(f"evaluate returned {len(results)} results; the limit is {_MAX_RESULTS}")
    numbers = {}
    for name, value in results.items():
        fits = isinstance(name, str) and name.isprintable() and 0 < len(name) <= _MAX_NAME_LENGTH
        if not fits or name in ("step", "time"):
            raise Refusal(
                f"evaluate returned the name {name!r:.60}; a name is one line of up to "
                f"{_MAX_NAME_LENGTH} characters, other than 'step' and 'time'"
            )
        try:
            numbers[name] = float(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise Refusal(f"evaluate's result {name!r} is not one number: {error}") from error
    if best_metric and best_metric not in numbers:
        raise Refusal(f"train.best_metric is {best_metric!r}; evaluate returned {list(numbers)}")
    return numbers


@contextlib.contextmanager
def _evaluation_mode(model: torch.nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        # A module may override `train`, as to drop a cache, so setting the flag is not enough.
        # Parents come first in the list, and pass their mode on to their children.
        for module, training in modes:
            if module.training != training:
                module.train(training)
                module.training = training


def run_evaluation(
    evaluate: Evaluate, model: torch.nn.Module, best_metric: str
) -> dict[str, float]:
    """Calls `evaluate` in evaluation mode and without gradients, and restores the modes."""
    with _evaluation_mode(model), torch.no_grad():
        results = evaluate(model)
        # The results are read at once, since they may be tensors of the model.
        return _checked({} if results is None else results, best_metric)
