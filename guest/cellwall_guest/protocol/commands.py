"""The calls for shell commands, and how a long output is kept. Both ends use these. No I/O.

A command is named by its process id, and by a tag of the host's. An id comes round again after a restore,
so the tag tells a command from a later one. An empty tag matches any.
"""

from dataclasses import dataclass

from cellwall_guest.protocol.calls import Call
from cellwall_guest.protocol.frames import Lane

KEPT = 1 << 20  # Of each stream: half from its start, and half from its end.
MOST_RUNNING = 100
MOST_INPUT = 128 << 20  # That a command has not read yet.
MOST_TEXT = 8 << 20


class Ends:
    """The head and the tail of a stream."""

    def __init__(self, most: int = KEPT) -> None:
        self.head, self.tail, self.total = bytearray(), bytearray(), 0
        self._half = most // 2

    def add(self, data: bytes, skipped: int = 0) -> None:
        """`skipped` bytes came before these, and are lost."""
        if skipped:
            self.tail.clear()
            self.total += skipped
        room = self._half - self.total if self.total == len(self.head) else 0
        self.head += data[:room]
        self.tail += data[room:]
        del self.tail[: -self._half]
        self.total += len(data)

    @property
    def lost(self) -> int:
        return self.total - len(self.head) - len(self.tail)

    def after(self, offset: int) -> tuple[int, bytes]:
        """The next bytes that are kept, and where they begin."""
        if offset < len(self.head):
            return offset, bytes(self.head[offset:])
        start = min(self.total, max(offset, self.total - len(self.tail)))
        return start, bytes(self.tail[len(self.tail) - (self.total - start) :])


@dataclass(frozen=True)
class StartCommand(Call[int], name="command.start", lane=Lane.FILES):
    """Gives the process id. `data` is the text for bash."""

    tag: str
    cwd: str
    env: dict[str, str]
    processes: int
    open_files: int
    has_input: bool
    has_owner: bool  # Its output then waits for the owner to read it, so that the owner misses none.
    seconds: float | None  # After which it is killed.
    data: bytes
    user: str | None = None
    terminal: tuple[int, int] | None = None  # Its rows and columns. All output then comes as stdout.


@dataclass(frozen=True)
class Progress:
    pieces: list[tuple[int, str]]  # Of stdout and of stderr: where it begins, and the bytes in base64.
    exit_code: int | None  # Given with the last of the output.
    timed_out: bool


@dataclass(frozen=True)
class ReadCommand(Call[Progress], name="command.read", lane=Lane.FILES):
    """Answered when there is news. The answer may be empty."""

    pid: int
    tag: str
    offsets: list[int]
    is_owner: bool
    only_at_end: bool


@dataclass(frozen=True)
class FeedCommand(Call[None], name="command.feed", lane=Lane.FILES):
    pid: int
    tag: str
    close: bool
    data: bytes


@dataclass(frozen=True)
class ResizeTerminal(Call[None], name="command.resize", lane=Lane.FILES):
    pid: int
    tag: str
    size: tuple[int, int]


@dataclass(frozen=True)
class KillCommand(Call[bool], name="command.kill", lane=Lane.FILES):
    """Gives whether it was running."""

    pid: int
    tag: str


@dataclass(frozen=True)
class Listed:
    pid: int
    tag: str
    command: str  # Its beginning.
    cwd: str
    exit_code: int | None


@dataclass(frozen=True)
class ListCommands(Call[list[Listed]], name="command.list", lane=Lane.FILES):
    """Those that run, and those that ended last."""


CALLS = (StartCommand, ReadCommand, FeedCommand, ResizeTerminal, KillCommand, ListCommands)
