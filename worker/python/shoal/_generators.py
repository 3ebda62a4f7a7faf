"""Finds and seeds the random generators that `load` owns, such as those of its transforms.

Each forked loader starts with a copy of them, so unseeded they would all draw the same numbers.
"""

import collections
import functools
import gc
import hashlib
import itertools
import random
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch

# The search must be quick though `load` reaches a data set of millions of objects.
_MAX_OBJECTS = 200_000
_MAX_ITEMS = 1000
_PLAIN_TYPES = (str, bytes, int, float, bool, type(None))
# The code of these packages draws only from the global generators.
_UNSEARCHED_PACKAGES = sys.stdlib_module_names | {"numpy", "shoal", "torch"}


def _is_searched(module_name: object) -> bool:
    return str(module_name).partition(".")[0] not in _UNSEARCHED_PACKAGES


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _used_by(function: types.FunctionType) -> Iterator[object]:
    yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
    if not _is_searched(function.__globals__.get("__name__")):
        return
    names = list(_names_in(function.__code__))
    for value in (function.__globals__.get(name) for name in names):
        yield value
        if issubclass(type(value), types.ModuleType) and _is_searched(vars(value).get("__name__")):
            yield from (vars(value).get(name) for name in names)


def _reached_from(holder: Any) -> Iterable[object]:
    """Reads no attribute in a way that would run the holder's own code."""
    kind = type(holder)
    if kind is types.FunctionType:
        return _used_by(holder)
    if issubclass(kind, type):
        searched = _is_searched(vars(holder).get("__module__", "builtins"))
        return (*vars(holder).values(), *holder.__bases__) if searched else ()
    if kind in (dict, list, tuple):
        return itertools.islice(holder.values() if kind is dict else holder, _MAX_ITEMS)
    if issubclass(kind, types.ModuleType | types.FrameType | torch.Tensor | set | frozenset):
        return ()
    if kind is functools.partial:
        return (holder.func, holder.args, holder.keywords)
    return gc.get_referents(holder)[:_MAX_ITEMS]


def _generator_types() -> tuple[type, ...]:
    kinds: list[type] = [random.Random, torch.Generator]
    if numpy_random := sys.modules.get("numpy.random"):
        kinds += [numpy_random.Generator, numpy_random.RandomState]
    return tuple(kinds)


def find_generators(load: object) -> list[Any]:
    """Returns the generators that `load` can reach, in the same order in every process."""
    kinds, found = _generator_types(), []
    seen, queue = {id(load): load}, collections.deque([load])
    while queue:
        holder = queue.popleft()
        if issubclass(type(holder), kinds):
            found.append(holder)
        elif len(seen) < _MAX_OBJECTS:
            for value in _reached_from(holder):
                if type(value) not in _PLAIN_TYPES and id(value) not in seen:
                    seen[id(value)] = value
                    queue.append(value)
    return found


def seed_own_generators(generators: list[Any], seed: int) -> None:
    """Gives each generator a seed of its own that follows from `seed`."""
    for place, generator in enumerate(generators):
        own = int.from_bytes(hashlib.sha256(f"{seed} {place}".encode()).digest()[:7])
        if isinstance(generator, torch.Generator):
            generator.manual_seed(own)
        elif isinstance(generator, random.Random):
            generator.seed(own)
        elif isinstance(generator, sys.modules["numpy.random"].Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        else:
            generator.set_state(type(generator._bit_generator)(own).state)
