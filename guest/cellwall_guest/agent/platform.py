"""What differs, inside the sandbox, between gVisor and a microVM."""

from typing import Protocol


class WriteWatch(Protocol):
    """Notices writes to the layer, and sees to it that a file's times show those through a memory map."""

    # A descriptor that is readable after any write, for the kernel to look at. None if there is no such.
    events: int | None

    def begin_scan(self) -> None:
        """All that has happened so far is about to be reported."""

    def has_news(self) -> bool:
        """Whether anything may have changed since `begin_scan`, by the events taken so far."""

    def watch(self, folder: str) -> None:
        """Called for each folder of the layer, before it is scanned."""

    def watch_scratch(self, path: str) -> None:
        """Also take a new file in this folder of the agent's for news."""

    def take_events(self) -> None:
        """Called before each scan, and after the agent has written a file."""

    def check_mapped(self) -> None:
        """Called before each scan."""


class Platform(Protocol):
    window: int
    writes: WriteWatch
    stream_in: int
    stream_out: int
    kernel_channel: int | None  # A socket to the host for the kernel alone, if the backend gives one.

    def become_user(self) -> None:
        """Run in the kernel's process before exec: become the unprivileged user, inside the view."""

    def hide_agent(self) -> None:
        """Called once the kernel's process exists."""

    def mount_disk(self, size: int) -> None: ...

    def memory_share(self) -> float | None:
        """How much of the memory is in use. None where the host can tell."""

    def forget_names(self, overlay: str) -> None:
        """Drop what is cached of an overlay's names: a layer has changed beneath it."""

    def connect(self) -> None:
        """Wait until `stream_in` and `stream_out` lead to the host. Raises EOFError if they never will."""

    def pause(self) -> None:
        """A snapshot may follow."""

    def resume(self) -> None: ...
