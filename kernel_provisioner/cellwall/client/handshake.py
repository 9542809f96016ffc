"""The starting side of a supervisor's channel: give it settings, claim it, and hear whether it started."""

import asyncio
import json
import socket
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.order import API, Order
from cellwall.model.progress import log
from cellwall.model.settings import Settings


class Channel:
    """Start `command` with `theirs` inherited, then call `send_settings`, then `claim`."""

    def __init__(self) -> None:
        self._ours, self.theirs = socket.socketpair()
        self._received = b""
        self.command = [
            sys.executable,
            "-P",
            "-m",
            "cellwall.supervisor",
            "--channel",
            str(self.theirs.fileno()),
        ]

    def send_settings(
        self, settings: Settings, checkpoint: str | None = None, *, is_kernel: bool = True
    ) -> None:
        """The supervisor now starts its sandbox: from the template, or once claimed from `checkpoint`."""
        self.theirs.close()
        self._send(settings.to_json() | {"api": API, "checkpoint": checkpoint, "is_kernel": is_kernel})

    def _send(self, line: dict[str, Any]) -> None:
        with suppress(ConnectionError):
            self._ours.sendall(json.dumps(line).encode() + b"\n")

    async def claim(self, order: Order) -> Path:
        """Gives the supervisor's folder once it is ready, or raises why it failed."""
        self._send(asdict(order))
        while "say" in (answer := await self._answer()):
            log(answer["say"])
        if not answer:
            raise SandboxError(
                ErrorCode.BACKEND_UNAVAILABLE, "Cellwall's supervisor ended as it started; see the log."
            )
        if "error" in answer:
            raise SandboxError.from_json(answer["error"])
        return Path(answer["ready"])

    async def made_way(self) -> bool:
        """Waits until the supervisor ends, or has left its ports and files to the next one for a restart."""
        return "made_way" in await self._answer()

    async def _answer(self) -> dict[str, Any]:
        """Empty if the supervisor has ended."""
        self._ours.setblocking(False)
        loop = asyncio.get_running_loop()
        with suppress(ConnectionError):
            while b"\n" not in self._received and (data := await loop.sock_recv(self._ours, 1 << 16)):
                self._received += data
        line, is_whole, self._received = self._received.partition(b"\n")
        return dict(json.loads(line)) if is_whole else {}

    def close(self) -> None:
        """An unclaimed supervisor ends when its channel does."""
        self.theirs.close()
        self._ours.close()
