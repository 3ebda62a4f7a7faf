"""Reads which names a user's methods use, to refuse before training what would go wrong in it."""

import dis
import inspect
import types
from collections.abc import Iterable, Iterator


def package_of(function: object) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def overrides(instance: object, method: str) -> list[object]:
    """Returns the definitions of `method` that are neither transformers' nor Shoal's.

    `instance` may also be a class.
    """
    holders = (
        instance.__mro__ if isinstance(instance, type) else (instance, *type(instance).__mro__)
    )
    found = (getattr(holder, "__dict__", {}).get(method) for holder in holders[:-1])
    functions = (getattr(value, "__func__", value) for value in found)
    return [
        function
        for function in functions
        if callable(function) and package_of(function) not in ("transformers", "shoal")
    ]


def _names_in(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        value = instruction.argval
        if isinstance(value, types.CodeType):
            yield from _names_in(value)
        elif instruction.opname.startswith(("LOAD_", "STORE_")):
            values = value if isinstance(value, tuple) else (value,)
            yield from (name for name in values if isinstance(name, str))


def names_used(instance: object, methods: Iterable[str]) -> set[str]:
    """Returns the variables, attributes and strings in the overrides of `methods`.

    It follows those into the other methods of `instance` that they name.
    """
    names: set[str] = set()
    waiting = list(methods)
    while waiting:
        for function in overrides(instance, waiting.pop()):
            if inspect.isroutine(function) and hasattr(function, "__code__"):
                new = set(_names_in(inspect.unwrap(function).__code__)) - names
                names |= new
                waiting += new
    return names
