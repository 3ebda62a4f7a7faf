"""Turns what micro-batches do to buffers into changes that the servers can add up."""

import collections
import dataclasses
import fnmatch
import re
from collections.abc import Callable, Generator, Iterator, Mapping

import torch

from shoal._batch import Batch
from shoal._batched import copy_all, true_keys
from shoal._buffer_kinds import Kind, Trial, moved_start
from shoal._errors import Refusal
from shoal._tensors import LARGEST_EXACT, Slot

Values = dict[int, torch.Tensor]
"""The values of buffers, by the index of their slots."""

_BATCH_NORM_BUFFERS = ("running_mean", "running_var", "num_batches_tracked")
# PyTorch's quantisation keeps moving averages in these classes, and what follows from them.
_AVERAGING_CLASSES = re.compile("FakeQuantize|MovingAverage.*Observer")
# The changes of buffers up to this size are computed together, for fewer kernels.
_MAX_JOINED = 2**14
# Below this size, rounding loses less than the least error that is refused.
_MIN_ROUNDED = 64
_ONE_BATCH = "set train.micro_batch_size to train.global_batch_size, in sync mode"


def stated_rules(slots: list[Slot], patterns: Mapping[str, str]) -> dict[int, Kind]:
    """Reads the `buffers` argument of `join`. The first pattern that matches a buffer counts."""
    rules: dict[int, Kind] = {}
    for pattern, rule in patterns.items():
        if rule not in ("sum", "mean"):
            raise ValueError(f"buffers[{pattern!r}] must be 'sum' or 'mean', not {rule!r}")
        matching = [
            index
            for index, slot in enumerate(slots)
            if slot.is_buffer and any(fnmatch.fnmatchcase(name, pattern) for name in slot.names)
        ]
        if not matching:
            raise ValueError(
                f"buffers names {pattern!r}, which matches no buffer in the state dict"
            )
        for index in matching:
            rules.setdefault(index, Kind.TOTAL if rule == "sum" else Kind.AVERAGE)
    return rules


@dataclasses.dataclass
class _Buffer:
    slot: Slot
    pulled: torch.Tensor
    """The buffer's values as they were pulled."""
    memory: torch.Tensor
    """The data of the slot's tensor, to which the tensor returns after `buffer.data = ...`."""
    start: torch.Tensor
    """The step's values, in the tensor's type and on its device."""
    kind: Kind
    needs_no_trial: bool
    is_batch_norm: bool
    changes_seen: int = 0


def _same(new: torch.Tensor, old: torch.Tensor) -> torch.Tensor:
    return torch.isclose(new, old, rtol=0, atol=0, equal_nan=True)


def _joined(tensors: list[torch.Tensor]) -> torch.Tensor:
    parts = [tensor.reshape(-1) for tensor in tensors]
    return (parts[0] if len(parts) == 1 else torch.cat(parts)).float()


def _miscounts(buffer: _Buffer, new: torch.Tensor) -> torch.Tensor:
    return ~((new == buffer.start + 1) | (new == buffer.start)).all()


def _may_be_rounded(buffer: _Buffer, new: torch.Tensor) -> torch.Tensor:
    if buffer.start.is_floating_point():
        return ~(buffer.start.abs().max() < _MIN_ROUNDED)
    return new.double().abs().max() > LARGEST_EXACT


def _needs_check(buffer: _Buffer, new: torch.Tensor) -> torch.Tensor:
    rounded = _may_be_rounded(buffer, new)
    return rounded | _miscounts(buffer, new) if buffer.kind is Kind.STEP_COUNTER else rounded


def _check_change(buffer: _Buffer, new: torch.Tensor) -> None:
    """Refuses a new value that the servers would not reach by adding its change to the old one.

    Call it only where `_needs_check` holds.
    """
    name, old = buffer.slot.name, buffer.start
    if buffer.kind is Kind.STEP_COUNTER and _miscounts(buffer, new):
        raise Refusal(
            f"buffer {name} rose by 1 in each batch, and so counted steps, but has now changed by "
            f"another amount; to add up its changes, give shoal.join buffers={{{name!r}: 'sum'}}"
        )
    if not old.is_floating_point():
        raise Refusal(
            f"buffer {name} has passed 2**24, beyond which the servers do not hold whole "
            "numbers exactly; count in larger units, or compute the number from batch.step"
        )
    new, old = new.float(), old.float()
    changed = ~_same(new, old)
    if not old[changed].isfinite().all():
        raise Refusal(
            f"buffer {name} has changed where it was not finite; give it finite values before "
            "shoal.join, as by a first forward pass"
        )
    new, old = new[changed], old[changed]
    if new.numel() and (old + (new - old) - new).abs().max() > max(1e-5, 1e-3 * new.abs().max()):
        raise Refusal(
            f"buffer {name} has gone from values as large as {old.abs().max():g} to at most "
            f"{new.abs().max():g}, which rounding would lose when the servers add the change; "
            "start it from values of the right size, as by a forward pass before shoal.join"
        )


