"""Runs a script's evaluate callback."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, SupportsFloat

import torch

from shoal._batch import seed_generators
from shoal._errors import Refusal
from shoal._sums import SumAndCount, Term, check_name, terms_of

Evaluate = Callable[[Any], Mapping[str, SupportsFloat] | None]
EvaluateRows = Callable[[Any, list[int]], Mapping[str, SumAndCount]]

_MAX_RESULTS = 1000


def _check_names(results: object, best_metric: str) -> Mapping[str, Any]:
    if not isinstance(results, Mapping):
        raise Refusal(f"evaluate must return a dict of numbers, not {type(results).__name__}")
    if len(results) > _MAX_RESULTS:
        raise Refusal(f"evaluate returned {len(results)} results; the limit is {_MAX_RESULTS}")
    for name in results:
        check_name(name, "evaluate returned")
    if best_metric and best_metric not in results:
        raise Refusal(f"train.best_metric is {best_metric!r}; evaluate returned {list(results)}")
    return results


def _term(name: str, value: SupportsFloat) -> Term:
    try:
        return name, float(value), 1
    except (TypeError, ValueError, RuntimeError) as error:
        raise Refusal(f"evaluate's result {name!r} is not one number: {error}") from error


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


def run_evaluation(evaluate: Evaluate, model: torch.nn.Module, best_metric: str) -> list[Term]:
    """Calls `evaluate` in evaluation mode and without gradients, and restores the modes."""
    with _evaluation_mode(model), torch.no_grad():
        results = evaluate(model)
        # The results are read at once, since they may be tensors of the model.
        results = _check_names({} if results is None else results, best_metric)
        return [_term(name, value) for name, value in results.items()]


def run_evaluation_of_rows(
    evaluate: EvaluateRows,
    model: torch.nn.Module,
    batches: Sequence[Mapping[str, Any]],
    device: torch.device,
) -> list[Term]:
    """Calls `evaluate` in the same way for each of the `batches`, with that batch's seed.

    A call need not give every name, so it is the coordinator that looks for train.best_metric.
    """
    terms = []
    with _evaluation_mode(model), torch.no_grad():
        for batch in batches:
            seed_generators(batch["seed"], device)
            results = evaluate(model, list(range(batch["begin"], batch["end"])))
            terms += terms_of(_check_names(results, best_metric=""), "evaluate returned")
    return terms
