"""The named sums and counts that a script reports, by `job.log` or from an evaluation by rows."""

import operator
from collections.abc import Mapping
from typing import SupportsFloat, SupportsIndex

import torch

from shoal._errors import Refusal

SumAndCount = tuple[SupportsFloat, SupportsIndex]
Term = tuple[str, float | torch.Tensor, int | torch.Tensor]
"""A name, a sum and a count. A tensor is read only when the lease ends, since a GPU would wait."""

_MAX_NAME_LENGTH = 200
_MAX_COUNT = 2**40


def check_name(name: object, source: str) -> None:
    fits = isinstance(name, str) and name.isprintable() and 0 < len(name) <= _MAX_NAME_LENGTH
    if not fits or name in ("step", "time"):
        raise Refusal(
            f"{source} the name {name!r:.60}; a name is one line of up to "
            f"{_MAX_NAME_LENGTH} characters, other than 'step' and 'time'"
        )


def _kept(value: object, whole: bool) -> float | torch.Tensor:
    if isinstance(value, torch.Tensor) and not value.is_cpu:
        if whole and value.is_floating_point():
            raise TypeError("the count is no whole number")
        return value.detach().reshape(()).clone()
    if isinstance(value, torch.Tensor):
        value = value.detach()
    if isinstance(value, str | bytes):
        raise TypeError("text is no number")
    return operator.index(value) if whole else float(value)  # type: ignore[arg-type]


def terms_of(values: Mapping[str, object], source: str) -> list[Term]:
    """`source` begins a sentence about a bad value, as "job.log was given" does."""
    terms: list[Term] = []
    for name, pair in values.items():
        check_name(name, source)
        try:
            if not isinstance(pair, tuple | list):
                raise TypeError(f"it is a {type(pair).__name__}")
            total, count = pair
            terms.append((name, _kept(total, False), _kept(count, True)))
        except (TypeError, ValueError, RuntimeError) as error:
            raise Refusal(
                f"{source} {name!r}, which must be a sum and a whole count, such as "
                f"(correct, len(labels)), since means of batches cannot be added up: {error}"
            ) from error
    return terms


def encoded(terms: list[Term]) -> list[dict[str, object]]:
    """Returns the binding's form. A term with a count of 0 adds nothing, not even a NaN."""
    result: list[dict[str, object]] = []
    for name, total, count in terms:
        if not 0 <= int(count) <= _MAX_COUNT:
            raise Refusal(f"the count of {name!r} must be from 0 to 2**40, not {int(count)}")
        value = float(total) if count else 0.0
        result.append({"name": name, "sum": repr(value), "count": int(count)})
    return result