def _refuse_ordered(name: str) -> Refusal:
    return Refusal(
        f"buffer {name} is not a moving average or a total: what a micro-batch leaves in it "
        "depends on which came last, as in a table, a queue or a running minimum, and a step's "
        f"micro-batches do not see each other's writes. For PyTorch's result, {_ONE_BATCH}. If no "
        f"two of them write to the same place, give shoal.join buffers={{{name!r}: 'sum'}}; if "
        "the mean of their changes is right, give 'mean'"
    )


class Buffers:
    """The persistent buffers of a model."""

    def __init__(
        self, slots: list[Slot], pulled: list[torch.Tensor], rules: dict[int, Kind], staged: bool
    ) -> None:
        self._staged = staged
        self._buffers: dict[int, _Buffer] = {}
        for index, slot in enumerate(slots):
            if not slot.is_buffer:
                continue
            if 0 in slot.tensor.stride():  # An expanded tensor cannot be written to.
                slot.tensor.data = slot.tensor.contiguous()
            is_batch_norm = slot.attribute in _BATCH_NORM_BUFFERS
            averages = is_batch_norm or bool(_AVERAGING_CLASSES.search(slot.module_class))
            self._buffers[index] = _Buffer(
                slot,
                pulled[index],
                memory=slot.tensor.data,
                start=slot.tensor.data,
                kind=rules.get(index, Kind.AVERAGE if averages else Kind.UNCLEAR),
                needs_no_trial=averages or index in rules,
                is_batch_norm=is_batch_norm,
            )

    def keep_present_values(self) -> None:
        """Keeps what the script has written since it joined. Call before the first lease."""
        self.reset({index: self._read(buffer).clone() for index, buffer in self._buffers.items()})

    def apply(self) -> None:
        """Gives each buffer its pulled values. Call once weights have come."""
        for buffer in self._buffers.values():
            tensor = buffer.slot.tensor
            values = buffer.pulled if tensor.is_floating_point() else buffer.pulled.round()
            if tensor.dtype == torch.bool:
                values = values > 0  # Stale steps that all clear a flag take it below 0.
            buffer.start = values.to(tensor.device, tensor.dtype)
        self.reset()

    def reset(self, others: Values | None = None) -> None:
        """Gives each buffer the step's values, or those in `others`.

        A tensor that the script has put in a buffer's place is not written to, since it may share
        its memory with the data or with a parameter.
        """
        for buffer in self._buffers.values():
            buffer.slot.put_back()
            if buffer.slot.tensor.data_ptr() != buffer.memory.data_ptr():
                buffer.slot.tensor.data = buffer.memory
        copy_all(
            (buffer.memory, others.get(index, buffer.start) if others else buffer.start)
            for index, buffer in self._buffers.items()
        )

    def _read(self, buffer: _Buffer) -> torch.Tensor:
        slot, found = buffer.slot, buffer.slot.registered()
        if found is None:
            raise Refusal(
                f"buffer {slot.name} was removed or set to None after shoal.join; keep it, or "
                "register it with persistent=False if it is only a cache"
            )
        if found.shape != buffer.pulled.shape:
            raise Refusal(
                f"buffer {slot.name} has changed its shape from {list(buffer.pulled.shape)} to "
                f"{list(found.shape)}; run one forward pass before shoal.join, or register it "
                "with persistent=False if it is only a cache"
            )
        if found.dtype != buffer.memory.dtype:
            if not (found.is_floating_point() and buffer.memory.is_floating_point()):
                raise Refusal(
                    f"buffer {slot.name} has changed its type from {buffer.memory.dtype} to "
                    f"{found.dtype}; give it that type before shoal.join"
                )
            slot.tensor = found.detach().clone()
            buffer.memory = slot.tensor.data
        return found.detach()

    def read_changed(self) -> Values:
        """Returns the buffers that a micro-batch has changed. `reset` overwrites the values."""
        present = {index: self._read(buffer) for index, buffer in self._buffers.items()}
        trained = {i: new for i, new in present.items() if not self._buffers[i].slot.frozen}
        unchanged = self._select(trained, self._is_unchanged)
        return {index: new for index, new in trained.items() if index not in unchanged}

    def _is_unchanged(self, buffer: _Buffer, new: torch.Tensor) -> torch.Tensor:
        if self._staged:
            return (new == buffer.start).all()
        return torch.tensor(torch.equal(new, buffer.start))  # This is faster, but awaits a GPU.

    def check(self, changed: Values) -> None:
        for index in sorted(self._select(changed, _needs_check)):
            _check_change(self._buffers[index], changed[index])

    def _select(
        self, values: Values, test: Callable[[_Buffer, torch.Tensor], torch.Tensor]
    ) -> set[int]:
        """Awaits a GPU once. Batch norm's buffers are never selected, which often spares that."""
        others = [index for index in values if not self._buffers[index].is_batch_norm]
        return true_keys({index: test(self._buffers[index], values[index]) for index in others})

    def count_changes_for_trial(self, changed: Values) -> bool:
        """A trial is due if a buffer of unclear kind has changed for the 1st, 2nd, 4th... time."""
        due = False
        for index in changed:
            buffer = self._buffers[index]
            if buffer.kind is Kind.UNCLEAR:
                buffer.changes_seen += 1
                due |= buffer.changes_seen.bit_count() == 1
        return due

    def uncount_changes(self, changed: Values) -> None:
        """Undoes `count_changes_for_trial`, so that a trial that was cut short is due again."""
        for index in changed:
            if self._buffers[index].kind is Kind.UNCLEAR:
                self._buffers[index].changes_seen -= 1

    def learn_kinds(
        self, changed: Values, run_neighbour: Callable[[], Generator[Batch, None, object]]
    ) -> Generator[Batch, None, None]:
        """Makes a trial. `run_neighbour` yields another micro-batch, whose gradient is dropped."""
        tried = [index for index in changed if not self._buffers[index].needs_no_trial]

        def run_from(others: Values) -> Generator[Batch, None, Values]:
            self.reset(others)
            yield from run_neighbour()
            return {index: self._read(self._buffers[index]).clone() for index in tried}

        starts = {
            index: moved_start(self._buffers[index].start, changed[index])
            for index in tried
            if self._buffers[index].kind is Kind.UNCLEAR
        }
        second = yield from run_from({})
        chained = yield from run_from(starts)
        for index, start in starts.items():
            buffer = self._buffers[index]
            trial = Trial(buffer.start, changed[index], second[index], start, chained[index])
            buffer.kind = trial.kind()
            if buffer.kind is Kind.ORDERED:
                raise _refuse_ordered(buffer.slot.name)

        totals = {i: changed[i] for i in tried if self._buffers[i].kind is Kind.TOTAL}
        averages = [index for index in tried if self._buffers[index].kind is Kind.AVERAGE]
        if totals and averages:
            after_totals = yield from run_from(totals)
            for index in averages:
                self._check_independent(index, second[index], after_totals[index], totals)

    def _check_independent(
        self, index: int, plain: torch.Tensor, after_totals: torch.Tensor, totals: Values
    ) -> None:
        """An average moves once a step, so one that divides by a total would lag behind it."""
        buffer = self._buffers[index]
        allowed = 1e-3 * float((plain - buffer.start).nan_to_num(0, 0, 0).abs().max())
        if torch.allclose(after_totals, plain, rtol=1e-6, atol=allowed, equal_nan=True):
            return
        names = [self._buffers[total].slot.name for total in totals]
        raise Refusal(
            f"buffer {buffer.slot.name} is computed from the total in {', '.join(names)}, and a "
            "step's micro-batches do not see what the others add to that. For PyTorch's result, "
            f"keep only totals in buffers and divide where they are used, or {_ONE_BATCH}. To "
            f"take the mean of all changes, give shoal.join buffers={dict.fromkeys(names, 'mean')}"
        )

    def changes(
        self, changed: Values, share: float, staleness: int
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Yields what a micro-batch with `share` of its step's samples adds to the buffers.

        Each item has the indices of some buffers, and their changes one after the other.
        """
        groups = collections.defaultdict(list)
        for index, values in changed.items():
            buffer = self._buffers[index]
            weight = share
            if buffer.kind is Kind.TOTAL:
                weight = 1
            elif values.is_floating_point() and buffer.kind is not Kind.STEP_COUNTER:
                # Several stale steps make the same move towards an average, and would overshoot.
                weight = share / (1 + staleness)
            own_group = index if values.numel() > _MAX_JOINED else None
            groups[weight, values.dtype, buffer.start.dtype, own_group].append(index)
        for (weight, *_), indices in groups.items():
            new = _joined([changed[index] for index in indices])
            old = _joined([self._buffers[index].start for index in indices])
            # Masks hold infinities, which have no difference.
            yield indices, torch.where(_same(new, old), 0, (new - old) * weight)
