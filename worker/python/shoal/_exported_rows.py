"""Maps the tables of an export into memory, so that only the rows in use are ever read."""

import json
import math
import mmap
import struct
from pathlib import Path
from typing import Any

import torch

from shoal._table import StoredRows, Table, name_of_ids

# Without this flag, Linux refuses a private, writable mapping that is larger than its memory.
_MAP_NORESERVE = 0x4000
_LENGTH = struct.Struct("<Q")
_MAX_HEADER_BYTES = 100_000_000  # This is the limit of the safetensors format.
_TYPES = {"F32": torch.float32, "I64": torch.int64}


class _MappedFile:
    """A safetensors file. A write to one of its tensors does not reach the disk."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._memory = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        (length,) = _LENGTH.unpack_from(self._memory)
        self._start = _LENGTH.size + length
        if length > _MAX_HEADER_BYTES:
            raise ValueError("its header is too long")
        self._header: dict[str, Any] = json.loads(self._memory[_LENGTH.size : self._start])

    def length_of(self, name: str) -> int:
        return int(self._header[name]["shape"][0])

    def tensor(self, name: str, kind: str, shape: list[int]) -> torch.Tensor:
        entry, dtype, count = self._header[name], _TYPES[kind], math.prod(shape)
        begin, end = entry["data_offsets"]
        is_within = 0 <= begin <= end <= len(self._memory) - self._start
        if (entry["dtype"], entry["shape"], end - begin) != (kind, shape, count * dtype.itemsize):
            raise ValueError(f"{name} does not have the type {kind} and the shape {shape}")
        if not is_within:
            raise ValueError(f"{name} lies outside the file")
        if count == 0:
            return torch.empty(shape, dtype=dtype, device="cpu")
        offset = self._start + begin
        data = torch.frombuffer(self._memory, dtype=torch.uint8, count=end - begin, offset=offset)
        return (data.clone() if offset % dtype.itemsize else data).view(dtype).view(shape)


def _rows_in(file: _MappedFile, table: Table) -> StoredRows:
    rows, ids = table.spec.rows, None
    if rows is None:
        rows = file.length_of(name_of_ids(table.name))
        ids = file.tensor(name_of_ids(table.name), "I64", [rows])
    return StoredRows(file.tensor(table.name, "F32", [rows, table.spec.width]), ids)


def open_export(path: Path | None, tables: list[Table]) -> None:
    """Gives the tables their exported rows. A failure is reported only by a later lookup."""
    absence = (
        "after the loop its rows are in the job's export, and this worker cannot see the job's "
        "output_dir; use the table where job.is_main is true, or share that folder"
    )
    if path is not None and tables:
        try:
            file = _MappedFile(path)
            found = [_rows_in(file, table) for table in tables]
        except (OSError, ValueError, LookupError, TypeError, struct.error) as error:
            absence = f"the export {path} cannot be opened: {type(error).__name__}: {error}"
        else:
            for table, rows in zip(tables, found, strict=True):
                table.store(rows)
            return
    for table in tables:
        table.drop_rows(absence)
        table.has_lost_initial_rows = True
