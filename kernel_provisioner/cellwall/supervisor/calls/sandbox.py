"""The calls that run a cell, or concern the sandbox as a whole."""

from collections.abc import Callable, Mapping
from typing import Any

from cellwall.model import control_calls as api
from cellwall.model.messages import CELL_TAGS, ClientMessage, Headers
from cellwall.model.settings import Settings
from cellwall.session.core import events
from cellwall.session.core.clients import Clients
from cellwall.session.parts import SessionParts
from cellwall.supervisor.calls.caller import Caller, duration, time_limit
from cellwall.supervisor.calls.turns import Turns
from cellwall.workspace.claim import Claim
from cellwall_guest.protocol.frames import Lane

_MAX_WATCH_BACKLOG = 8 << 20
_AGENT = "cellwall-agent"  # Other clients know an agent's cell by this name in its header.


class SandboxCalls:
    def __init__(
        self,
        parts: SessionParts,
        turns: Turns,
        clients: Clients,
        claim: Claim,
        settings: Settings,
        stop: Callable[[], None],
    ) -> None:
        self.keeps_on_shutdown = False
        self._session = parts.session
        self._step_taker = parts.step_taker
        self._cells = parts.cells
        self._activity = parts.activity
        self._description = parts.description
        self._feed = parts.feed
        self._workspace = parts.workspace
        self._commands = parts.commands
        self._lifetime = parts.lifetime
        self._display = parts.display
        self._changes = parts.changes
        self._turns = turns
        self._clients = clients
        self._claim = claim
        self._settings = settings
        self._stop = stop
        self._headers = Headers()

    async def info(self, asked: api.Info, caller: Caller) -> dict[str, Any]:
        if not (workspace := self._workspace).turn.locked():
            async with workspace.turn:
                await workspace.follow()
            if not self._activity.is_busy:
                await self._changes.recount()
        return self._description.info() | {
            "changes": self._changes.count,
            "has_own_changes": workspace.has_own_set,
            "ends_in": self._lifetime.left(),
            "notice": self._display.for_the_person,
        }

    async def watch(self, asked: api.Watch, caller: Caller) -> None:
        def forward(event: dict[str, Any]) -> None:
            if caller.backlog() > _MAX_WATCH_BACKLOG:
                caller.writer.transport.abort()
            caller.send({"item": event})

        with self._feed.watched_by(forward):
            caller.send({"item": {"event": "watching", "sandbox": self._claim.id}})
            await caller.hung_up

    async def execute(self, asked: api.Execute, caller: Caller) -> dict[str, Any]:
        content = {"code": asked.code, "silent": False, "store_history": True, "allow_stdin": False}
        header = self._headers.new("execute_request") | {"username": _AGENT}
        message = ClientMessage(
            Lane.SHELL, [], header, {CELL_TAGS: asked.tags} if asked.tags else {}, content, []
        )
        cell = self._cells.new(message, self._turns.cell_timeout(asked.timeout))

        def forward(msg_type: str, content: Mapping[str, Any]) -> None:
            if msg_type != "status":
                caller.send({"item": {"type": msg_type, "content": content}})

        async with self._turns.turn(caller, cell):
            await self._step_taker.before_call(
                is_watched=self._claim.is_kernel and bool(self._claim.notebook)
            )
            with self._clients.tapped(message.id, forward, caller.backlog):
                reply = await self._cells.run(cell)
            if caller.hung_up.done() and cell.error is not None and cell.error.state_lost:
                # Nobody has heard of this loss, so the next cell must tell of it.
                self._session.send(events.LossUnheard(cell.error))
        return {"reply": reply, "cellwall": cell.summary()}

    async def transcripts(self, asked: api.Transcripts, caller: Caller) -> Mapping[str, Any]:
        return self._display.transcripts.after(asked.after)

    async def interrupt(self, asked: api.Interrupt, caller: Caller) -> None:
        self._cells.interrupt()
        self._commands.interrupt()

    async def set_idle_timeout(self, asked: api.SetIdleTimeout, caller: Caller) -> None:
        self._activity.set_timeout(time_limit(self._settings, "idle_timeout", asked.timeout))
        self._feed.emit("settings", idle_timeout=self._activity.timeout)

    async def set_timeout(self, asked: api.SetTimeout, caller: Caller) -> None:
        self._session.refuse_if_stopped()
        self._lifetime.end_in(seconds := duration("timeout", asked.timeout))
        self._feed.emit("lifetime", ends_in=seconds)

    async def follow_moves(self, asked: api.FollowMoves, caller: Caller) -> None:
        async with self._workspace.turn:
            await self._workspace.follow(surely=True)

    async def keep_on_shutdown(self, asked: api.KeepOnShutdown, caller: Caller) -> None:
        self.keeps_on_shutdown = True

    async def stop(self, asked: api.Stop, caller: Caller) -> None:
        self._stop()
