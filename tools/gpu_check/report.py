"""The report of a run: the machine, a section for each part, and a summary."""

import collections
import textwrap

from machine import Machine
from results import NOT_RUN, STATUSES, Result

EMULATED = (
    "The GPUs are emulated: nothing here ran on a GPU, and no timing is given. "
    "Results that depend on them say so."
)


class Report:
    def __init__(self, machine: Machine, parts: list[str]) -> None:
        self._machine = machine
        self._sections = {part: self._lines(part, []) for part in parts}
        self._results = {part: [Result(NOT_RUN, "all")] for part in parts}

    def _lines(self, part: str, results: list[Result], note: str = "") -> str:
        lines = [f"== {part}{note}"]
        for result in results or [Result(NOT_RUN, "all", "the run did not get this far")]:
            lines.append(f"{result.status:<12}{result.name}")
            if result.detail:
                lines.append(textwrap.indent(result.detail, " " * 14, lambda _: True))
        return "\n".join(lines) + "\n"

    def set(self, part: str, results: list[Result], seconds: float, on_gpu: bool) -> str:
        """Returns the part's section. `seconds` is 0 for a part that was not started."""
        note = f" ({seconds:.0f} s)" if seconds and not self._machine.emulated else ""
        if self._machine.emulated and on_gpu:
            results = [Result(r.status, f"{r.name} (emulated)", r.detail) for r in results]
        self._results[part] = results
        self._sections[part] = self._lines(part, results, note)
        return self._sections[part]

    def counts(self) -> collections.Counter[str]:
        return collections.Counter(r.status for part in self._results.values() for r in part)

    def heading(self) -> str:
        warning = [EMULATED] if self._machine.emulated else []
        return "\n".join(["Shoal's GPU check", *warning, *self._machine.description]) + "\n"

    def summary(self) -> str:
        counts = self.counts()
        text = ", ".join(f"{counts[status]} {status.lower()}" for status in STATUSES)
        if self._machine.emulated:
            text += ". The GPUs are emulated"
        elif not self._machine.gpus:
            text += ". Nothing ran on a GPU"
        return f"Summary: {text}.\n"

    def __str__(self) -> str:
        return "\n".join([self.heading(), *self._sections.values(), self.summary()])
