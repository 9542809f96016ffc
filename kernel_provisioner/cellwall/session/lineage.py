"""Which cells made the interpreter's present state. No I/O."""

from dataclasses import dataclass, field

_MAX_CELLS = 5000
_MAX_ID = 100


@dataclass
class Lineage:
    count: int = 0  # Of the last cell that ran code.
    cell_id: str | None = None
    first_line: str = ""
    cells: dict[str, int] = field(default_factory=dict)  # By notebook cell id, the count of its last run.
    # By cell id, the message id of that run. Counts begin again at a restart, so they cannot tell runs apart.
    requests: dict[str, str] = field(default_factory=dict)

    def ran(self, count: int, cell_id: str | None, code: str | None, request: str) -> None:
        """`code` is None for a cell of nothing but magics."""
        if code is not None:
            self.count, self.cell_id = count, cell_id
            self.first_line = code.lstrip()[:100].partition("\n")[0]
        if cell_id is not None:
            self.cells.pop(cell_id, None)
            self.cells[cell_id] = count
            self.requests[cell_id] = request[:_MAX_ID]
            if len(self.cells) > _MAX_CELLS:
                del self.cells[oldest := next(iter(self.cells))]
                self.requests.pop(oldest, None)
