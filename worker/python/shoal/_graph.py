"""Reads from a loss's autograd graph what its backward pass is going to do."""

import collections
import sys
from collections.abc import Mapping
from typing import Any

import torch

Node = Any

_BUILT_IN_NODES = frozenset(
    kind for kind in vars(torch._C._functions).values() if isinstance(kind, type)
)
_ACCUMULATOR = torch._C._functions.AccumulateGrad
_LOOKUP = torch._C._functions.EmbeddingBackward0


def next_node_number() -> int | None:
    """Returns the number of this thread's next node, unless PyTorch is too old to tell it."""
    read = getattr(torch._C._autograd, "_get_sequence_nr", None)
    return int(read()) if read and hasattr(_LOOKUP, "_sequence_nr") else None


def has_hooks(node: Node, own_prehooks: int = 0) -> bool:
    """PyTorch shows a node's hooks only through the handle of another."""
    for register, own in ((node.register_hook, 0), (node.register_prehook, own_prehooks)):
        with register(lambda *arguments: None) as handle:
            if len(handle.hooks_dict_ref()) > 1 + own:
                return True
    return False


def leaf_has_hooks(leaf: torch.Tensor, is_trained: bool) -> bool:
    """A trained parameter has the one hook by which its gradient is collected."""
    with torch._C.DisableTorchFunctionSubclass():
        return (
            bool(leaf._backward_hooks) or len(leaf._post_accumulate_grad_hooks or ()) > is_trained
        )


class Graph:
    """The nodes below a loss.

    Attributes:
        accumulators: The node of each parameter that gets a gradient, by the index of its slot.
        uses: For each of those, the number of edges that lead to it.
        lookups: The nodes of embedding lookups that lead straight to one, with its index.
        others: The accumulators of all other leaves.
        is_built_in: Whether all nodes are PyTorch's own. Another may run a backward pass itself.
        first_number: The lowest number of a node other than an accumulator.
    """

    def __init__(self) -> None:
        self.accumulators: dict[int, Node] = {}
        self.uses: collections.Counter[int] = collections.Counter()
        self.lookups: list[tuple[Node, int]] = []
        self.others: list[Node] = []
        self.is_built_in = True
        self.first_number = sys.maxsize


def read_graph(loss: torch.Tensor, indices: Mapping[int, int], max_nodes: int) -> Graph | None:
    """`indices` has the slot's index for the `id` of each trained parameter.

    Returns None if the graph has more than `max_nodes`, or is not run by PyTorch's plain engine.
    """
    compiler = sys.modules.get("torch._dynamo.compiled_autograd")
    is_compiled = compiler and getattr(compiler, "compiled_autograd_enabled", True)
    if is_compiled or type(loss) is not torch.Tensor or loss.grad_fn is None:
        return None
    graph, seen, waiting = Graph(), {loss.grad_fn}, [loss.grad_fn]
    is_numbered = next_node_number() is not None
    while waiting:
        if len(seen) > max_nodes:
            return None
        node: Node = waiting.pop()
        graph.is_built_in &= type(node) in _BUILT_IN_NODES
        if is_numbered:
            graph.first_number = min(graph.first_number, node._sequence_nr())
        for child, _ in node.next_functions:
            if type(child) is _ACCUMULATOR:
                if (index := indices.get(id(child.variable))) is None:
                    graph.others.append(child)
                    continue
                graph.accumulators[index] = child
                graph.uses[index] += 1
                if type(node) is _LOOKUP:
                    graph.lookups.append((node, index))
            elif child is not None and child not in seen:
                seen.add(child)
                waiting.append(child)
    return graph
