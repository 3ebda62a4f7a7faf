"""Packs what the programs of a run printed and traced into one file."""

import io
import tarfile
from pathlib import Path

MAX_BYTES = 15 * 2**20  # Small enough to be mailed, or fetched from a borrowed machine.
SUFFIXES = {".txt", ".log", ".json", ".jsonl", ".yaml"}
MODEL_FILES = {"vocab.txt", "tokenizer.json"}


def pack(folder: Path, target: Path) -> None:
    """Takes the smallest files first, and names those that do not fit in LEFT_OUT.txt."""
    files = [
        file
        for file in folder.rglob("*")
        if file.suffix in SUFFIXES and file.name not in MODEL_FILES and file.is_file()
    ]
    packed, left_out = io.BytesIO(), []
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3) as archive:

        def add(name: str, content: bytes) -> None:
            entry = tarfile.TarInfo(f"logs/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))

        for size, file in sorted((file.stat().st_size, file) for file in files):
            name = str(file.relative_to(folder))
            if packed.tell() + size < MAX_BYTES:
                add(name, file.read_bytes())
            else:
                left_out.append(f"{name}\n")
        if left_out:
            add("LEFT_OUT.txt", "".join(left_out).encode())
    target.write_bytes(packed.getvalue())
