"""The host's own question to a person, through Jupyter's input prompt. The guest never sees the answer."""

import asyncio

from cellwall.model.messages import ClientMessage
from cellwall.session.core.cell import Cell, Interrupted
from cellwall.session.core.clients import Clients
from cellwall.session.core.relay import Relay

_TICK = 0.1


class Prompt:
    def __init__(self, clients: Clients, relay: Relay) -> None:
        self._clients = clients
        self._relay = relay
        self._waiting: tuple[ClientMessage, asyncio.Future[str | None]] | None = None
        self._lock = asyncio.Lock()

    async def ask(self, cell: Cell, question: str) -> str | None:
        """None if what came may have been meant for a question of the guest's. Raises Interrupted."""
        async with self._lock:
            answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
            self._waiting = cell.message, answer
            try:
                self._clients.ask_for_input(cell.message, {"prompt": question, "password": False})
                while not (await asyncio.wait([answer], timeout=_TICK))[0]:
                    if cell.request.interrupted or cell.must_stop.done():
                        raise Interrupted
                return answer.result()
            finally:
                self._waiting = None

    def takes(self, reply: ClientMessage) -> bool:
        """A cell could ask "type yes", stop waiting, and have the answer arrive here. That one is dropped."""
        if self._waiting is None or self._relay.awaits_input or reply.type != "input_reply":
            return False
        asker, answer = self._waiting
        if reply.identities == asker.identities and not answer.done():
            is_doubtful, self._relay.has_unanswered_input = self._relay.has_unanswered_input, False
            answer.set_result(None if is_doubtful else str(reply.content.get("value", "")))
        return True
