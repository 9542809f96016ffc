"""Answers a guest that lacks a variable, a path or a tool: a line of JSON each way. It is hostile."""

import asyncio
import json
import socket
from contextlib import suppress
from functools import partial

from cellwall.model.errors import SandboxError
from cellwall.model.grants import is_within
from cellwall.model.tasks import Tasks
from cellwall.sandbox.connections import Connections
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_json import parse_object
from cellwall.session.core.session import Session
from cellwall.session.grants.waiting import Waiting
from cellwall.session.outside.tools import Tools
from cellwall.session.outside.variables import Variables
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.sought import OTHER_PLATFORMS
from cellwall_guest.protocol import outside
from cellwall_guest.protocol.splices import Splice

_MOST_AT_ONCE = 32
_LONGEST_QUESTION = 16384
_PATIENCE = 30
_MOST_QUESTIONS = 10_000
_MOST_FOR_A_PATH = 3  # The project, and then where a link in it leads.


class AskDesk:
    def __init__(
        self, session: Session, workspace: Workspace, waiting: Waiting, variables: Variables, tools: Tools
    ) -> None:
        self._session = session
        self._workspace = workspace
        self._waiting = waiting
        self._variables = variables
        self._tools = tools
        self._tasks = Tasks(session.tasks)
        self._questions: set[tuple[str, str]] = set()

    def take_questions(self) -> set[tuple[str, str]] | None:
        """Those since the last call, while a run is recorded. None if there were too many to keep."""
        questions, self._questions = self._questions, set()
        return questions if len(questions) < _MOST_QUESTIONS else None

    def adopt(self, guest: Guest, is_new: bool) -> None:
        guest.link.connections.services[outside.ASKS] = partial(self._open, guest)

    def _open(self, guest: Guest, connections: Connections, splice: Splice, rest: str) -> bool:
        if self._tasks.count >= _MOST_AT_ONCE:
            return False
        ours, theirs = socket.socketpair()
        connections.join(splice, theirs)
        return self._tasks.start(self._serve(guest, ours))

    async def _serve(self, guest: Guest, sock: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=sock, limit=_LONGEST_QUESTION)
        try:
            with suppress(OSError, ValueError, SandboxError):
                asked = parse_object(await asyncio.wait_for(reader.readline(), _PATIENCE))
                what, name = asked.get("what"), str(asked.get("name"))
                if self._workspace.recorded.trace.is_on and len(self._questions) < _MOST_QUESTIONS:
                    self._questions.add((str(what)[:20], name))
                if what == "variable":
                    value: object = await self._variables.value_of(guest, name)
                elif what == "tool":
                    value = await self._tools.ask_for(guest, name)
                else:
                    value = await self._show(guest, name, is_listed=what == "listing") or None
                writer.write(json.dumps({"value": value}).encode() + b"\n")
        finally:
            writer.close()

    async def _show(self, guest: Guest, name: str, *, is_listed: bool) -> bool:
        """Gives whether the guest has been shown more."""
        if any(is_within(name, each) for each in OTHER_PLATFORMS):
            return False
        has_more = False
        for _ in range(_MOST_FOR_A_PATH):
            wish = await asyncio.to_thread(self._workspace.wish_for, name, is_listed=is_listed)
            if wish is None or not await self._waiting.wanted(wish):
                break
            has_more = True
        # It may also have been granted by name while this cell ran.
        if has_more := has_more or self._workspace.has_unshown_grants:
            await self._session.bring_inputs(guest)
        return has_more
