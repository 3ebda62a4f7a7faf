"""Keeps a script from using an embedding that was pulled by rows, after an unfinished loop."""

from typing import Any

import torch
from torch import nn

from shoal._errors import Error, Refusal
from shoal._guards import HARMLESS


def outdated_error() -> Error:
    return Error(
        "the job's loop did not finish, and this worker has only those rows of a large embedding "
        "that its last batches used; take the weights from the job's checkpoint or export"
    )


class Outdated(nn.Parameter):  # type: ignore[misc]
    """An embedding's weight that a worker was left with, with rows of many different steps."""

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        # load_state_dict replaces all values, by a copy.
        is_replaced = function is torch.Tensor.copy_ and type(arguments[1]) is not cls
        if function not in HARMLESS and not is_replaced:
            raise outdated_error()
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*arguments, **(options or {}))
        if is_replaced:
            arguments[0].__class__ = nn.Parameter
        return result


class Rejoining:
    """Lets such a model join again, if the job turns out to have weights of its own.

    The outdated weights become NaN, so that no job can begin from them unnoticed.
    """

    def __init__(self, model: nn.Module) -> None:
        self._blanked = {n: p for n, p in model.named_parameters() if type(p) is Outdated}
        for weight in self._blanked.values():
            weight.__class__ = nn.Parameter
            weight.detach().fill_(torch.nan)

    def check(self) -> None:
        """Call once the model has a lease's weights."""
        while self._blanked:
            name, weight = self._blanked.popitem()
            if weight.isnan().all():
                raise Refusal(
                    f"this job would begin from {name}, of which an unfinished loop has left only "
                    "the rows that it last used; resume that job, or make or load the model anew"
                )
