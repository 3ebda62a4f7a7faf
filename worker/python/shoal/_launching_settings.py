"""Turns a script's config into the JSON that Shoal's programs read."""

import collections
import enum
import json
import math
import os
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from shoal._errors import SetupRefusal

_MAX_DEPTH = 16


def settings_text(config: Mapping[str, Any] | None) -> str:
    """Returns `config` as JSON, or "" for None. A value of None leaves its key at the default.

    Only the types of the values are checked here. The programs know the keys and their ranges.
    """
    if config is None:
        return ""
    if not isinstance(config, Mapping):
        raise TypeError(
            f"config must be a mapping, not {type(config).__name__}; a config's file is for "
            "`shoal train CONFIG -- python ...`"
        )
    plain = _plain(config, [])
    for key, count in collections.Counter(_dotted_keys(plain, [])).items():
        if count > 1:
            raise _refusal([key], "is given twice, in its section and with a dot; remove one")
    # The reader is one for YAML, which does not join the escapes of a surrogate pair.
    return json.dumps(plain, ensure_ascii=False)


def with_absolute_output_dir(settings: str) -> str:
    """Returns `settings` for a reader that may have another working directory than this process."""
    config = json.loads(settings)
    folder = config.get("output_dir")
    if not isinstance(folder, str) or not folder or folder.startswith("~"):
        return settings
    absolute = str(Path(folder).absolute())
    # JSON cannot hold a name that is not UTF-8, which the reader may still find by itself.
    is_text = absolute == absolute.encode(errors="ignore").decode()
    return settings_text(config | {"output_dir": absolute}) if is_text else settings


def _dotted_keys(value: object, keys: list[str]) -> list[str]:
    if not isinstance(value, dict):
        return [".".join(keys)]
    return [name for key, item in value.items() for name in _dotted_keys(item, [*keys, key])]


def _refusal(keys: list[str], cause: str) -> SetupRefusal:
    place = ".".join(key for key in keys if key)
    return SetupRefusal(f"the script's config: {place}{': ' if place else ''}{cause}")


def _text(text: str, keys: list[str]) -> str:
    try:
        return text.encode().decode()
    except UnicodeEncodeError:
        raise _refusal(keys, f"{text!r} is not valid Unicode") from None


def _plain(value: object, keys: list[str]) -> object:
    """`keys` lead to `value`, with an empty one for each list on the way."""
    if len(keys) > _MAX_DEPTH:
        raise _refusal(keys[:2], "is nested too deeply, or holds itself")
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value)
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers and arrays have this method.
        value = value.tolist()

    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, str):
        return _text(value, keys)
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise _refusal(keys, f"the key {key!r} is not a string")
        return {
            _text(key, keys): _plain(item, [*keys, key])
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, Set):
        # The order of a set differs between processes, whose settings must be the same.
        return sorted((_plain(item, [*keys, ""]) for item in value), key=repr)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return [_plain(item, [*keys, ""]) for item in value]
    raise _refusal(
        keys, f"expected a number, text, a path, a list or a mapping, not {type(value).__name__}"
    )
