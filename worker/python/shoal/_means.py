"""Recognises a loss that is a mean, by the last operations of its autograd graph."""

import dataclasses
import math
from typing import Any

import torch

from shoal._errors import Refusal

_REDUCTION_MEAN = 1  # Autograd's number for reduction="mean".
_MAX_DEPTH = 8
_KEEP_THE_VALUE = frozenset(
    {"Alias", "Clone", "NanToNum", "Neg", "ReshapeAlias", "Squeeze", "ToCopy", "Unsqueeze", "View"}
)

Node = Any


def _operation(node: Node) -> str:
    return str(node.name().partition("Backward")[0])


def _inputs(node: Node) -> list[Node]:
    """Returns the node's inputs, without those that need no gradient."""
    return [child for child, _ in node.next_functions if child is not None]


def _constant_factor(node: Node) -> float | None:
    """Returns the number by which a Mul or a Div multiplies its one input, if it is that simple."""
    if len(_inputs(node)) != 1:
        return None
    operation, input_is_first = _operation(node), node.next_functions[0][0] is not None
    if operation != "Mul" and not (operation == "Div" and input_is_first):
        return None
    other = getattr(node, "_saved_other" if input_is_first else "_saved_self", None)
    if other is None or (isinstance(other, torch.Tensor) and other.numel() != 1) or other == 0:
        return None
    return abs(float(other)) if operation == "Mul" else 1 / abs(float(other))


def _input_shape(node: Node) -> tuple[int, ...]:
    return tuple(getattr(node, "_saved_self_sym_sizes", ()))


def _averages_sums(mean: Node) -> bool:
    """Whether a Mean takes values that are sums over the batch already, as of several heads."""
    source = _inputs(mean)[0]
    if _operation(source) == "Stack":
        return all(_is_sum_of_all(child) for child in _inputs(source))
    return _operation(source) == "Sum" and 0 in getattr(source, "_saved_dim", ())


def _is_sum_of_all(node: Node) -> bool:
    reduction = getattr(node, "_saved_reduction", None)
    return node.name() == "SumBackward0" or reduction not in (None, 0, _REDUCTION_MEAN)


@dataclasses.dataclass(frozen=True)
class _Term:
    """One of the values that a loss adds up."""

    is_mean: bool
    factors: tuple[float, ...]


def _terms(node: Node, factors: tuple[float, ...] = (), depth: int = 0) -> list[_Term]:
    operation = _operation(node)
    if depth < _MAX_DEPTH:
        averages_one = operation == "Mean" and math.prod(_input_shape(node)) == 1
        if averages_one or operation in _KEEP_THE_VALUE or operation in ("Add", "Sub", "Rsub"):
            return [term for child in _inputs(node) for term in _terms(child, factors, depth + 1)]
        if (factor := _constant_factor(node)) is not None:
            return _terms(_inputs(node)[0], (*factors, factor), depth + 1)
    if operation == "Mean":
        return [_Term(not _averages_sums(node), factors)]
    return [_Term(getattr(node, "_saved_reduction", None) == _REDUCTION_MEAN, factors)]


def _adds_up_means(node: Node, count: int) -> bool:
    """Whether all terms are means, and the factors show that none was turned into a sum."""
    terms = _terms(node)
    if not all(term.is_mean for term in terms):
        return False
    weights = [math.prod(term.factors) for term in terms]
    if any(math.isclose(factor, count) for term in terms for factor in term.factors):
        return False
    is_blend = len(terms) > 1 and math.isclose(sum(weights), 1, rel_tol=1e-6)
    return is_blend or (any(not term.factors for term in terms) and max(weights) < count)


class MeanCheck:
    """Refuses only what is surely a mean, since a sum may be scaled by any constant."""

    def __init__(self) -> None:
        self._may_divide_by_count = True

    def check(self, loss: torch.Tensor, count: int) -> None:
        node = loss.grad_fn
        if node is None or count <= 1:
            return
        if _adds_up_means(node, count) or self._divides_by_count(node, count):
            raise Refusal(
                "the loss is a mean, and would be divided by the count again; give job.backward "
                'the sum, as by reduction="sum", or the mean times the count'
            )

    def _divides_by_count(self, node: Node, count: int) -> bool:
        if _operation(node) != "Div" or not self._may_divide_by_count:
            return False
        factor = _constant_factor(node)
        if factor is None or not math.isclose(factor * count, 1, rel_tol=1e-6):
            # The divisor is something else, which a later count may equal by chance.
            self._may_divide_by_count = False
            return False
        source = _inputs(node)[0]
        shape = _input_shape(source)
        # Halving is common, and so is a mean over features that number as many as the samples.
        has_other_cause = count == 2 or count in (*shape[1:], math.prod(shape[1:]))
        return _is_sum_of_all(source) and not has_other_cause
