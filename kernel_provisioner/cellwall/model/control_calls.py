"""Every call that a sandbox takes from a program, with its result's type and its route in the REST API.

The SDK, the command line and the server extension send these, and `supervisor/` has a handler for each.
An argument of the type `object` is as a user typed it, and the handler checks it. A cell's `timeout` of None
is the profile's, and "none" lifts it.
"""

from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, Generic, TypeVar

Result = TypeVar("Result")
Json = dict[str, Any]
BY_NAME: dict[str, type["ControlCall[Any]"]] = {}


@dataclass(frozen=True)
class ControlCall(Generic[Result]):
    call_name: ClassVar[str]
    # A method, and a path below the sandbox's. Arguments that it does not name go in the body of a POST or a
    # PATCH, and otherwise in the query. It is empty for a call that the remote SDK never makes.
    route: ClassVar[str]

    def __init_subclass__(cls, name: str, route: str = "") -> None:
        cls.call_name, cls.route, BY_NAME[name] = name, route, cls

    def arguments(self) -> Json:
        """Without those that have their defaults."""
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return {each.name: value for each, value in values if not _is_default(value, each.default)}


def _is_default(value: object, default: object) -> bool:
    return default is not MISSING and type(value) is type(default) and value == default


# The sandbox as a whole.


class Info(ControlCall[Json], name="info", route="GET /"):
    """Its state, its profile with `env` by name only, and what is shared, open and installed."""


class Watch(ControlCall[None], name="watch"):
    """An item for each event."""


@dataclass(frozen=True)
class SetTimeout(ControlCall[None], name="set_timeout", route="PATCH /"):
    timeout: object  # Its lifetime from now.


@dataclass(frozen=True)
class SetIdleTimeout(ControlCall[None], name="set_idle_timeout"):
    timeout: object


@dataclass(frozen=True)
class Transcripts(ControlCall[Json], name="transcripts", route="GET /transcripts"):
    """What agents' cells have shown, and those of pages that have been closed."""

    after: str | None = None  # The `cursor` of an earlier answer.


class FollowMoves(ControlCall[None], name="follow_moves"):
    """It checks whether its notebook or folder has been moved."""


class KeepOnShutdown(ControlCall[None], name="keep_on_shutdown"):
    """The next shutdown keeps `last-session`, even if the kernel is awake."""


class Stop(ControlCall[None], name="stop", route="DELETE /"):
    pass


class Interrupt(ControlCall[None], name="interrupt", route="POST /interrupt"):
    pass


# These wait their turn among the cells.


@dataclass(frozen=True)
class Execute(ControlCall[Json], name="execute", route="POST /execute"):
    """An item `{type, content}` for each output; then `{reply, cellwall}`."""

    code: str
    timeout: object = None
    tags: object = None  # Those that the cell has in its notebook.


@dataclass(frozen=True)
class Install(ControlCall[list[Json]], name="install", route="POST /packages"):
    requirements: object
    upgrade: bool = False


class Hibernate(ControlCall[None], name="hibernate", route="POST /hibernate"):
    pass


class Reseed(ControlCall[None], name="reseed"):
    """The random generators are seeded afresh, as for a fork."""


@dataclass(frozen=True)
class Checkpoint(ControlCall[Json], name="checkpoint", route="POST /checkpoints"):
    name: str | None = None


@dataclass(frozen=True)
class Restore(ControlCall[Json], name="restore", route="POST /restore"):
    checkpoint: str  # A name, or the id of any of the user's checkpoints.
    undo: bool = True  # Whether to keep `before-restore`.


@dataclass(frozen=True)
class Undo(ControlCall[Json], name="undo", route="POST /undo"):
    n: object = 1
    step: str | None = None
    force: bool = False


@dataclass(frozen=True)
class Redo(ControlCall[Json], name="redo", route="POST /redo"):
    force: bool = False


# Steps.


@dataclass(frozen=True)
class Steps(ControlCall[list[Json]], name="steps", route="GET /steps"):
    settled: bool = False  # Whether to wait for its turn, and until those on their way are stored.


@dataclass(frozen=True)
class NameStep(ControlCall[Json], name="name_step", route="POST /steps/{step}/checkpoint"):
    step: str
    name: str


# Requests and grants.


class Requests(ControlCall[list[Json]], name="requests", route="GET /requests"):
    pass


