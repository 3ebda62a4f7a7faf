"""Finds links that lead nowhere: those of Markdown pages, and any file's mentions of a page."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

FENCED_CODE = re.compile(r"^ *(```|~~~).*?^ *\1", re.MULTILINE | re.DOTALL)
INLINE_CODE = re.compile(r"`[^`\n]*`")
HEADING = re.compile(r"^#{1,6} +(.*?) *$", re.MULTILINE)
HTML_ANCHOR = re.compile(r"""<a +(?:id|name)=["']([^"']+)""")
# The three forms are [text](target), [label]: target, and HTML's href or src.
LINK = re.compile(
    r"""(?:\]\(\s*|^\[[^\]^]+\]: +|\b(?:href|src|srcset)=["'])([^\s)"']+)""", re.MULTILINE
)
URL = re.compile(r"\b[a-z]+://\S+")
# A mention of a page gives its path from the checkout's root.
MENTION = re.compile(
    r"(?<![\w-])(?:common|docs|models|ps|tests|tools|worker)/[\w/-]+\.md(?:#[\w-]+)?"
    r"|(?<![\w/-])README\.md#[\w-]+"
)


def blanked(pattern: re.Pattern[str], text: str) -> str:
    """Returns `text` without the matches, but with all its line breaks."""
    return pattern.sub(lambda match: "\n" * match[0].count("\n"), text)


@functools.cache
def anchors_of(page: str) -> set[str]:
    """Returns the anchors that GitHub gives to the text of a page."""
    prose = blanked(FENCED_CODE, page)
    anchors = set(HTML_ANCHOR.findall(prose))
    for heading in HEADING.findall(prose):
        shown = re.sub(r"\]\([^)]*\)", "", heading).lower()
        stem = anchor = re.sub(r"[^\w -]", "", shown).replace(" ", "-")
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        anchors.add(anchor)
    return anchors


def leads_somewhere(target: str, folder: Path, own_page: Path) -> bool:
    name, _, anchor = unquote(target).partition("#")
    path = folder / name if name else own_page
    if not anchor or path.suffix != ".md":
        return path.exists()
    return path.is_file() and anchor in anchors_of(path.read_text(encoding="utf-8"))


def dead_links(file: Path, root: Path) -> Iterator[tuple[int, str]]:
    """Yields the line and the target of each. Links to other sites are not followed."""
    text = (root / file).read_text(encoding="utf-8", errors="replace")
    searches = [(MENTION, blanked(URL, text), root)]
    if file.suffix == ".md":
        prose = blanked(INLINE_CODE, blanked(FENCED_CODE, text))
        searches.append((LINK, prose, root / file.parent))
    for pattern, searched, folder in searches:
        for match in pattern.finditer(searched):
            target = match[pattern.groups]
            is_external = re.match(r"[a-z]+:", target)
            if not is_external and not leads_somewhere(target, folder, root / file):
                yield searched.count("\n", 0, match.end()) + 1, target


def has_no_dead_link(files: list[str], root: Path) -> bool:
    """`files` are paths from `root`."""
    dead = sorted({(file, *link) for file in files for link in dead_links(Path(file), root)})
    for file, line, target in dead:
        print(f"links: {file}:{line}: {target} leads nowhere")
    return not dead
