"""The steps of `join` that concern tables."""

from typing import Any

import torch

from shoal._errors import Refusal
from shoal._job_rows import IN_LOAD
from shoal._table import MAX_VALUES_READ_WHOLE, Table
from shoal._table_weight import TableWeight
from shoal._takeover import future_tables, give_back, take_over
from shoal._tensors import Slot, all_slots


def weights_of_tables(model: torch.nn.Module, sparse_too: bool) -> set[int]:
    """The `id`s of the weights that are tables, and with `sparse_too` of those that will be."""
    weights = [weight for weight in model.parameters() if isinstance(weight, TableWeight)]
    for weight in weights:
        if weight.table.job:
            raise Refusal(f"table {weight.table.name} is in another job, whose loop has not ended")
        if weight.table.has_lost_initial_rows:
            raise Refusal(
                f"table {weight.table.name} left its rows with the servers of an earlier "
                "shoal.join; make the model anew, or load its rows again"
            )
    if sparse_too:
        weights += (module.weight for module in future_tables(model))
    return set(map(id, weights))


def forget_tables(model: torch.nn.Module) -> None:
    """Runs in a process that loads, which must neither read stale rows nor keep them in memory."""
    take_over(future_tables(model), torch.device("cpu"))
    for weight in model.parameters():
        if isinstance(weight, TableWeight):
            weight.table.drop_rows(IN_LOAD)


class JoinedTables:
    """The tables of a model, each once, in the order of the job's."""

    def __init__(self, model: torch.nn.Module, seed: int) -> None:
        self.slots: list[Slot] = [
            slot for slot in all_slots(model) if isinstance(slot.tensor, TableWeight)
        ]
        self.tables: list[Table] = [slot.tensor.table for slot in self.slots]
        first_names: dict[Table, str] = {}
        for slot, table in zip(self.slots, self.tables, strict=True):
            other = first_names.setdefault(table, slot.name)
            if slot.is_buffer or slot.tensor.snapshot is not None or other != slot.name:
                raise ValueError(
                    f"{slot.name} is made from the weight of a table; to share a table, assign "
                    "its weight itself"
                )
            table.absence = None
            table.identify(slot.name, seed)

    def descriptions(self) -> list[dict[str, Any]]:
        collected = self._tables_to_collect()
        return [
            table.description()
            | {"aliases": slot.names[1:], "frozen": slot.frozen, "collects": table in collected}
            for slot, table in zip(self.slots, self.tables, strict=True)
        ]

    def _tables_to_collect(self) -> set[Table]:
        """Those that a worker pulls whole at the end if it cannot see the export."""
        collected, room = set(), MAX_VALUES_READ_WHOLE
        for table in (table for table in self.tables if table.spec.can_be_read_whole):
            # A weight that was taken over with its values has fitted this worker before.
            had_memory = table.replaces_parameter and table.stored is not None
            values = 0 if had_memory else (table.spec.rows or 0) * table.spec.width
            if values <= room:
                collected.add(table)
                room -= values
        return collected

    def give_back(self) -> None:
        for slot in self.slots:
            give_back(slot.tensor)
