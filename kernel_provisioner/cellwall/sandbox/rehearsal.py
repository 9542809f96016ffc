"""Tries each kind of request, and each of `tools`, on a kernel that is to become a template.

ipykernel gives no reply to a request that it does not route or whose handler raises. If a release changes
how handlers are found or called, it is better met here than by a caller that waits for ever.
"""

import asyncio
import os
from collections.abc import Mapping
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.tasks import beside
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_json import printable
from cellwall.sealing.installer import install_command
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.frames import Lane
from cellwall_guest.protocol.sealed import KNOWN_TO_WORK

_TRIAL_PATIENCE = 120
_REQUESTS: list[tuple[Lane, str, dict[str, Any]]] = [
    # A first cell also imports modules that every later one needs.
    (Lane.SHELL, "execute_request", {"code": "pass", "silent": True}),
    (Lane.CONTROL, "cellwall_refresh_request", {"known_comms": []}),
]


async def rehearse(guest: Guest, python: str) -> None:
    # The first greeting came before the kernel was up, so it could not offer the kernel's own channel.
    await guest.pause()
    await guest.resume()
    for lane, msg_type, content in _REQUESTS:
        reply = await _reply_if_any(guest, lane, msg_type, content)
        if reply is None or reply.get("status", "ok") != "ok":
            outcome = "no reply" if reply is None else f"an error ({printable(reply.get('evalue'))})"
            raise SandboxError(
                ErrorCode.BACKEND_UNAVAILABLE,
                f"Cellwall cannot use this environment's ipykernel: {msg_type} got {outcome}. "
                f"Upgrade Cellwall, or run: {install_command(python)} '{KNOWN_TO_WORK['ipykernel']}'",
            )


async def try_tools(guest: Guest, tools: list[str]) -> None:
    for name in tools:
        path = f"{paths.PROGRAM}/bin/{os.path.basename(name)}"
        trial = f"__import__('cellwall_guest.kernel.tools').kernel.tools.why_unusable({path!r})"
        request = {"code": "", "silent": True, "user_expressions": {"why": trial}}
        reply = await guest.ask(Lane.SHELL, "execute_request", request, _TRIAL_PATIENCE)
        why = reply.get("user_expressions", {}).get("why", {}).get("data", {}).get("text/plain")
        if why != "''":
            message = f"tools: {name!r} does not work in the sandbox: {printable(why)}."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)


async def _reply_if_any(
    guest: Guest, lane: Lane, msg_type: str, content: Mapping[str, Any]
) -> dict[str, Any] | None:
    """A channel is served in order, so a reply to the next request shows that this one will get none."""
    async with beside(guest.ask(lane, msg_type, content)) as asked:
        await asyncio.sleep(0)  # So that it is sent first.
        await guest.ask(lane, "kernel_info_request", {})
        return asked.result() if asked.done() else None
