"""What a sandbox has done to files that is not yet on the host: listed, compared, applied and discarded."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from cellwall.client.calls import Calls
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError


@dataclass(frozen=True)
class Change:
    """The sandbox's code chose the paths, which start at the project."""

    path: str
    kind: str  # added, modified, deleted or renamed.
    renamed_from: str | None
    type: str  # file, folder or link.
    size: int | None
    notebook: str | None
    sandbox: str
    cell: int | None  # The execution count of the cell that made it.
    cell_id: str | None
    conflict: bool  # The host's file was edited too.
    active: str | None = field(compare=False)  # Why it counts as code or configuration.
    waits: str | None = field(compare=False)  # What keeps it from being applied.

    @classmethod
    def _from(cls, row: Mapping[str, Any]) -> Self:
        same = cls.__dataclass_fields__.keys() - {"renamed_from"}
        return cls(renamed_from=row["from"], **{name: row[name] for name in same})

    def to_json(self) -> dict[str, Any]:
        """As `cellwall changes --json` has it."""
        return {"from" if name == "renamed_from" else name: each for name, each in asdict(self).items()}


@dataclass(frozen=True)
class Applied:
    """What an `apply` did."""

    applied: list[str]
    waiting: dict[str, str]  # By path, why it is still pending.


OnePath = str | os.PathLike[str] | Change
Paths = OnePath | Iterable[OnePath] | None


def _typed(paths: Paths) -> list[str] | None:
    if paths is None:
        return None
    several = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    typed = []
    for each in several:
        if not isinstance(each, str | os.PathLike | Change):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{repr(each)[:100]} is not a path or a Change.")
        typed.append(each.path if isinstance(each, Change) else os.fspath(each) or ".")
    return typed


async def pending(control: Calls, paths: list[str] | None = None) -> list[Change]:
    return [Change._from(each) for each in await control.call(api.Changes(paths=paths))]


def _not_listed(change: Change, undone: str) -> SandboxError:
    message = (
        f"Nothing was {undone}: {change.path[:200]!r} has changed since this list was made. "
        "Call changes() again."
    )
    return SandboxError(ErrorCode.INVALID_ARGUMENT, message, reason="out_of_date")


class AsyncChanges(list[Change]):
    """The changes that were pending when it was made, by path.

    Each method takes a path or a Change, or several. A folder's path stands for all that is in it, and an
    empty list for nothing.
    """

    def __init__(self, changes: Iterable[Change], control: Calls) -> None:
        super().__init__(changes)
        self._control = control

    async def diff(self, paths: Paths = None) -> str:
        """From the host's files to what the sandbox sees now. The sandbox's code chose the text."""
        if (typed := _typed(paths)) == []:
            return ""
        return str(await self._control.call(api.DiffChanges(paths=typed)))

    async def apply(self, paths: Paths = None, *, all: bool = False) -> Applied:
        """Put them on the host. Code and configuration go only with `all`, or by their own path.

        A file's own path also settles its conflict, in the sandbox's favour. What is replaced is kept as an
        artifact. It raises, and applies nothing, if that would include a change that is not in this list.
        """
        typed, listed = _typed(paths), set(self)
        if typed == [] or not (present := await pending(self._control, typed)):
            return Applied([], {})
        # To pass the listed paths instead would name each of them, with all that naming allows.
        for change in present:
            if change not in listed:
                raise _not_listed(change, "applied")
        outcome = await self._control.call(api.ApplyChanges(paths=typed, all=all))
        return Applied(outcome["applied"], {each["path"]: each["why"] for each in outcome["waiting"]})

    async def discard(self, paths: Paths = None) -> list[str]:
        """Drop them, so that the sandbox sees the host's files again. Gives their paths.

        Later changes to other files stay. It raises, and drops nothing, if a listed file has changed again.
        """
        if (typed := _typed(paths)) == []:
            return []
        listed = {each.path: each for each in self}
        present = [each for each in await pending(self._control, typed) if each.path in listed]
        for change in present:
            if change != listed[change.path]:
                raise _not_listed(change, "discarded")
        if not present:
            return []
        outcome = await self._control.call(api.DiscardChanges(paths=[each.path for each in present]))
        return list(outcome["discarded"])
