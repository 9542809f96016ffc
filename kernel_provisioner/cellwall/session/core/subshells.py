"""Subshell ids, which belong to the supervisor.

JupyterLab makes a subshell whenever a page loads, which must not wake the kernel, and a client's ids
must outlive a restore. So the guest gets a subshell only when a request needs it.
"""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_json import printable
from cellwall_guest.protocol.frames import Lane

UNSUPPORTED = "This kernel has no subshells: they need ipykernel 7 in the sandbox's environment."


def has_subshells(kernel_info: Mapping[str, Any]) -> bool:
    return "kernel subshells" in kernel_info["supported_features"]


class Subshells:
    def __init__(self) -> None:
        self.ids: list[str] = []
        self.in_guest: dict[str, str] = {}  # By a client's id, the guest's id for the same subshell.

    def save(self) -> dict[str, str]:
        return dict(self.in_guest)

    def load(self, saved: Mapping[str, str]) -> None:
        """Follow the guest to a checkpoint, or with `{}` to a new interpreter."""
        self.in_guest = dict(saved)

    def create(self) -> str:
        self.ids.append(str(uuid.uuid4()))
        return self.ids[-1]

    def delete(self, subshell: str) -> None:
        """The guest's own subshell lives on until `prune`."""
        self.ids.remove(subshell)

    async def resolve(self, guest: Guest, subshell: str | None) -> str | None:
        """The guest's id for a client's subshell."""
        if subshell is not None and subshell not in self.in_guest:
            try:
                reply = await guest.ask(Lane.CONTROL, "create_subshell_request", {})
            except TimeoutError:
                raise SandboxError(
                    ErrorCode.SANDBOX_DIED, "The kernel is too busy to make a subshell."
                ) from None
            if reply.get("status") == "error":
                # The client's subshell has outlived a restore to a checkpoint with an older ipykernel.
                raise SandboxError(ErrorCode.INVALID_ARGUMENT, UNSUPPORTED)
            self.in_guest[subshell] = printable(reply.get("subshell_id"))
        return self.in_guest.get(subshell or "")

    async def prune(self, guest: Guest) -> None:
        """End the guest's subshells that clients have deleted."""
        for subshell in self.in_guest.keys() - set(self.ids):
            with suppress(TimeoutError, SandboxError, KeyError):
                await guest.ask(
                    Lane.CONTROL, "delete_subshell_request", {"subshell_id": self.in_guest.pop(subshell)}
                )
