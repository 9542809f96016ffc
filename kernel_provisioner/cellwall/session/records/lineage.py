"""Which cells made the interpreter's present state. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_MAX_CELLS = 5000
_MAX_ID = 100


@dataclass(frozen=True)
class CellRun:
    """One run of one cell."""

    count: int
    cell_id: str | None  # The notebook's id for the cell, if the client sent one.
    request: str  # The message id.
    code: str | None = None  # None if it gave the interpreter no code.

    @property
    def first_line(self) -> str:
        return (self.code or "").lstrip()[:100].partition("\n")[0]


@dataclass(frozen=True)
class Lineage:
    count: int = 0  # Of the last cell that ran code.
    cell_id: str | None = None
    first_line: str = ""
    cells: Mapping[str, int] = field(default_factory=dict)  # By notebook cell id, the count of its last run.
    # By cell id, the message id of that run. Counts begin again at a restart, so they cannot tell runs apart.
    requests: Mapping[str, str] = field(default_factory=dict)

    def shared_with(self, other: "Lineage") -> list[str]:
        """The ids of the cells whose last run is the same in both."""
        return [cell for cell, request in self.requests.items() if other.requests.get(cell) == request]

    def after(self, run: CellRun) -> "Lineage":
        cells, requests = self.cells, self.requests
        if run.cell_id is not None:
            cells, requests = dict(cells), dict(requests)
            cells.pop(run.cell_id, None)  # So that the cells stay in the order of their last runs.
            cells[run.cell_id] = run.count
            requests[run.cell_id] = run.request[:_MAX_ID]
            if len(cells) > _MAX_CELLS:
                del cells[oldest := next(iter(cells))]
                requests.pop(oldest, None)
        if run.code is None:
            return Lineage(self.count, self.cell_id, self.first_line, cells, requests)
        return Lineage(run.count, run.cell_id, run.first_line, cells, requests)
