"""Reviewing pending changes, within the server's root folder."""

import os
from dataclasses import replace
from typing import Any

from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import READ, WRITE
from cellwall.workspace.rules.kinds import why_active
from cellwall_server.bodies import ApplyOrder, Body, DiscardOrder
from cellwall_server.handlers.base import Handler
from cellwall_server.views import Json, change_view


def _outside(what: str) -> SandboxError:
    message = f"{what} lies outside the server's root folder. Use `cellwall changes` in a terminal."
    return SandboxError(ErrorCode.NOT_ALLOWED, message)


class _ChangeHandler(Handler):
    needs = {"GET": ("read", "kernels", "contents")}

    def paths_in_query(self) -> list[str] | None:
        typed = self.request.query_arguments.get("path", ())
        return [self.decode_argument(each, "path") or "" for each in typed] or None

    async def describe(self, sandbox: str) -> Json:
        info: Json = await self.call(sandbox, api.Info())
        return info | {"project": os.path.realpath(info["project"])}

    def is_kept_from_files(self, info: Json) -> bool:
        """Whether the policy gives its caller no sight of the root folder. A tenant's root is its own."""
        is_shared_root = info["is_remote"] and self.parts.tenant_profile is None
        return bool(is_shared_root and READ not in self.parts.programs.policy().remote_grants)

    async def call_below_root(
        self, info: Json, call: api.DiffChanges | api.ApplyChanges | api.DiscardChanges
    ) -> Any:
        """With no paths, for all that lies below the root. None if nothing does."""
        notebooks, project, paths = self.parts.notebooks, info["project"], call.paths

        def is_outside(path: str) -> bool:
            return notebooks.in_jupyter(os.path.join(project, path)) is None

        if not is_outside("."):
            return await self.call(info["id"], replace(call, paths=paths))
        for path in filter(is_outside, paths or ()):
            raise _outside(repr(path[:200]))
        if paths is None:
            rows = await self.call(info["id"], api.Changes())
            if all(is_outside(each["path"]) for each in rows):
                return None
            paths = [os.path.relpath(notebooks.root, project)]
        # The two ends of a rename go together.
        for row in await self.call(info["id"], api.Changes(paths=paths)):
            for path in filter(is_outside, filter(None, (row["path"], row["from"]))):
                raise _outside(f"{path[:200]!r}, one end of a rename,")
        return await self.call(info["id"], replace(call, paths=paths))


class Changes(_ChangeHandler):
    async def get(self, sandbox: str) -> None:
        info = await self.describe(sandbox)
        rows = await self.call(sandbox, api.Changes(paths=self.paths_in_query()))
        if self.is_kept_from_files(info):
            # The supervisor also judges by what the host's folder holds.
            rows = [each | {"active": why_active(each["path"])} for each in rows]
        self.answer([change_view(each, info["project"], self.parts.notebooks) for each in rows])


class Diff(_ChangeHandler):
    async def get(self, sandbox: str) -> None:
        info = await self.describe(sandbox)
        if self.is_kept_from_files(info):
            self.parts.programs.refuse_grant(READ, "compare changes with the server's files")
        self.answer({"diff": await self.call_below_root(info, api.DiffChanges(self.paths_in_query())) or ""})


class _Deciding(_ChangeHandler):
    needs = {"POST": ("write", "contents")}

    async def describe(self, sandbox: str) -> Json:
        """The rights are those that a write grant needs."""
        await self.require("execute", "kernels")
        await self.require("read", "contents")
        return await super().describe(sandbox)


class Apply(_Deciding):
    async def post(self, sandbox: str) -> None:
        order, info = self.body(ApplyOrder), await self.describe(sandbox)
        if info["is_remote"]:
            self.parts.programs.refuse_grant(WRITE, "apply changes to the server's files")
        outcome = await self.call_below_root(info, api.ApplyChanges(order.paths, order.all))
        self.answer(outcome or {"applied": [], "waiting": []})


class Discard(_Deciding):
    async def post(self, sandbox: str) -> None:
        order, info = self.body(DiscardOrder), await self.describe(sandbox)
        self.answer(await self.call_below_root(info, api.DiscardChanges(order.paths)) or {"discarded": []})


class Revert(_Deciding):
    async def post(self, sandbox: str) -> None:
        self.body(Body)
        info = await self.describe(sandbox)
        # The last application may be anybody's, anywhere in the project, and this sandbox then sees it.
        for kind in (WRITE, READ) if info["is_remote"] else ():
            self.parts.programs.refuse_grant(kind, "revert changes to the server's files")
        if not self.parts.notebooks.holds(info["project"]):
            raise _outside("The project")
        self.answer(await self.call(sandbox, api.RevertChanges()))
