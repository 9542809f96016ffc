"""What an undo counts and where it leads: actions, and the states between them. No I/O."""

import time
from dataclasses import dataclass, field, replace
from typing import Any, Self

from cellwall.model.messages import ClientMessage
from cellwall.session.records.lineage import CellRun, Lineage
from cellwall.store.checkpoints.manifests import CheckpointManifest, new_id
from cellwall.workspace.inbound.opened import Versions

_SHOWN_OF_A_LINE = 60


@dataclass(frozen=True)
class Recording:
    """All that is needed to run a quick cell again, and to see whether it does the same."""

    message: ClientMessage  # With the code that the interpreter was sent.
    seconds: float
    output: int  # Its `Fingerprint`.
    inputs: Versions  # Of the files that it read.
    ended: float = field(default_factory=time.time)


@dataclass(eq=False)
class Action:
    """A cell, or what counts as one for an undo: a program's command or file call, a restore, a loss."""

    line: str
    count: int | None = None  # None unless it is a cell.
    cell_id: str | None = None
    id: str = field(default_factory=new_id)
    recording: Recording | None = None  # None until it has ended, and for good if it must not be run again.
    runs: list[CellRun] = field(default_factory=list)  # Its own, then those of cells that had only magics.
    exported: list[str] = field(default_factory=list)  # Host files that it wrote, which an undo leaves.
    sent_to: list[str] = field(default_factory=list)  # Destinations behind the gate.

    @classmethod
    def of(cls, run: CellRun) -> Self:
        return cls(run.first_line, run.count, run.cell_id, runs=[replace(run, code=run.first_line)])

    @property
    def name(self) -> str:
        return self.line if self.count is None else f"cell [{self.count}]"

    def __str__(self) -> str:
        if self.count is None:
            return self.name
        # The notebook shows another number once the cell has been run again, so the number alone says little.
        line = "".join(each if each.isprintable() else " " for each in self.line).strip()
        shown = line if len(line) <= _SHOWN_OF_A_LINE else f"{line[:_SHOWN_OF_A_LINE]}…"
        return f"{self.name} (`{shown}`)" if shown else self.name


@dataclass(eq=False)
class Step:
    id: str
    trail: tuple[Action, ...]
    created: float = field(default_factory=time.time)
    manifest: CheckpointManifest | None = None  # None while it is being packed, and if it has no snapshot.
    # A blank step is a new interpreter. The template holds that, so only its ledger is kept.
    blank: dict[str, Any] | None = None
    # A derived step is stored nowhere. It is reached by restoring `base` and running `reruns` again.
    base: "Step | None" = None
    reruns: tuple[Action, ...] = ()
    lineage: Lineage | None = None  # For an earlier run's record, whose own names that run's requests.

    @property
    def stored(self) -> "Step":
        return self.base or self
