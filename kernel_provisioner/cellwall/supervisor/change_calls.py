"""The control API's calls for pending changes."""

from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.session.changes import Changes
from cellwall.supervisor.call import Call

Json = dict[str, Any]


def _paths(paths: object) -> list[str]:
    if paths is not None and not isinstance(paths, list):
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, "paths is a list of paths in the project.")
    return paths or []


class ChangeCalls:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes

    async def call_changes(self, call: Call, paths: object = None) -> list[Json]:
        return await self._changes.review(lambda review: review.listing(_paths(paths)))

    async def call_diff_changes(self, call: Call, paths: object = None) -> str:
        return await self._changes.review(lambda review: review.diff(_paths(paths)))

    async def call_apply_changes(self, call: Call, paths: object = None, all: bool = False) -> Json:
        return await self._changes.decide(
            "applied", lambda review: review.apply(_paths(paths), everything=all is True)
        )

    async def call_discard_changes(self, call: Call, paths: object = None) -> Json:
        return await self._changes.decide("discarded", lambda review: review.discard(_paths(paths)))

    async def call_revert_changes(self, call: Call) -> Json:
        return await self._changes.revert()
