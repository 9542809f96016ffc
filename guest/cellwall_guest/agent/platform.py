"""What differs, inside the sandbox, between gVisor and a microVM."""

from typing import Protocol


class WriteWatch(Protocol):
    """Sees to it that a file's times show writes through a memory map."""

    def watch(self, folder: str) -> None:
        """Called for each new folder of the layer."""

    def take_events(self) -> None:
        """Called before each scan, and after the agent has written a file."""

    def check_mapped(self) -> None:
        """Called before each scan."""


class Platform(Protocol):
    window: int
    writes: WriteWatch

    def become_user(self) -> None:
        """Run in the kernel's process before exec: become the unprivileged user, inside the view."""

    def hide_agent(self) -> None:
        """Called once the kernel's process exists."""

    def mount_disk(self, size: int) -> None: ...

    def forget_names(self) -> None:
        """Drop what is cached of the workspace's names: a layer has changed beneath the overlay."""

    def connect(self) -> None:
        """Wait until descriptors 0 and 1 are a stream to the host. Raises EOFError if none will come."""

    def pause(self) -> None:
        """A snapshot may follow."""

    def resume(self) -> None: ...
