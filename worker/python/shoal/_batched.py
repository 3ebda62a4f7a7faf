"""Operations on many tensors that cost a GPU a few kernels, or one wait, for all of them."""

import collections
from collections.abc import Iterable, Mapping

import torch


def copy_all(copies: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> None:
    """Copies into each target from its source."""
    # One pair that differs from the others would cost the whole list its fused kernel.
    alike = collections.defaultdict(list)
    for target, source in copies:
        kinds = [(tensor.dtype, tensor.device, tensor.stride()) for tensor in (target, source)]
        if kinds[0] == kinds[1]:
            alike[target.dtype].append((target, source))
        else:
            target.copy_(source)
    for pairs in alike.values():
        torch._foreach_copy_(*zip(*pairs, strict=True))


def true_keys(flags: Mapping[int, torch.Tensor]) -> set[int]:
    """Returns the keys whose flags are set."""
    values = torch.stack(list(flags.values())).tolist() if flags else []
    return {key for key, value in zip(flags, values, strict=True) if value}