@dataclass(frozen=True)
class Answer(ControlCall[Any], name="answer", route="POST /requests/{request}"):
    """Gives the grant, or None after a no."""

    request: str
    answer: str  # yes, always or no.
    subject: object = None  # As it was shown.
    host: object = None  # For a variable that looks like a credential: the one that may be sent it.


class Grants(ControlCall[list[Json]], name="grants", route="GET /grants"):
    pass


@dataclass(frozen=True)
class Grant(ControlCall[Json], name="grant"):
    kind: str
    subject: str
    remember: bool = False


@dataclass(frozen=True)
class Revoke(ControlCall[Json], name="revoke", route="DELETE /grants/{grant}"):
    grant: str


# Pending changes. Paths start at the project, and a folder's stands for all that is in it. None means all.


@dataclass(frozen=True)
class Changes(ControlCall[list[Json]], name="changes", route="GET /changes"):
    paths: list[str] | None = None


@dataclass(frozen=True)
class DiffChanges(ControlCall[str], name="diff_changes", route="GET /changes/diff"):
    paths: list[str] | None = None


@dataclass(frozen=True)
class ApplyChanges(ControlCall[Json], name="apply_changes", route="POST /changes/apply"):
    """A file's own path applies it even if it is code, unfinished or in conflict."""

    paths: list[str] | None = None
    all: bool = False


@dataclass(frozen=True)
class DiscardChanges(ControlCall[Json], name="discard_changes", route="POST /changes/discard"):
    paths: list[str] | None = None


class RevertChanges(ControlCall[Json], name="revert_changes"):
    pass


# Files, commands, functions and ports.


@dataclass(frozen=True)
class File(ControlCall[Any], name="file", route="GET /files"):
    """A piece that is read or written goes as bytes. Over REST the method depends on the action."""

    action: str  # stat, list, read, write, remove, rename or make_dir.
    path: str
    offset: int | None = None
    size: int | None = None
    upload: str | None = None  # The same for all the pieces of one write.
    last: bool | None = None
    mode: int | None = None
    target: str | None = None
    user: str | None = None


@dataclass(frozen=True)
class Command(ControlCall[Json], name="command", route="POST /commands"):
    """Its input goes as bytes. In the background it gives only `pid` and `tag`."""

    command: str
    timeout: object = None
    cwd: str = "."
    env: dict[str, str] | None = None
    keep_stdin: bool = False
    background: bool = False
    stream: bool = False
    user: object = None
    pty: object = None  # Its rows and columns.


class Commands(ControlCall[list[Json]], name="commands", route="GET /commands"):
    """Those that run, and those that ended last."""


@dataclass(frozen=True)
class WaitForCommand(ControlCall[Json], name="wait_for_command", route="POST /commands/{pid}/wait"):
    pid: object
    tag: object = ""
    timeout: object = None
    stream: bool = False
    passive: bool = False  # Whether it neither wakes the sandbox nor keeps it awake.


@dataclass(frozen=True)
class KillCommand(ControlCall[bool], name="kill_command", route="DELETE /commands/{pid}"):
    """Gives whether it was running."""

    pid: object
    tag: object = ""


@dataclass(frozen=True)
class FeedCommand(ControlCall[None], name="feed_command", route="PUT /commands/{pid}/stdin"):
    pid: object
    tag: object = ""
    close: bool = False


@dataclass(frozen=True)
class ResizeCommand(ControlCall[None], name="resize_command", route="POST /commands/{pid}/resize"):
    pid: object
    tag: object
    pty: object


class ReadLayer(ControlCall[None], name="read_layer"):
    """For a build: the next piece of a tar file of what was written over the image, as bytes."""


@dataclass(frozen=True)
class Expose(ControlCall[None], name="expose", route="GET /functions"):
    """An item `{id, args, kwargs}` for each call of the function.

    The caller sends `{id, answer}` on the same connection, with `value`, or `error`, `builtin` and `message`.
    """

    name: str
    described: Json


@dataclass(frozen=True)
class Forward(ControlCall[Json], name="forward"):
    port: object  # The guest's.


@dataclass(frozen=True)
class CloseForward(ControlCall[None], name="close_forward"):
    port: int  # The host's.


# A server answers these itself.


@dataclass(frozen=True)
class Fork(ControlCall[Json], name="fork", route="POST /fork"):
    checkpoint: str
    reseed: bool
    program: bool


class Checkpoints(ControlCall[list[Json]], name="checkpoints", route="GET /checkpoints"):
    pass
