"""The calls for requests, grants, packages and ports."""

from typing import Any

from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.requirements import listed
from cellwall.sandbox.job import say_nothing
from cellwall.services.packages.arguments import Wanted
from cellwall.session.core import events
from cellwall.session.outside.forwards import HOST as FORWARD_HOST
from cellwall.session.outside.packages import NeedsLeave
from cellwall.session.parts import SessionParts
from cellwall.supervisor.calls.caller import Caller
from cellwall.supervisor.calls.turns import Turns
from cellwall.workspace.rules.wishes import named_wish


class AccessCalls:
    def __init__(self, parts: SessionParts, turns: Turns) -> None:
        self._session = parts.session
        self._step_taker = parts.step_taker
        self._grants = parts.grants
        self._asking = parts.asking
        self._packages = parts.packages
        self._forwards = parts.forwards
        self._workspace = parts.workspace
        self._turns = turns

    async def requests(self, asked: api.Requests, caller: Caller) -> list[dict[str, Any]]:
        return [self._asking.describe(each) for each in self._asking.open()]

    async def answer(self, asked: api.Answer, caller: Caller) -> Any:
        grant = await self._asking.answer(asked.request, asked.answer, asked.subject, asked.host)
        return grant and self._grants.describe(grant)

    async def grants(self, asked: api.Grants, caller: Caller) -> list[dict[str, Any]]:
        self._asking.open()
        return [self._grants.describe(each) for each in self._grants.in_force]

    async def grant(self, asked: api.Grant, caller: Caller) -> dict[str, Any]:
        grant = await self._grants.give(
            named_wish(asked.kind, asked.subject, self._workspace.project), asked.remember is True
        )
        self._asking.open()
        return self._grants.describe(grant)

    async def revoke(self, asked: api.Revoke, caller: Caller) -> dict[str, Any]:
        return self._grants.describe(self._grants.withdraw(asked.grant))

    async def install(self, asked: api.Install, caller: Caller) -> list[Any]:
        try:
            wanted = Wanted(listed(asked.requirements), asked.upgrade is True)
        except ValueError as error:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{error}.") from None
        async with self._turns.turn(caller):
            await self._step_taker.before_call(f"the install of {' '.join(wanted.requirements)}")
            await self._session.use(guest := await self._session.synced(), events.Used())
            work = self._packages.install(guest, wanted, say_nothing)
            try:
                return [each.summary() for each in await caller.while_there(work)]
            except NeedsLeave as error:
                self._asking.ask([error.wish], None, has_failed=True)
                raise

    async def forward(self, asked: api.Forward, caller: Caller) -> dict[str, Any]:
        return {"host": FORWARD_HOST, "port": await self._forwards.open(asked.port)}

    async def close_forward(self, asked: api.CloseForward, caller: Caller) -> None:
        await self._forwards.close(asked.port)
