"""What is stored of one cell, and the reading and writing of it."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cellwall.sandbox.guest_json import GuestMessage
from cellwall.store.disk import read_record, write_record
from cellwall.store.notebooks.cell_records import FORMAT

_BODY = "cell.json"


@dataclass(frozen=True)
class RecordedCell:
    count: int
    ran: float
    seconds: float
    outputs: list[list[str]]  # As the guest sent them, so that they are filtered for whoever gets them.
    reply: dict[str, Any]
    for_the_guest: dict[str, Any]
    fingerprint: int
    files: dict[str, Any]  # For `RecordedFiles`.
    untracked: list[str | None]  # This and the next are for `Circumstances`.
    answers: list[tuple[str, str, bool]]

    @staticmethod
    def stored_form(outputs: Iterable[GuestMessage]) -> list[list[str]]:
        return [
            [
                each.type,
                *(base64.b64encode(part).decode() for part in (each.metadata, each.content, *each.buffers)),
            ]
            for each in outputs
        ]

    def shown(self) -> Iterator[GuestMessage]:
        for msg_type, *parts in self.outputs:
            metadata, content, *buffers = map(base64.b64decode, parts)
            yield GuestMessage(msg_type, {}, metadata, content, buffers)

    @property
    def size(self) -> int:
        return len(json.dumps(vars(self)))

    def write(self, folder: Path) -> None:
        write_record(folder / _BODY, FORMAT, vars(self), durable=False)

    @classmethod
    def read(cls, source: Path | Mapping[str, Any]) -> Self:
        """Raises OSError, ValueError or TypeError."""
        return cls(**read_record(source / _BODY, FORMAT) if isinstance(source, Path) else source)
