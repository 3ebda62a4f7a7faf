"""Turns the weights of PyTorch's sparse embeddings into tables, and back after the loop.

A parameter stays the same Python object throughout, so every reference to it follows.
"""

import collections
import logging
from collections.abc import Iterator
from typing import Any

import torch

from shoal._table import MAX_ROWS, MAX_WIDTH, StoredRows, Table, TableSpec
from shoal._table_weight import TableWeight

_EMBEDDINGS = (torch.nn.Embedding, torch.nn.EmbeddingBag)


def _is_sparse_embedding(module: torch.nn.Module) -> bool:
    return isinstance(module, _EMBEDDINGS) and bool(module.sparse)


def _obstacle(weight: Any, holders: list[torch.nn.Module]) -> str | None:
    """Says why a sparse embedding's weight cannot become a table. `holders` have registered it."""
    if type(weight) is not torch.nn.Parameter or weight.dim() != 2 or weight.is_sparse:
        return "its weight is computed, or is no ordinary parameter"
    if not (weight.is_floating_point() and weight.dtype.itemsize > 1):
        return f"its weight is of the type {weight.dtype}"
    if not (1 <= weight.shape[0] <= MAX_ROWS and 1 <= weight.shape[1] <= MAX_WIDTH):
        return "its weight is empty or too wide"
    if not all(_is_sparse_embedding(module) and module.weight is weight for module in holders):
        return "its weight is tied to a module that is no sparse embedding"
    if len({module.padding_idx for module in holders}) > 1:
        return "its weight is tied to an embedding with another padding_idx"
    if any(module.max_norm is not None or module.scale_grad_by_freq for module in holders):
        return "it has max_norm or scale_grad_by_freq"
    if any(getattr(module, "mode", None) == "max" for module in holders):
        return "its mode is max"
    if not hasattr(torch._C, "_set_throw_on_mutable_data_ptr"):
        return f"PyTorch {torch.__version__} is too old for tables"
    return None


def _sparse_embeddings(model: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Module, str | None]]:
    """Yields each one's name, its module, and the obstacle to its becoming a table."""
    holders = collections.defaultdict(list)
    over_memory = collections.defaultdict(set)
    for module in model.modules():
        for tensor in [*module.parameters(recurse=False), *module.buffers(recurse=False)]:
            holders[id(tensor)].append(module)
            if type(tensor) is torch.nn.Parameter and tensor.layout == torch.strided:
                over_memory[tensor.data_ptr()].add(id(tensor))
    for name, module in model.named_modules():
        if not _is_sparse_embedding(module):
            continue
        weight = module._parameters.get("weight")
        if isinstance(weight, TableWeight):
            continue
        obstacle = _obstacle(weight, holders[id(weight)])
        if not obstacle and not weight.is_meta and len(over_memory[weight.data_ptr()]) > 1:
            obstacle = "its weight shares memory with another parameter"
        yield name, module, obstacle


def future_tables(model: torch.nn.Module) -> list[torch.nn.Module]:
    """Returns the modules whose weights `take_over` would turn into tables."""
    return [module for _, module, obstacle in _sparse_embeddings(model) if not obstacle]


def warn_of_dense_embeddings(model: torch.nn.Module) -> None:
    for name, _, obstacle in _sparse_embeddings(model):
        if obstacle:
            logging.getLogger("shoal").warning(
                "WARNING: the sparse embedding %s stays a dense tensor, because %s",
                name or type(model).__name__,
                obstacle,
            )


def _become(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """Gives `tensor` the class and the content of `other`. It keeps its attributes and hooks.

    torch.utils.swap_tensors would refuse a tensor that a view or an old graph still refers to.
    """
    tensor.__class__, other.__class__ = other.__class__, tensor.__class__
    vars(tensor).update(vars(other))
    torch._C._swap_tensor_impl(tensor, other)
    # Assigning hooks registers them with the new content.
    if tensor._backward_hooks:
        tensor._backward_hooks = tensor._backward_hooks
    if tensor._post_accumulate_grad_hooks:
        tensor._post_accumulate_grad_hooks = tensor._post_accumulate_grad_hooks
    # An old graph may keep the former content alive, but need not keep its memory.
    if not isinstance(other, TableWeight):
        other.data = other.new_empty(0)


def take_over(modules: list[torch.nn.Module], device: torch.device) -> None:
    """Each table starts from its module's weights, or on the meta device from normal values."""
    for module in modules:
        weight = module.weight
        if isinstance(weight, TableWeight):  # An earlier module shares the weight.
            continue
        spec = TableSpec(weight.shape[0], weight.shape[1], 1.0, module.padding_idx)
        table = Table(spec, None if weight.is_meta else StoredRows.of(weight))
        table.replaces_parameter = True
        stand_in = TableWeight.of(table, weight.dtype, device)
        _become(weight, stand_in.as_parameter(weight.requires_grad))


def give_back(weight: TableWeight) -> None:
    """Makes a weight that was taken over an ordinary parameter again, if its rows are here.

    A large one stays a table if it would have to be copied, to another device or type.
    """
    table = weight.table
    needs_no_copy = weight.is_cpu and weight.dtype == torch.float32
    if not (table.replaces_parameter and table.stored):
        return
    if needs_no_copy or table.spec.can_be_read_whole:
        # A small one is copied out of the export, which the script may go on to overwrite.
        copy = table.spec.can_be_read_whole
        values = table.stored.values.to(weight.device, weight.dtype, copy=copy)
        _become(weight, torch.nn.Parameter(values, weight.requires_grad))
        for name in ("table", "_is_param", "_pointed_to"):
            weight.__dict__.pop(name, None)
