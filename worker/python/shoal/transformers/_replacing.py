"""Changes an object of another library for a while."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def replaced(holder: object, name: str, value: object) -> Iterator[None]:
    """Gives `holder` an attribute of its own, which may hide a method of its class."""
    attributes = vars(holder)
    earlier = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(earlier)
