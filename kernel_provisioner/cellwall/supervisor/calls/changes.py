"""The control API's calls for pending changes."""

from typing import Any

from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.session.outside.changes import Changes
from cellwall.supervisor.calls.caller import Caller

Json = dict[str, Any]


def _paths(paths: object) -> list[str]:
    if paths is not None and not isinstance(paths, list):
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, "paths is a list of paths in the project.")
    return paths or []


class ChangeCalls:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes

    async def changes(self, asked: api.Changes, caller: Caller) -> list[Json]:
        return await self._changes.review(lambda review: review.listing(_paths(asked.paths)))

    async def diff_changes(self, asked: api.DiffChanges, caller: Caller) -> str:
        return await self._changes.review(lambda review: review.diff(_paths(asked.paths)))

    async def apply_changes(self, asked: api.ApplyChanges, caller: Caller) -> Json:
        return await self._changes.decide(
            "applied", lambda review: review.apply(_paths(asked.paths), everything=asked.all is True)
        )

    async def discard_changes(self, asked: api.DiscardChanges, caller: Caller) -> Json:
        return await self._changes.decide("discarded", lambda review: review.discard(_paths(asked.paths)))

    async def revert_changes(self, asked: api.RevertChanges, caller: Caller) -> Json:
        return await self._changes.revert()
