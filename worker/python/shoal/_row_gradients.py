"""Takes the gradient of a large dense embedding by rows, before autograd has made it dense.

That happens in `job.backward` alone, and only where no hook could see the difference.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from shoal._graph import Graph, Node, has_hooks, leaf_has_hooks
from shoal._tensors import Slot

_MIN_VALUES = 2**20

TakeRows = Callable[[int, torch.Tensor, torch.Tensor], None]
"""Gets a slot's index, distinct rising ids, and the gradient of each of those rows."""


def may_go_by_rows(slot: Slot) -> bool:
    is_embedding = isinstance(slot.module, torch.nn.Embedding) or slot.module_class == "Embedding"
    is_large = slot.tensor.dim() == 2 and slot.tensor.numel() >= _MIN_VALUES
    # A tied weight may have been found in its other module first.
    return is_large and not slot.frozen and (is_embedding or len(slot.names) > 1)


def _saves_plainly(lookup: Node) -> bool:
    """Ids that were saved through hooks, as by a checkpoint, may be unpacked only once."""
    return getattr(lookup._raw_saved_indices, "unpack_hook", True) is None


def _divert(
    lookup: Node, accumulator: Node, index: int, take: TakeRows, outputs: tuple[Any]
) -> tuple[None] | None:
    """Runs before `lookup`, which computes nothing if it then gets no gradient."""
    (gradient,), weight = outputs, accumulator.variable
    # The last test fails within torch.autograd.grad, which a hook may call.
    if type(gradient) is not torch.Tensor or not torch.autograd._is_checkpoint_valid():
        return None
    if leaf_has_hooks(weight, True) or has_hooks(accumulator) or has_hooks(lookup, own_prehooks=1):
        return None
    ids = lookup._saved_indices
    with torch._C.DisableTorchFunctionSubclass():
        if not weight.requires_grad or torch.is_grad_enabled():
            return None
        rows = len(weight)
    is_plain = type(ids) is torch.Tensor and not ids.is_nested and gradient.layout == torch.strided
    if not is_plain or not 0 < ids.numel() <= rows // 2:
        return None
    distinct, places = ids.long().unique(return_inverse=True)
    # PyTorch's own kernel adds each row's terms, so the sums have the dense gradient's bits.
    sums = torch.ops.aten.embedding_dense_backward(
        gradient, places, len(distinct), -1, lookup._saved_scale_grad_by_freq
    )
    if 0 <= lookup._saved_padding_idx < rows:
        sums[distinct == lookup._saved_padding_idx] = 0
    take(index, distinct, sums)
    return (None,)


@contextlib.contextmanager
def taking_rows(graph: Graph, slots: list[Slot], exact: bool, take: TakeRows) -> Iterator[None]:
    """With `exact`, a weight with several uses is left to autograd, whose order sets the bits."""
    with contextlib.ExitStack() as hooks:
        for lookup, index in graph.lookups:
            if exact and graph.uses[index] > 1:
                continue
            if may_go_by_rows(slots[index]) and not lookup._saved_sparse and _saves_plainly(lookup):
                divert = functools.partial(_divert, lookup, graph.accumulators[index], index, take)
                hooks.enter_context(lookup.register_prehook(divert))
        yield
