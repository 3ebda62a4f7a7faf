"""Finds two types of one name in one namespace, which a linker silently takes for the same."""

import re
from pathlib import Path

# clang-format indents nothing in a namespace, so these match only what stands at that level.
OPENS_NAMESPACE = re.compile(r"namespace ([\w:]*) ?\{(?:  //.*)?$")
DEFINES_TYPE = re.compile(r"(?:class|struct|union|enum(?: class)?) (\w+)(?: final)?(?: \{| :|$)")


def defined_types(source: str) -> list[str]:
    """Returns the qualified names, but for those in an unnamed namespace."""
    names: list[str] = []
    namespaces: list[str] = []
    for line in source.splitlines():
        if opened := OPENS_NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (defined := DEFINES_TYPE.match(line)) and all(namespaces):
            names.append("::".join([*namespaces, defined[1]]))
    return names


def has_distinct_type_names(files: list[str]) -> bool:
    places: dict[str, set[str]] = {}
    for file in files:
        for name in defined_types(Path(file).read_text()):
            places.setdefault(name, set()).add(file)
    repeated = {name: sorted(where) for name, where in places.items() if len(where) > 1}
    for name, where in repeated.items():
        print(f"type names: {name} is defined in {' and in '.join(where)}")
    return not repeated
