"""An embedding table, and where its rows are to be found at each moment."""

import dataclasses
import threading
from typing import TYPE_CHECKING, Any

import torch

from shoal._errors import Refusal
from shoal._native import Client

if TYPE_CHECKING:
    from shoal._job_rows import JobRows
    from shoal._lookup import Lookup

MAX_ROWS = 2**40
MAX_WIDTH = 2**16
MAX_VALUES_READ_WHOLE = 2**26


def name_of_ids(name: str) -> str:
    """The key beside `name` under which an export has the ids of a table of any ids."""
    return "ids" if name == "weight" else name.removesuffix(".weight") + ".ids"


@dataclasses.dataclass(frozen=True)
class TableSpec:
    """The fields of the C++ TableSpec that a module decides. `rows` is None for any ids."""

    rows: int | None
    width: int
    init_std: float
    padding_id: int | None
    min_count: int = 1
    expire_after_steps: int = 0

    @property
    def can_be_read_whole(self) -> bool:
        return self.rows is not None and self.rows * self.width <= MAX_VALUES_READ_WHOLE


@dataclasses.dataclass(frozen=True)
class StoredRows:
    """Contiguous fp32 rows on the CPU: those of `ids`, which rise, or else all of the table's."""

    values: torch.Tensor
    ids: torch.Tensor | None = None
    were_generated: bool = False
    """Whether they began as the table's initial rows, which a script may have written to since."""

    @classmethod
    def of(cls, values: torch.Tensor, ids: torch.Tensor | None = None) -> "StoredRows":
        """Copies only what does not have the right form."""
        values = values.detach().to("cpu", torch.float32).contiguous()
        return cls(values, None if ids is None else ids.to("cpu", torch.int64).contiguous())

    def description(self) -> dict[str, int]:
        ids = 0 if self.ids is None else self.ids.data_ptr()
        return {"count": len(self.values), "ids": ids, "values": self.values.data_ptr()}


class Table:
    """Outside a job's loop, a table has its `stored` rows, and initial rows for all other ids.

    Attributes:
        name: The table's key in the state dict. Initial rows follow from it and from `seed`.
        job: The job that this table is part of, from `shoal.join` until the loop's end.
        absence: Why this process has no rows of the table, if that is so.
        replaces_parameter: Whether the table was made from the weight of a module of PyTorch's.
    """

    def __init__(self, spec: TableSpec, stored: StoredRows | None = None) -> None:
        self.spec = spec
        self.name = "weight"
        self.is_named = False
        self.seed = 0
        self.stored = stored
        self.job: JobRows | None = None
        self.absence: str | None = None
        self.has_lost_initial_rows = False
        self.replaces_parameter = False
        self._reader: Client | None = None
        self._reader_lock = threading.Lock()

    def description(self) -> dict[str, Any]:
        """The binding's form, whose addresses are good for as long as `stored` is."""
        initial = self.stored.description() if self.stored and len(self.stored.values) else None
        own = {"name": self.name, "aliases": [], "frozen": False, "initial": initial}
        return dataclasses.asdict(self.spec) | own

    def store(self, stored: StoredRows | None) -> None:
        self.stored, self._reader = stored, None
        self.absence, self.has_lost_initial_rows = None, False

    def drop_rows(self, absence: str) -> None:
        self.has_lost_initial_rows |= self.stored is not None
        self.stored, self._reader, self.absence = None, None, absence

    def identify(self, name: str, seed: int) -> None:
        """Sets what the initial rows follow from."""
        stored = self.stored
        if stored and stored.were_generated and (name, seed) != (self.name, self.seed):
            # Rows that were only read must not hold the table to the earlier seed.
            self.stored = self._reader = None
            self.stored = None if torch.equal(stored.values, self.all_stored_rows()) else stored
        self.name, self.is_named, self.seed, self._reader = name, True, seed, None

    def require_rows(self) -> None:
        if self.absence:
            raise Refusal(f"table {self.name} cannot be read: {self.absence}")

    def read_stored(self, lookup: "Lookup") -> torch.Tensor:
        """Returns the result of a lookup in the rows that this process has."""
        self.require_rows()
        return self._read(lookup.request(0), lookup.shape)

    def _read(self, request: dict[str, Any], shape: tuple[int, ...]) -> torch.Tensor:
        out = torch.empty(shape, dtype=torch.float32, device="cpu")
        with self._reader_lock:
            if self._reader is None:
                reader = Client()
                reader.call("open_rows", tables=[self.description()], seed=self.seed)
                self._reader = reader
            self._reader.call("look_up", lookups=[request | {"out": out.data_ptr()}], keep=False)
        return out

    def all_ids(self) -> torch.Tensor:
        """The ids of a table whose values may be read as one tensor."""
        if self.spec.rows is None:
            raise Refusal(
                f"table {self.name} takes any ids, so it can only be read by looking ids up; "
                "init_std sets its initial values, and after the loop state_dict() has the rows "
                "that were stored, and their ids"
            )
        if not self.spec.can_be_read_whole:
            raise Refusal(
                f"table {self.name} has {self.spec.rows * self.spec.width:,} values, and at most "
                f"{MAX_VALUES_READ_WHOLE:,} can be read as one tensor; look up the rows that you "
                "need, or read them all after the loop"
            )
        return torch.arange(self.spec.rows, device="cpu")

    def all_stored_rows(self) -> torch.Tensor:
        """Returns all rows as this process has them. Later lookups see a write to the result."""
        self.require_rows()
        if self.stored is None or self.stored.ids is not None:
            ids = self.all_ids()
            request = {"table": 0, "ids": ids.data_ptr(), "count": len(ids)}
            request |= {"offsets": 0, "bags": 0, "mean": False, "weights": 0}
            values = self._read(request, (len(ids), self.spec.width))
            self.store(StoredRows(values, were_generated=True))
        assert self.stored is not None
        return self.stored.values

    def snapshot(self) -> StoredRows | None:
        """Returns what a copy of the table must store, without copying it."""
        if self.job:
            return StoredRows(self.job.all_rows(self))
        self.require_rows()
        return self.stored
