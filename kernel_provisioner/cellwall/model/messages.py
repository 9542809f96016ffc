"""Jupyter messages as clients send them, and the headers of those that Cellwall makes."""

import itertools
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_size
from cellwall_guest.protocol.frames import Lane

LONGEST_CELL = 16 << 20
# As the target of a comm_info_request. A page with our extension sends the first, and its server the second.
GREETING, FAREWELL = "cellwall.frames.v1", "cellwall.farewell.v1"
# Likewise, with `cell_id` and `code`: a page is about to have its server run that cell.
ANNOUNCEMENT = "cellwall.cell.v1"
# Likewise, with `tags` by cell id: the cells that follow are to be reused if they can be.
REUSE_REQUEST = "cellwall.reuse.v1"
CELL_TAGS = "cellwall_tags"  # In the metadata of a cell.
DEBUG_INFO = {"type": "request", "seq": 0, "command": "debugInfo"}


def too_long(size: int) -> SandboxError:
    return SandboxError(
        ErrorCode.INVALID_ARGUMENT,
        f"Nothing was run: this request has {format_size(size)} of text, and a cell may have "
        f"{format_size(LONGEST_CELL)}. Put large data in a file. Variables are kept.",
    )


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


@dataclass(frozen=True)
class ClientMessage:
    lane: Lane
    identities: list[bytes]
    header: dict[str, Any]
    metadata: dict[str, Any]
    content: dict[str, Any]
    buffers: list[bytes]
    refusal: SandboxError | None = None  # For one whose content was not read.

    @property
    def id(self) -> str:
        return str(self.header["msg_id"])

    @property
    def type(self) -> str:
        return str(self.header["msg_type"])

    @property
    def reply_type(self) -> str:
        return self.type.removesuffix("_request") + "_reply"


class Headers:
    """Clones of a template share ipykernel's ids, so every message gets a header from here."""

    def __init__(self) -> None:
        self._session = str(uuid.uuid4())
        self._numbers = itertools.count()

    def new(self, msg_type: str) -> dict[str, Any]:
        return {
            "msg_id": f"{self._session}_{next(self._numbers)}",
            "msg_type": msg_type,
            "username": "sandbox",
            "session": self._session,
            "date": timestamp(),
            "version": "5.4",
        }
