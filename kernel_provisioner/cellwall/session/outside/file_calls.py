"""File calls. The agent serves them, so they neither wait for cells nor depend on what cells have done."""

import errno
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.tasks import beside
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_clock import wait_in_guest_time
from cellwall.sandbox.guest_json import printable
from cellwall.session.core import events
from cellwall.session.core.session import Session
from cellwall.workspace.agent import AgentError
from cellwall_guest.protocol import calls, paths
from cellwall_guest.protocol.calls import Call
from cellwall_guest.protocol.shapes import checked

_ACTIONS = {each.name.removeprefix("file."): each for each in calls.FILE_CALLS}
_READING = (calls.StatFile, calls.ListFolder, calls.ReadFile)
# A cell can stop the process that serves a call, and moves wait for the call.
_PATIENCE = 60.0


_REASONS: dict[object, str] = {
    errno.ENOENT: "not_found",
    errno.ENOTDIR: "not_a_folder",
    errno.EISDIR: "is_a_folder",
    errno.EEXIST: "exists",
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "not_permitted"),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "no_room"),
}
_CODES: dict[object, ErrorCode] = {
    errno.ENOENT: ErrorCode.FILE_NOT_FOUND,
    errno.ENOTDIR: ErrorCode.FILE_NOT_FOUND,
    errno.ENOSPC: ErrorCode.QUOTA_EXCEEDED,
}


def file_error(path: str, code: object, text: object) -> SandboxError:
    number = code if type(code) is int and code in errno.errorcode else None
    known = _CODES.get(number, ErrorCode.INVALID_ARGUMENT)
    return SandboxError(known, f"{path!r}: {printable(text)}.", reason=_REASONS.get(number), errno=number)


def require_users(guest: Guest) -> None:
    if not guest.agent.offers(calls.USERS):
        message = "This sandbox is from a checkpoint of an earlier release, which has no `user` and no `pty`."
        raise SandboxError(ErrorCode.UNSUPPORTED, message)


def no_such_user(guest: Guest, user: str | None) -> SandboxError:
    why = "The image has no such user or group"
    if not guest.launch.origin.root:
        why = f"Without an `image`, a sandbox has only the user {paths.USER!r}"
    return SandboxError(ErrorCode.INVALID_ARGUMENT, f"user {user!r:.100}: {why}.", reason="no_such_user")


def file_call(action: object, arguments: dict[str, Any], data: bytes) -> Call[Any]:
    if not isinstance(action, str) or action not in _ACTIONS:
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"There is no file action {action!r}.")
    try:
        call: Call[Any] = checked(arguments | {"data": data}, _ACTIONS[action])
    except ValueError as error:
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"In the file action {action!r}, {error}.") from None
    return call


async def serve(session: Session, call: Call[Any], path: str, slowness: float) -> Any:
    """Raises `unsupported` for a guest whose agent has no file calls."""
    async with session.held():
        guest = await session.wake()
        guest.agent.require(call)
        if user := getattr(call, "user", None):
            require_users(guest)
        await session.bring_inputs(guest)
        await session.use(guest, events.Used())
        try:
            result = await _answer(guest, call, _PATIENCE * slowness)
        except AgentError as error:
            if error.errno == calls.NO_SUCH_USER:
                raise no_such_user(guest, user) from None
            raise file_error(path, error.errno, str(error)) from None
        if not isinstance(call, _READING):
            await session.collect_soon(guest)
        return result


async def _answer(guest: Guest, call: Call[Any], patience: float) -> Any:
    async with beside(guest.agent.call(call, patience=None)) as answer:
        await wait_in_guest_time(answer, patience)
        if not answer.done():
            guest.agent.notify(calls.AbandonFileCalls())
            raise SandboxError(ErrorCode.CELL_TIMEOUT, "The file call got no answer. Variables are kept.")
        return answer.result()
