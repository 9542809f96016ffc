"""Answering what cells asked for, and giving and withdrawing grants."""

import os
from contextlib import suppress
from http import HTTPStatus

from cellwall.model import control_calls as api
from cellwall.model.addresses import Reach, address_of, reach_of
from cellwall.model.destinations import openings_of
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import ALL, ENVIRONMENT, READ, TOOL, TRUST, VARIABLE, WRITE
from cellwall_server.bodies import Answer, NewGrant
from cellwall_server.handlers.base import Handler
from cellwall_server.views import Json, grant_view, request_view

# The kinds whose subject is a path, and what a caller must be allowed to do to Jupyter's contents.
_FILE_RIGHTS = {"read": ("read",), "write": ("read", "write"), "project": ("read", "write")}


class _GrantHandler(Handler):
    needs = {"GET": ("read", "kernels"), "POST": ("execute", "kernels"), "DELETE": ("execute", "kernels")}

    async def require_rights_for(self, sandbox: str, kind: str) -> None:
        if (await self.call(sandbox, api.Info())).get("is_remote"):
            self.parts.programs.refuse_grant(kind)
        elif kind in (VARIABLE, TOOL, ENVIRONMENT) and not self.parts.kernels.is_a_persons(sandbox):
            message = f"A program that started a sandbox here cannot be given the server's {kind}s."
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)
        for action in _FILE_RIGHTS.get(READ if kind == ENVIRONMENT else kind, ()):
            await self.require(action, "contents")

    async def below_root(self, sandbox: str, kind: str, subject: str) -> str:
        """The subject's full path. A caller of this API never chooses a path outside the server's root."""
        project = (await self.call(sandbox, api.Info()))["project"]
        strength = ALL if kind == WRITE and subject.startswith(ALL) else ""
        path = os.path.normpath(os.path.join(project, os.path.expanduser(subject.removeprefix(strength))))
        if not self.parts.notebooks.holds(path):
            message = (
                f"{subject!r} lies outside the server's root folder, so it cannot be granted from here. "
                f"Run `cellwall allow {kind} PATH` in the project's folder."
            )
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)
        return strength + path

    def refuse_near_address(self, sandbox: str, kind: str, subject: str) -> None:
        """A program that started a sandbox here gets no way into the server's own machine or network."""
        if kind == "network" and not self.parts.kernels.is_a_persons(sandbox):
            with suppress(ValueError):
                address = address_of(openings_of([subject])[0][0].rpartition("@")[2])
                if address is not None and reach_of(address) is not Reach.PUBLIC:
                    message = f"{address} is not public, so only a kernelspec can open it to this sandbox."
                    raise SandboxError(ErrorCode.NOT_ALLOWED, message)


class Requests(_GrantHandler):
    needs = {"GET": _GrantHandler.needs["GET"]}

    async def get(self, sandbox: str) -> None:
        self.answer([request_view(each) for each in await self.call(sandbox, api.Requests())])


class Request(_GrantHandler):
    needs = {"POST": _GrantHandler.needs["POST"]}

    async def post(self, sandbox: str, request: str) -> None:
        order = self.body(Answer)
        asked: Json | None = next(
            (each for each in await self.call(sandbox, api.Requests()) if each["id"] == request), None
        )
        if asked is None:
            message = f"No request {request!r} is open. It may have been answered already."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        if order.answer != "no":
            await self.require_rights_for(sandbox, asked["kind"])
            self.refuse_near_address(sandbox, asked["kind"], asked["subject"])
            # Otherwise a program could name any path by running a cell that asks for it.
            if asked["kind"] in _FILE_RIGHTS and not self.parts.kernels.is_a_persons(sandbox):
                await self.below_root(sandbox, asked["kind"], asked["subject"])
        subject = asked["subject"] if order.subject is None else order.subject
        grant = await self.call(
            sandbox, api.Answer(request=request, answer=order.answer, subject=subject, host=order.host)
        )
        self.answer({"grant": grant and grant_view(grant)})


class Grants(_GrantHandler):
    needs = {method: _GrantHandler.needs[method] for method in ("GET", "POST")}

    async def get(self, sandbox: str) -> None:
        self.answer([grant_view(each) for each in await self.call(sandbox, api.Grants())])

    async def _is_offered(self, sandbox: str, kind: str) -> bool:
        """Trust is an answer to a person's card, even where the project begins above the server's root."""
        if kind != TRUST or not self.parts.kernels.is_a_persons(sandbox):
            return False
        return any(each["trust_covers"] for each in await self.call(sandbox, api.Requests()))

    async def post(self, sandbox: str) -> None:
        order = self.body(NewGrant)
        await self.require_rights_for(sandbox, order.kind)
        self.refuse_near_address(sandbox, order.kind, subject := order.subject)
        if order.kind in _FILE_RIGHTS and not await self._is_offered(sandbox, order.kind):
            subject = await self.below_root(sandbox, order.kind, subject)
        grant = await self.call(sandbox, api.Grant(kind=order.kind, subject=subject, remember=order.remember))
        self.answer(grant_view(grant), HTTPStatus.CREATED)


class Grant(_GrantHandler):
    needs = {"DELETE": _GrantHandler.needs["DELETE"]}

    async def delete(self, sandbox: str, grant: str) -> None:
        await self.call(sandbox, api.Revoke(grant=grant))
        self.answer_nothing()
