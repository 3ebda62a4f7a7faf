"""The node that a lookup leaves in autograd's graph."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from shoal._errors import Refusal
from shoal._job_rows import JobRows
from shoal._lookup import Lookup


def _output(lookup: Lookup, weight: torch.Tensor, wants_gradient: bool) -> torch.Tensor:
    table = lookup.table
    if table.job:
        return table.job.look_up(lookup, weight.dtype, weight.device, wants_gradient)
    if wants_gradient and weight.requires_grad and JobRows.any_has_a_batch():
        raise Refusal(
            "a table that was not in the model at shoal.join is used with gradients, and would "
            "never be trained; add it to the model before, or set its requires_grad to False"
        )
    return table.read_stored(lookup).to(weight.device, weight.dtype)


class _LookupFunction(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, weight: torch.Tensor, weights: torch.Tensor | None, lookup: Lookup
    ) -> torch.Tensor:
        context.set_materialize_grads(False)
        context.lookup, context.weight = lookup, weight
        return _output(lookup, weight, wants_gradient=True)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor | None) -> tuple[Any, ...]:
        lookup, job = context.lookup, context.lookup.table.job
        if gradient is None:
            return None, None, None
        for_rows, for_weights, _ = context.needs_input_grad
        if job and not for_weights and job.takes_gradient(lookup, context.weight):
            job.add_gradient(lookup, gradient)
            return None, None, None
        return (*_gradients(context, gradient, for_rows, for_weights), None)


@once_differentiable  # type: ignore[untyped-decorator]
def _gradients(
    context: Any, gradient: torch.Tensor, for_rows: bool, for_weights: bool
) -> tuple[torch.Tensor | None, torch.Tensor | None]:
    """Returns those of the weight and of the per-sample weights, unless the job takes the first."""
    lookup, weight = context.lookup, context.weight
    job, of_rows, of_weights = lookup.table.job, None, None
    if job:
        job.fill()
    taken = for_rows and job is not None and job.takes_gradient(lookup, weight)
    if for_weights:
        of_weights = job.weights_gradient(lookup, gradient) if job else None
        if of_weights is None:
            of_weights = lookup.weights_gradient(gradient)
        of_weights = of_weights.to(lookup.weights_device)
    if taken:
        job.add_gradient(lookup, gradient)
    elif for_rows:
        of_rows = lookup.sparse_gradient(gradient).to(weight.device, weight.dtype)
    return of_rows, of_weights


def look_up(lookup: Lookup, weight: torch.Tensor, weights: torch.Tensor | None = None) -> Any:
    """`weight` is the table's, and `weights` are the script's per-sample weights."""
    if torch._C._is_tracing():
        raise Refusal(
            f"table {lookup.table.name} cannot be traced; load its exported weight into a "
            "torch.nn.Embedding or EmbeddingBag, and trace that"
        )
    if torch.is_grad_enabled() and (
        weight.requires_grad or (weights is not None and weights.requires_grad)
    ):
        return _LookupFunction.apply(weight, weights, lookup)
    return _output(lookup, weight, wants_gradient=False)
